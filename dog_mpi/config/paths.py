"""Paths and names of code in a config, made to mean the same from any folder."""

import glob
import os
import re
from pathlib import Path
from typing import Any

from dog_mpi.config.schema import Data, as_list
from dog_mpi.errors import InputError
from dog_mpi.support.plugins import is_plugin
from dog_mpi.support.unnamed_files import is_made_up

NODE = re.compile(r"\{node(?::(0\d+)d?)?\}")


def absolute(paths: Any) -> Any:
    # Unlike Path.expanduser, this leaves a name such as ~backup.csv as it is.
    found = [os.path.normpath(Path(os.path.expanduser(path)).absolute()) for path in as_list(paths)]  # noqa: PTH111
    return found if isinstance(paths, list) else found[0] if found else None


def check_home(*values: str | list[str] | None) -> None:
    for path in (path for paths in values for path in as_list(paths)):
        if os.path.expanduser(path).startswith("~"):  # noqa: PTH111 - Path.expanduser raises instead
            raise InputError(f"{path} begins with no user's home folder; for a file of that name, write ./{path}")


def code_name(name: str) -> str:
    if not is_plugin(name):
        return name.strip().lower().replace("_", "-")
    source, _, attribute = name.rpartition(":")
    return f"{absolute(source)}:{attribute}" if source.endswith(".py") else name


def node_path(pattern: str, node: int | str) -> str:
    """Fills in {node}, or a padded {node:03d}."""
    path = NODE.sub(lambda match: str(node).zfill(int(match[1] or 0)), pattern)
    if path == pattern:
        raise InputError(f"the path {pattern} needs {{node}} or, for leading zeros, the form {{node:03d}}")
    return path


def site_path(pattern: str, options: Data, node: int) -> str:
    """With data.sites, {node} stands for the node's site. A list of tables in memory is in the order of the nodes."""
    return node_path(pattern, options.sites[node] if options.sites and not is_made_up(pattern) else node)


def nodes_with_files(pattern: str) -> set[int]:
    """The nodes for which this host has the pattern's file."""
    parts = NODE.split(pattern)[::2]
    numbered = re.compile("([0-9]+)".join(map(re.escape, parts)))
    matches = map(numbered.fullmatch, glob.iglob("[0-9]*".join(map(glob.escape, parts))))  # noqa: PTH207
    return {
        int(match[1]) for match in matches if match and match.groups() and node_path(pattern, int(match[1])) == match[0]
    }
