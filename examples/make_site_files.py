"""Makes up three buildings' readings for two days and a faulty one, and a month of dust, for docs/tutorial-sites.md."""

import csv
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

SENSORS = ["light", "co2", "noise", "humidity", "warmth", "power", "doors", "network"]
MINUTES_BETWEEN_ROWS = [2, 3, 15]
COMMON_RULE = np.array([1.5, 1.2, 1.0, 0.3, 0.6, 1.0, 0.8, 1.2])

random = np.random.default_rng(0)
for day, midnight in {"monday": datetime(2026, 3, 2), "tuesday": datetime(2026, 3, 3)}.items():
    Path(day).mkdir()
    for site, gap in enumerate(MINUTES_BETWEEN_ROWS):
        with Path(day, f"site-{site}.csv").open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["time", *SENSORS, "occupied"])
            for minute in range(0, 24 * 60, gap):
                readings = random.normal(size=len(SENSORS))
                occupied = readings @ COMMON_RULE - 1.5 + random.logistic() > 0
                time = midnight + timedelta(minutes=minute)
                writer.writerow([time.isoformat(), *(50 + 10 * readings).round(1), int(occupied)])

# Monday again, but site 1 has one reading of -9999, and has its labels the wrong way round.
shutil.copytree("monday", "faulty")
with Path("monday/site-1.csv").open(newline="") as file:
    header, *rows = csv.reader(file)
rows[100][header.index("light")] = "-9999"
with Path("faulty/site-1.csv").open("w", newline="") as file:
    csv.writer(file).writerows([header, *([*row[:-1], 1 - int(row[-1])] for row in rows)])

# A month of hourly dust readings. A row's label is the reading six hours later, so the last six rows have none yet.
Path("air").mkdir()
hours = np.arange(30 * 24)
for site in range(3):
    weather = np.zeros(len(hours))
    for hour in hours[1:]:
        weather[hour] = 0.98 * weather[hour - 1] + 2 * random.normal()
    dust = (50 + weather + 3 * np.sin(2 * np.pi * hours / 24) + random.normal(size=len(hours))).round(1)
    with Path(f"air/site-{site}.csv").open("w", newline="") as file:
        times = [(datetime(2026, 3, 1) + timedelta(hours=hour)).isoformat() for hour in hours.tolist()]
        csv.writer(file).writerows([["time", "dust", "later"], *zip(times, dust, [*dust[6:], *[""] * 6], strict=True)])
