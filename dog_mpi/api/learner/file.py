"""The file in which a Learner saves its node's state."""

from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team
from dog_mpi.config.keys import KEYS, Trait
from dog_mpi.config.paths import node_path
from dog_mpi.engine.storage.migration import COUNTED_MIXES, has_counted_mixes, upgraded_state
from dog_mpi.errors import InputError
from dog_mpi.support.files import replacing, writing

FORMAT_VERSION = 3


class LearnerFile:
    """This rank's file. `settings` are the Learner's arguments, as `repr` shows them."""

    def __init__(self, path: str | Path, team: Team, settings: dict[str, str]) -> None:
        self._path = Path(node_path(str(path), team.rank) if "{node" in str(path) else path).expanduser()
        self._node, self._nodes, self._settings = team.rank, team.size, settings

    def write(self, state: dict[str, Any]) -> None:
        header: dict[str, Any] = {"format_version": FORMAT_VERSION, "node": self._node, "nodes": self._nodes}
        with writing(str(self._path)), replacing(self._path, "wb", durable=True, owner_only=True) as file:
            np.savez(file, **header, settings=list(self._settings.items()), **state)

    def read(self) -> dict[str, Array]:
        """In the newest format."""
        path = self._path
        try:
            with np.load(path) as file:
                saved = _migrated(dict(file))
            node, nodes, settings = saved["node"], saved["nodes"], dict(saved["settings"].tolist())
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(f"cannot load a Learner from {path}: {error}") from error
        if (node, nodes) != (self._node, self._nodes):
            raise InputError(f"{path} holds node {node} of {nodes}")
        for name in sorted(settings.keys() | self._settings.keys()):
            is_free = name in KEYS and Trait.FREE in KEYS[name].traits
            is_left_to_file = name == "step.size" and self._settings[name] == repr(None)
            if not (is_free or is_left_to_file) and settings.get(name) != self._settings.get(name):
                raise InputError(f"{path} was saved with another {name}")
        return saved


def _migrated(saved: dict[str, Array]) -> dict[str, Array]:
    """No other code knows the earlier versions."""
    if (version := saved["format_version"]) > FORMAT_VERSION:
        raise ValueError(f"it has format version {version}; upgrade dog_mpi to read it")
    settings = dict(saved["settings"].tolist())
    if version < 2:  # It knew of the labels only whether one was -1.
        has_seen_minus_one = not saved["speaks_river"] and settings.get("data.classes", "None") == "None"
        saved["labels"] = np.array("[-1]" if has_seen_minus_one else "[]")
    if version < 3:  # The step was never chosen from the samples.
        saved["step_size"] = np.array(float(settings["step.size"]))
    if has_counted_mixes(saved):
        raise ValueError(COUNTED_MIXES)
    return upgraded_state(saved)
