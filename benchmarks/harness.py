"""Runs programs under the launcher, and measures their time and memory from outside."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

TOOLS = Path(sys.executable).parent
ENVIRONMENT = os.environ | {
    "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}",
    "OMP_NUM_THREADS": "1",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
TIME_LIMIT_SECONDS = 1800
LOOP_ONLY = "regret.static=false"  # Regret comes after the loop, so this only shortens the wait.
RANDOM_GRAPH = "topology.name=random-regular", "topology.degree=15"


class Measurement(NamedTuple):
    loop: float  # Seconds.
    loss: float
    wall: float
    peaks: list[int]  # Each Python process's peak resident bytes, in the order they started, if they were watched.
    heap_peaks: list[int]  # Without mapped files.
    summary: dict | None = None


def execute(ranks: int | None, *command: object, watch: bool = False) -> tuple[str, float, list[int], list[int]]:
    """Output, wall time and memory peaks. Without `ranks` there is no launcher."""
    words = [*(["mpirun", "-n", ranks] if ranks else []), *command]
    peaks: dict[int, tuple[int, int]] = {}
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, words)), stdout=output, stderr=subprocess.STDOUT, env=ENVIRONMENT)
        while watch and process.poll() is None:
            _note_memory(process.pid, peaks)
            time.sleep(0.2)
        process.wait(TIME_LIMIT_SECONDS)
        wall = time.perf_counter() - began
        output.seek(0)
        text = output.read()
    if process.returncode:
        raise SystemExit(f"{words} failed:\n{text}")
    ordered = [peaks[pid] for pid in sorted(peaks)]
    return text, wall, [whole for whole, _ in ordered], [heap for _, heap in ordered]


def _note_memory(pid: int, peaks: dict[int, tuple[int, int]]) -> None:
    with suppress(OSError, KeyError):
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        if status["Name"].strip().startswith("python"):
            whole, heap = (1024 * int(status[key].split()[0]) for key in ("VmHWM", "RssAnon"))
            peaks[pid] = whole, max(heap, peaks.get(pid, (0, 0))[1])
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            _note_memory(int(child), peaks)


def baseline(ranks: int | None, *command: object) -> Measurement:
    text, *rest = execute(ranks, *command)
    loop, loss = map(float, text.splitlines()[-1].split())
    return Measurement(loop, loss, *rest)


def dog_mpi(ranks: int | None, *settings: object, watch: bool = False, start: tuple = ("-m", "dog_mpi")) -> Measurement:
    out = Path(tempfile.mkdtemp())
    try:
        _, *rest = execute(ranks, sys.executable, *start, *settings, "--out", out, watch=watch)
        summary = json.loads((out / "summary.json").read_text())
    finally:
        shutil.rmtree(out)
    return Measurement(summary["seconds"]["loop"], summary["average_loss"], *rest, summary)


def interleaved(repeats: int, programs: dict) -> dict[str, list[Measurement]]:
    """Each program in turn, again and again, so that a noisy machine treats them alike."""
    rows = [[program() for program in programs.values()] for _ in range(repeats)]
    return dict(zip(programs, map(list, zip(*rows, strict=True)), strict=True))


def show(title: str, unit: str, values: dict[str, list[float]]) -> None:
    """Medians and ranges, with the ratios of the medians and of the minima to the first program's."""
    print(f"\n{title}")
    first = next(iter(values.values()))
    for name, own in values.items():
        median = statistics.median(own)
        ratios = f"{median / statistics.median(first):.2f}x; between the best runs {min(own) / min(first):.2f}x"
        print(f"  {name:34}{median:10.2f} {unit:3} ({min(own):.2f} to {max(own):.2f})  {ratios}", flush=True)


def require_same_loss(*measurements: Measurement, tolerance: float = 1e-9) -> None:
    losses = [measurement.loss for measurement in measurements]
    if max(losses) - min(losses) > tolerance * max(losses):
        raise SystemExit(f"the programs computed different losses: {losses}")


def microseconds(results: dict, count: float) -> dict:
    return {name: [1e6 * one.loop / count for one in own] for name, own in results.items()}
