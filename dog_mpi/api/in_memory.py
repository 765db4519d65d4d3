"""Classes, functions, graphs and tables that stand in a config where the name of a file would."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from dog_mpi.api.graph_objects import GRAPH_KEYS, Keys, graph_keys, holds_graphs, is_networkx, networkx_file
from dog_mpi.comm import startup
from dog_mpi.config.keys import SECTIONS
from dog_mpi.config.load import Settings, settings_of
from dog_mpi.data.shards.scratch import own_name, remove_abandoned
from dog_mpi.errors import InputError
from dog_mpi.results import GRAPHS
from dog_mpi.support.files import replacing, writing
from dog_mpi.support.plugins import is_instance, register
from dog_mpi.support.unnamed_files import FOLDER, UnnamedFiles, is_held

if TYPE_CHECKING:
    from dog_mpi.comm.team import Team

TableWriter = Callable[[Any, Any, IO[bytes]], None]  # Given features and labels.
SHARDS = ".dog_mpi-shards"
CODE_KEYS = (
    *("algorithm", "algorithm.name", "loss", "loss.name", "model", "model.name", "data", "data.stream"),
    *("domain", "domain.name"),
    *("step.schedule", "topology", "topology.name", "gossip.rule", "gossip.codec", "liars.attack"),
)

_held_graphs = UnnamedFiles()


def is_code(value: object) -> bool:
    """Whether it is a class, a function or a model, which a config names as it would name one in a file."""
    return callable(value) or is_instance(value, "dog_mpi.learning.models.own", "Model")


def settings_with_objects(keys: Mapping[str, object], ranks: int) -> Settings:
    """For a call with a node on every rank, whose keywords may hold classes, functions and graphs, but no tables."""
    named, implied = Keys(), Keys()
    for key, value in flattened(keys).items():
        if key in GRAPH_KEYS and holds_graphs(value):
            files, implied = graph_keys(value, _hold_graph)
            if (nodes := implied.pop("nodes")) != ranks:
                raise InputError(f"{key} has {nodes} nodes, but there is one for each rank, so it needs {ranks}")
            named |= files
        else:
            named.setdefault(key, register(value) if is_code(value) else value)
    return settings_of(implied) | settings_of(named)


def _hold_graph(name: str, content: bytes) -> str:
    """For as long as the process lives, as classes and functions are held."""
    if not is_held(path := f"{FOLDER}{GRAPHS}/{name}"):
        _held_graphs.add(path, lambda file: file.write(content))
    return path


@contextmanager
def joined(comm: startup.Comm | None, out: Path | None) -> Iterator[tuple["Team", "ObjectFiles"]]:
    """The team and the files of one call from Python. Each rank has one BLAS thread unless the user chose otherwise."""
    comm = startup.world() if comm is None else comm
    from dog_mpi.comm.team import Team

    with startup.one_thread(), Team(comm) as team, closing(ObjectFiles(team, out)) as files:
        yield team, files


class ObjectFiles:
    """Gives each object a name or a file, so that it takes the same way through the readers as a user's file.

    Only a random name crosses MPI. A table gets a made-up path, and no named file. The shards of a table for all
    nodes lie beside the results, since all ranks must see them.
    """

    def __init__(self, team: "Team", out: Path | None) -> None:
        name = team.broadcast(f"dog_mpi-{os.urandom(8).hex()}")
        self._team, self._results = team, (out or Path("runs")).absolute()
        self._folder, self._unnamed, self._counts = f"{FOLDER}{name}", UnnamedFiles(), Counter[str]()
        above = list(filter(Path.is_dir, self._results.parents))
        self._shared = above[0] / own_name(SHARDS)
        for folder in above if team.is_root else []:  # The nearest may not have existed when a killed job began.
            remove_abandoned(folder, SHARDS)

    def replace_objects(self, keys: Mapping[str, object]) -> tuple[Keys, Keys]:
        """The keys with names in place of objects, and the defaults that the objects imply."""
        flat, named, implied = flattened(keys), Keys(), Keys()
        for key, value in flat.items():
            if key in GRAPH_KEYS and holds_graphs(value):
                files, defaults = graph_keys(value, self._store_graph)
                named, implied = named | files, implied | defaults
            elif is_networkx(value) and key == "network.path":
                named[key] = networkx_file(value, self._store_graph, is_physical=True)
                implied["nodes"] = len(value)
            elif key in ("data", "data.path", "data.test") and _holds_tables(value):
                path, described = self._table_files(value)
                named["data.path" if key == "data" else key] = path
                implied |= {} if key == "data.test" else described
                if "{node}" not in path:
                    named.setdefault("data.cache", flat.get("data.cache") or str(self._shared))
                elif flat.get("nodes", len(value)) == len(value):
                    named["nodes"] = len(value)
                else:
                    raise InputError(f"{key} has a table for each of {len(value)} nodes, but nodes={flat['nodes']}")
            elif is_code(value) and key in CODE_KEYS:
                named["data.stream" if key == "data" else key] = register(value)
            else:
                named.setdefault(key, value)
        return named, implied

    def close(self) -> None:
        self._unnamed.close()
        if self._team.is_root:
            shutil.rmtree(self._shared, ignore_errors=True)

    @writing("the graph")
    def _store_graph(self, name: str, content: bytes) -> str:
        """It stays with the results, so that the stored config repeats the run."""
        path = self._results / GRAPHS / name
        if self._team.is_root:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path, "wb") as file:
                file.write(content)
        return str(path)

    def _table_files(self, value: Any) -> tuple[str, Keys]:
        """The path or the pattern, and the keys that describe the table."""
        kind = "table" if _is_table(value) else "list"  # Counted apart, since only rank 0 need have a single table.
        self._counts[kind] += 1
        stem = f"{self._folder}/{kind}-{self._counts[kind]}"
        if kind == "table":
            suffix, described = self._add_table(value, stem)
            return stem + suffix, described
        team = self._team
        # A sweep may give this rank other nodes, so it takes every table that it was given.
        added = {node: self._add_table(one, f"{stem}-node-{node}") for node, one in enumerate(value) if _is_table(one)}
        if len({suffix for suffix, _ in added.values()}) > 1:
            raise InputError("the tables in a list must be of one kind: DataFrames, arrays, pairs or sparse matrices")
        suffix, described = "", Keys()
        for node in np.array_split(np.arange(len(value)), team.size)[team.rank].tolist():
            if node not in added:
                raise InputError(f"rank {team.rank} hosts node {node}, but was given no table for it")
            suffix, described = added[node]
        return f"{stem}-node-{{node}}{suffix}", described

    def _add_table(self, table: Any, stem: str) -> tuple[str, Keys]:
        """Returns its suffix, and the keys that describe it."""
        features, labels = table if _is_pair(table) else (table, None)
        described = Keys()
        write: TableWriter
        if is_instance(features, "pandas", "DataFrame"):
            suffix, write = ".parquet", _write_frame
            described |= {} if labels is None else {"data.label": _label_name(labels)}
        elif hasattr(features, "tocsr"):
            suffix, write = ".libsvm", _write_sparse
            described["data.features"] = features.shape[1]
        else:
            suffix, write = ".npy" if labels is None else ".npz", _write_array
        self._unnamed.add(stem + suffix, partial(_write_table, write, features, labels))
        return suffix, described


def flattened(keys: Mapping[str, object]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in keys.items():
        found = {key: value}
        if key in SECTIONS and isinstance(value, Mapping):
            found = {f"{key}.{name}": own for name, own in value.items()}
        if twice := found.keys() & flat.keys():
            raise InputError(f"the key {min(twice)} stands twice")
        flat |= found
    return flat


def _is_matrix(value: object) -> bool:
    return len(getattr(value, "shape", ())) == 2


def _is_pair(value: object) -> bool:
    """Features and labels, as in (X, y)."""
    if not (isinstance(value, list | tuple) and len(value) == 2 and _is_matrix(value[0])):
        return False
    return value[1] is not None and not _is_table(value[1])


def _is_table(value: object) -> bool:
    return _is_matrix(value) or _is_pair(value)


def _holds_tables(value: object) -> bool:
    return _is_table(value) or (isinstance(value, list | tuple) and any(map(_is_table, value)))


def _label_name(labels: object) -> str:
    return str(getattr(labels, "name", None) or "y")


def _write_table(write: TableWriter, features: Any, labels: Any, file: IO[bytes]) -> None:
    if labels is not None and np.shape(labels) != features.shape[:1]:
        raise InputError(f"there are {features.shape[0]} rows of features, but labels of shape {np.shape(labels)}")
    try:
        write(features, labels, file)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(f"cannot use the table: {'; '.join(map(str, error.args))}") from error


def _write_frame(frame: Any, labels: Any, file: IO[bytes]) -> None:
    if is_instance(frame.index, "pandas", "DatetimeIndex") and frame.index.name not in (None, *frame.columns):
        frame = frame.reset_index()  # So that data.time can name it.
    frame = frame.rename(columns=str)
    if labels is not None:
        if (label := _label_name(labels)) in frame:
            raise ValueError(f"the features hold the label's column, {label!r}")
        frame = frame.assign(**{label: np.asarray(labels)})
    frame.to_parquet(file, index=False)


def _write_sparse(features: Any, labels: Any, file: IO[bytes]) -> None:
    from sklearn.datasets import dump_svmlight_file

    if labels is None:
        raise ValueError("a sparse matrix needs its labels beside it, as in (X, y)")
    dump_svmlight_file(features, np.asarray(labels, dtype=float), file, zero_based=False)


def _write_array(features: Any, labels: Any, file: IO[bytes]) -> None:
    if labels is None:
        np.save(file, np.asarray(features, dtype=float))
        return
    column = np.asarray(labels)
    column = column.astype(str) if column.dtype == object else column  # Objects would need a pickle.
    np.savez(file, X=np.asarray(features, dtype=float), y=column)
