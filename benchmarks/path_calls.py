"""A worker's calls to the file system in a default run: python benchmarks/path_calls.py [OTHER_CHECKOUT]

It counts the system calls of rank 1 of 2 that name a path, such as stat, open, readlink and access, from the start of
Python to its end. It leaves out /proc, /sys and /dev, which no host shares. It needs strace.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

from harness import ENVIRONMENT, execute

NAMES_A_PATH = re.compile(r'^\d+ +\w+\((?:\w+, )?"(?!/proc|/sys|/dev)[^"]', re.MULTILINE)


def path_calls(checkout: Path) -> int:
    ENVIRONMENT["PYTHONPATH"] = str(checkout)
    ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for out in ("compiles", "counts"):
            run = sys.executable, "-m", "dog_mpi", "--out", out
            execute(1, *run, ":", "-n", 1, "strace", "--follow-forks", "--trace=%file", "--output=calls", *run)
        return len(NAMES_A_PATH.findall(Path("calls").read_text()))


if __name__ == "__main__":
    for checkout in [Path(folder).resolve() for folder in (Path(__file__).parents[1], *sys.argv[1:])]:
        print(f"{checkout}: {path_calls(checkout):,} path calls")
