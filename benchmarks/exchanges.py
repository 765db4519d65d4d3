"""`bench` beside a C program that makes the same MPI calls."""

import csv
import statistics
import sys
import tempfile
from pathlib import Path

from harness import execute, interleaved

SOURCE = Path(__file__).parent / "baselines" / "exchange.c"
SIZES = [8, 1024, 8192, 32_768, 262_144, 4_000_000]


def exchanges(scratch: Path, repeats: int) -> None:
    execute(None, "mpicc", "-O2", SOURCE, "-o", scratch / "exchange")

    def in_c() -> dict:
        lines = map(str.split, execute(2, scratch / "exchange", *SIZES)[0].splitlines())
        return {(transport, int(size)): float(seconds) for transport, size, seconds in lines}

    def by_bench() -> dict:
        out = Path(tempfile.mkdtemp(dir=scratch))
        execute(2, sys.executable, "-m", "dog_mpi", "bench", "--sizes", ",".join(map(str, SIZES)), "--out", out)
        rows = csv.DictReader((out / "bench.csv").read_text().splitlines())
        return {(row["transport"], int(row["message_bytes"])): float(row["mean_seconds"]) for row in rows}

    theirs, ours = interleaved(repeats, {"C": in_c, "bench": by_bench}).values()
    print(f"\n2 ranks: an exchange, in us\n  {'':16}{'bytes':>10}{'C':>10}{'bench':>10}{'more':>10}   ratio")
    for case in ours[0]:
        c, bench = (1e6 * statistics.median(run[case] for run in runs) for runs in (theirs, ours))
        best = min(run[case] for run in ours) / min(run[case] for run in theirs)
        ratios = f"{bench / c:.2f}x; between the best runs {best:.2f}x"
        print(f"  {case[0]:16}{case[1]:10,}{c:10.2f}{bench:10.2f}{bench - c:10.2f}   {ratios}")
