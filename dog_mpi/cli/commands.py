"""The commands and their options."""

import os
from pathlib import Path
from typing import Any


def as_path(word: str) -> Path:
    """A shell leaves the ~ in --out=~/runs, and in quoted words."""
    return Path(os.path.expanduser(word))  # noqa: PTH111 - Path.expanduser raises for a file named ~notes


CONFIG_WORDS = "[CONFIG.yaml] [key.path=value ...]"
# For each command: the module that has a function of its name, its words, and what it does.
COMMANDS = {
    "run": ("run", CONFIG_WORDS, "learn, with one node on each rank unless `nodes` says more (the default command)"),
    "resume": ("run", "DIR [key.path=value ...]", "go on with a stopped or killed run, on any number of ranks"),
    "sweep": (
        "sweep",
        "SWEEP.yaml|FOLDER ... [key.path=value ...]",
        "run grids of configs with seeds and tuned keys, as docs/sweeps.md describes",
    ),
    "bench": ("bench", CONFIG_WORDS, "time the exchange alone, on a graph and these ranks, for many message sizes"),
    "report": ("report", "DIR ...", "write an HTML page, figures and tables for runs or sweeps"),
    "graph": ("graph", CONFIG_WORDS, "print a graph's degree, rho and bytes per round, without running"),
    "project": ("graph", "DIR [key.path=value ...]", "project a run's communication time to another setting"),
    "split": ("data", CONFIG_WORDS, "deal a data file to nodes, as memory-mappable shards"),
    "fetch": ("data", "occupancy|susy|usenet2|spam", "download and verify one of the paper's data sets"),
    "doctor": ("doctor", "", "check the MPI library, launcher, cores, threads and kernels"),
}
OPTIONS: dict[str, dict[str, dict[str, Any]]] = {
    "run": {"--out": {"type": as_path, "help": "a new folder that all ranks share (default: under runs/)"}},
    "sweep": {
        "--out": {"type": as_path, "required": True, "help": "the sweep's folder; finished runs in it are kept"},
        "--part": {"metavar": "I/N", "help": "do part I, from 0, of N; for job arrays"},
        "--quick": {"action": "store_true", "help": "make the smaller sweep that each file gives under `quick`"},
        "--report": {"action": "store_true", "help": "also write the report"},
    },
    "report": {
        "--out": {"type": as_path, "help": "the report's folder (default: report/ in the first DIR)"},
        "--baseline": {
            "action": "append",
            "metavar": "METHOD",
            "help": "compare with this method, or with the best of several (default: the best that sends nothing)",
        },
        "--measure": {
            "action": "append",
            "help": "loss, static-regret, dynamic-regret, global-regret, mean-global-regret, true-path-regret, "
            "given-regret, final-mean-regret, tracking-error, disagreement, test-accuracy, test-squared-error, "
            "test-loss, or one of the last three after worst- or mean-model-; or a cost: round-time, waiting or "
            "bytes-between-hosts; several with commas (default: all that were recorded, and the costs for a sweep over "
            "ranks)",
        },
        "--x": {
            "action": "append",
            "metavar": "AXIS",
            "help": "rounds, bytes, seconds or simulated-seconds; for costs, ranks, message-size or degree; several "
            "with commas",
        },
        "--target": {
            "metavar": "VALUE",
            "help": "give each method's rounds, bytes and simulated seconds to reach this value of the measure, such "
            "as 0.3 or 85%%",
        },
        "--log": {"choices": ("none", "x", "y", "xy"), "help": "the logarithmic axes (default: as suits the values)"},
        "--window": {"type": int, "metavar": "ROUNDS", "help": "the length of the rolling window"},
        "--label": {
            "action": "append",
            "dest": "labels",
            "metavar": "NAME=TEXT",
            "help": "what stands for a method, setting or axis in figures and LaTeX; $...$ is mathematics",
        },
        "--width": {"type": float, "metavar": "INCHES", "help": "of figures (default: 3.3, or 6.9 for several panels)"},
    },
    "bench": {
        "--sizes": {
            "default": "8:4MB",
            "help": "of a node's message: a range in which they double, or several with commas (default: 8:4MB)",
        },
        "--out": {"type": as_path, "help": "a folder for the table and the figure (default: under runs/)"},
    },
    "graph": {
        "--ranks": {"type": int, "help": "also show the traffic between this many ranks"},
        "--ranks-per-host": {"type": int, "metavar": "RANKS", "help": "also show the traffic between hosts"},
    },
    "project": {
        "--ranks": {"type": int, "help": "default: one for each node"},
        "--ranks-per-host": {
            "type": int,
            "metavar": "RANKS",
            "help": "default: as in the run if its hosts' bandwidth is used, and otherwise 1",
        },
        "--latency": {"metavar": "TIME", "help": "between hosts, such as 20ms or 0.02 (seconds); default: as measured"},
        "--bandwidth": {
            "metavar": "RATE",
            "help": "of a host's line, such as 1Gbit/s or 5e6 (bytes a second); default: as measured",
        },
    },
    "split": {"--out": {"type": as_path, "required": True, "help": "a new folder for the shards"}},
    "fetch": {
        "--out": {
            "type": as_path,
            "default": Path("data"),
            "help": "the set goes in a folder under it (default: data)",
        },
        "--url": {"help": "a mirror of the archive"},
        "--sha256": {"help": "the archive's checksum, if it differs from the known one"},
    },
}
