"""The commands and their options."""

import argparse
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

from dog_mpi.comm.startup import launched_as
from dog_mpi.errors import InputError, suggestion
from dog_mpi.version import __version__


def as_path(word: str) -> Path:
    """A shell leaves the ~ in --out=~/runs, and in quoted words."""
    return Path(os.path.expanduser(word))  # noqa: PTH111 - Path.expanduser raises for a file named ~notes


SETTINGS = "[CONFIG.yaml] [key.path=value ...]"
# Each command's handler, its words, and what it does.
COMMANDS = {
    "run": ("run:run", SETTINGS, "learn, with one node on each rank unless `nodes` says more (the default command)"),
    "resume": ("run:resume", "DIR [key.path=value ...]", "go on with a stopped or killed run, on any number of ranks"),
    "sweep": (
        "sweep:sweep",
        "SWEEP.yaml|FOLDER ... [key.path=value ...]",
        "run grids of configs with seeds and tuned keys",
    ),
    "report": ("report:report", "DIR ...", "write an HTML page, figures and tables for runs or sweeps"),
    "graph": ("graph:graph", SETTINGS, "print a graph's degree, rho and bytes per round, without running"),
    "project": ("graph:project", "DIR [key.path=value ...]", "project a run's communication time to another setting"),
    "split": ("data:split", SETTINGS, "deal a data file to nodes, as memory-mappable shards"),
    "fetch": ("data:fetch", "occupancy|susy|usenet2|spam", "download and verify one of the paper's data sets"),
    "doctor": ("doctor:doctor", "", "check the MPI library, launcher, cores, threads and kernels"),
}
OPTIONS: dict[str, dict[str, dict[str, Any]]] = {
    "run": {"--out": {"type": as_path, "help": "a new folder that all ranks share (default: under runs/)"}},
    "sweep": {
        "--out": {"type": as_path, "required": True, "help": "the sweep's folder; finished runs in it are kept"},
        "--part": {"metavar": "I/N", "help": "do part I, from 0, of N; for job arrays"},
        "--quick": {"action": "store_true", "help": "use each file's quick form"},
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
            "given-regret, tracking-error or disagreement; several with commas (default: all that were recorded)",
        },
        "--x": {"action": "append", "metavar": "AXIS", "help": "rounds, bytes or seconds; several with commas"},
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
    "graph": {"--ranks": {"type": int, "help": "also show the traffic between this many ranks"}},
    "project": {
        "--ranks": {"type": int, "help": "default: one for each node"},
        "--latency": {"type": float, "metavar": "SECONDS", "help": "default: as the run measured"},
        "--bandwidth": {"type": float, "metavar": "BYTES_PER_SECOND", "help": "default: as the run measured"},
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


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; keys are given as key=value, see --help")


def parse(words: list[str]) -> argparse.Namespace | None:
    """None if the help or the version was asked for, and has been printed."""
    is_named = bool(words) and words[0] in COMMANDS
    command = words[0] if is_named else "run"
    handler, usage, purpose = COMMANDS[command]
    parser = _Parser(
        usage=f"dog-mpi {command} {usage} [options]", description=purpose, add_help=False, allow_abbrev=False
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    for name, details in OPTIONS.get(command, {}).items():
        parser.add_argument(name, **details)
    if {"-h", "--help", "--version"} & set(words):
        if launched_as()[2] == 0:
            _show(f"dog_mpi {__version__}" if "--version" in words else _help(parser, is_named, "key.path" in usage))
        return None
    if words and not is_named and words[0].isalpha() and not Path(words[0]).exists():
        raise InputError(f"{words[0]!r} is no command and no file{suggestion(words[0], COMMANDS)}")
    arguments = parser.parse_intermixed_args(words[is_named:], argparse.Namespace(command=command, handler=handler))
    arguments.overrides = [word for word in arguments.words if "=" in word and not _exists(word)]
    arguments.paths = [as_path(word) for word in arguments.words if word not in arguments.overrides]
    return arguments


def _show(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:  # As in `--help | head`. Python would flush, and complain, again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _exists(word: str) -> bool:
    return os.path.exists(as_path(word))  # noqa: PTH110 - Path.exists raises for a word that is too long to be a name


def one_path(arguments: argparse.Namespace) -> Path | None:
    """The one word that is no override."""
    if len(arguments.paths) > 1:
        raise InputError(f"expected key.path=value, not {str(arguments.paths[1])!r}")
    return arguments.paths[0] if arguments.paths else None


def required_path(arguments: argparse.Namespace, what: str) -> Path:
    if (path := one_path(arguments)) is None:
        raise InputError(f"{arguments.command} needs {what}")
    return path


def _help(parser: argparse.ArgumentParser, is_named: bool, with_keys: bool) -> str:
    parts = [parser.format_help().rstrip()]
    if not is_named:
        parts = [
            "Decentralized online learning over MPI.",
            f"usage: mpirun -n 64 python -m dog_mpi [run] {SETTINGS} [--out DIR]\n"
            "       python -m dog_mpi COMMAND --help | --version",
            "commands:\n" + "\n".join(f"  {name:9}{purpose}" for name, (_, _, purpose) in COMMANDS.items()),
            "exit status: 0 done, 2 wrong input, 75 stopped early with a checkpoint, 1 anything else",
        ]
    if with_keys:
        from dog_mpi.cli.keys_help import describe_keys

        parts.append(describe_keys())
    return "\n\n".join(parts)
