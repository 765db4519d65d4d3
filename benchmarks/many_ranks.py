"""Many real ranks run, stop with a checkpoint and resume: python benchmarks/many_ranks.py [RANKS]

The models, the history and the counts of traffic must be those of an undisturbed run on one rank. With the default of
256 ranks it needs about 9 GB, and on a few cores it takes minutes.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import ENVIRONMENT, LOOP_ONLY, RANDOM_GRAPH, execute

import dog_mpi

ROUNDS, DEGREE = 60, 15
WORDS = LOOP_ONLY, *RANDOM_GRAPH, f"rounds={ROUNDS}", "output.block_rounds=10", "output.models_every=5"
GO_ON = "checkpoint={wall_seconds: null, every_seconds: 0}"


def job(title: str, ranks: int, status: int, folder: Path, *words: object) -> dog_mpi.Result:
    ends_with_status = "sh", "-c", f'"$@"; test $? = {status}', "-"
    _, wall, *_ = execute(None, *ends_with_status, "mpirun", "-n", ranks, sys.executable, "-m", "dog_mpi", *words)
    result, files = dog_mpi.load(folder), sum(path.is_file() for path in folder.rglob("*"))
    print(f"{title}: {ranks} ranks, up to round {result.summary['rounds']}, {wall:.0f} s, {files} files", flush=True)
    return result


def main(ranks: int = 256) -> None:
    ENVIRONMENT.setdefault("DOG_MPI_START_SECONDS", "1500")
    with tempfile.TemporaryDirectory() as scratch:
        one, many, words = Path(scratch, "one"), Path(scratch, "many"), (f"nodes={ranks}", *WORDS)
        whole = job("undisturbed", 1, 0, one, *words, "--out", one)
        job("stopped", ranks, 75, many, *words, "checkpoint.wall_seconds=1e-9", "--out", many)
        resumed = job("resumed", ranks, 0, many, "resume", many, GO_ON)
        messages = resumed.traffic["messages"][resumed.traffic["purpose"] == "models"]
        checks = {
            "resumed from a checkpoint": resumed.summary["timing"]["from_round"] > 1,
            "the same models": np.array_equal(resumed.models, whole.models),
            "the same history": np.array_equal(list(resumed.history.values()), list(whole.history.values())),
            "a message each round on each edge": messages.tolist() == [ROUNDS] * (DEGREE * ranks),
            "no checkpoint left": not (many / "checkpoints").exists(),
        }
    print(*(f"{name}: {holds}" for name, holds in checks.items()), sep="\n")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
