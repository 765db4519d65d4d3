"""Makes up two days of sensor readings for three buildings, for docs/tutorial-sites.md."""

import csv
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
