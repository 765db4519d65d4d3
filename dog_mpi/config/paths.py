"""Paths and names of code in a config, made to mean the same from any folder."""

import os
import re
from pathlib import Path
from typing import Any

from dog_mpi.config.schema import as_list
from dog_mpi.errors import InputError
from dog_mpi.support.plugins import is_plugin


def absolute(paths: Any) -> Any:
    # Unlike Path.expanduser, this leaves a name such as ~backup.csv as it is.
    found = [os.path.normpath(Path(os.path.expanduser(path)).absolute()) for path in as_list(paths)]  # noqa: PTH111
    return found if isinstance(paths, list) else found[0] if found else None


def code_name(name: str) -> str:
    if not is_plugin(name):
        return name.strip().lower().replace("_", "-")
    source, _, attribute = name.rpartition(":")
    return f"{absolute(source)}:{attribute}" if source.endswith(".py") else name


def node_path(pattern: str, node: int) -> str:
    """Fills in {node}, or a padded {node:03d}."""
    path = re.sub(r"\{node(?::(0\d+)d?)?\}", lambda match: f"{node:{match[1] or ''}d}", pattern)
    if path == pattern:
        raise InputError(f"the path {pattern} needs {{node}} or, for leading zeros, the form {{node:03d}}")
    return path
