"""Finds the user's own streams, losses and algorithms, named as `module:object` or `file.py:object`."""

import importlib
import runpy
import sys
from functools import cache
from pathlib import Path
from typing import Any

from dog_mpi.errors import InputError


def is_plugin(name: str) -> bool:
    return ":" in name


@cache
def _names_in_file(path: str, modified: int) -> dict[str, Any]:
    return runpy.run_path(path)


def load_plugin(name: str, key: str) -> Any:
    source, _, attribute = name.rpartition(":")
    if not source or not attribute:
        raise InputError(f"{key}: write module:object or file.py:object, not {name!r}")
    if "" not in sys.path and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # `python -m` looks there; the console script should too.
    try:
        if source.endswith(".py"):
            names = _names_in_file(source, Path(source).stat().st_mtime_ns)
        else:
            names = vars(importlib.import_module(source))
    except (ImportError, OSError, SyntaxError) as error:
        raise InputError(f"{key}: cannot import {source}: {error}") from error
    if attribute not in names:
        raise InputError(f"{key}: {source} has no {attribute!r}")
    return names[attribute]
