"""Reads the words of the command line."""

import argparse
import os
from pathlib import Path
from typing import NoReturn

from dog_mpi.cli.commands import COMMANDS, OPTIONS, as_path
from dog_mpi.comm.startup import launched_as
from dog_mpi.errors import InputError, suggestion
from dog_mpi.version import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; keys are given as key=value, see --help")


def _parser(command: str) -> _Parser:
    _, usage, purpose = COMMANDS[command]
    parser = _Parser(
        usage=f"dog-mpi {command} {usage} [options]", description=purpose, add_help=False, allow_abbrev=False
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    for name, details in OPTIONS.get(command, {}).items():
        parser.add_argument(name, **details)
    return parser


def _help(words: list[str]) -> str:
    from dog_mpi.cli.help_pages import help_page

    return help_page(words, lambda command: _parser(command).format_help().rstrip())


def parse(words: list[str]) -> argparse.Namespace | None:
    """None if the help or the version was asked for, and has been printed."""
    if {"-h", "--help", "--version"} & set(words) or (words[:1] == ["help"] and not _exists("help")):
        if launched_as()[2] == 0:
            print(f"dog_mpi {__version__}" if "--version" in words else _help(words))
        return None
    is_named = bool(words) and words[0] in COMMANDS
    command = words[0] if is_named else "run"
    if words and not is_named and words[0].isalpha() and not Path(words[0]).exists():
        raise InputError(f"{words[0]!r} is no command and no file{suggestion(words[0], COMMANDS)}")
    arguments = _parser(command).parse_intermixed_args(words[is_named:], argparse.Namespace(command=command))
    arguments.overrides = [word for word in arguments.words if "=" in word and not _exists(word)]
    arguments.paths = [as_path(word) for word in arguments.words if word not in arguments.overrides]
    return arguments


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
