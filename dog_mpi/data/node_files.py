"""Each node's own files, opened only by the rank that hosts it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Data
from dog_mpi.data.cache import file_checksum
from dog_mpi.data.labels import MAX_CLASSES
from dog_mpi.data.readers import open_table
from dog_mpi.data.schema import Schema
from dog_mpi.data.selection import choose_schema
from dog_mpi.data.shards import Shards
from dog_mpi.data.spool import Spool
from dog_mpi.data.staging import write_shards
from dog_mpi.errors import InputError
from dog_mpi.files import digest

WHOLE_LABELS = np.arange(-1.0, MAX_CLASSES)  # Those that need no declaring.


def node_paths(options: Data, node: int) -> list[str]:
    """Fills in {node}, or a padded {node:03d}."""
    paths = [re.sub(r"\{node(?::(0\d+)d?)?\}", lambda m: f"{node:{m[1] or ''}d}", path) for path in options.paths]
    for pattern, path in zip(options.paths, paths, strict=True):
        if path == pattern:
            raise InputError(f"data.path: {pattern} needs {{node}} or, for leading zeros, the form {{node:03d}}")
    return paths


@contextmanager
def _naming(node: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        hint = " (nodes count from 0)" if node == 0 and isinstance(error.__cause__, FileNotFoundError) else ""
        raise InputError(f"node {node}: {error}{hint}") from error


def summed_marks(options: Data, nodes: list[int]) -> int:
    """The sum of 28 bits of each node's checksum. Its total over the ranks shows that some file has changed."""
    total = 0
    for node in nodes:
        with _naming(node):
            total += int(digest([node, *map(file_checksum, node_paths(options, node))])[:7], 16)
    return total


def first_schema(options: Data) -> Schema:
    """Node 0's column names, which every other file must match."""
    with _naming(0), open_table(node_paths(options, 0)[0], options) as table:
        return choose_schema(table, options, private=True)


class NodeFiles:
    """The hosted nodes' rows, in a scratch folder on their own host."""

    def __init__(self, options: Data, nodes: Array, schema: Schema, scratch: Path) -> None:
        self._scratch = scratch
        self.spool = Spool(options, scratch, schema)
        self.marks = summed_marks(options, nodes.tolist())
        counts = []
        for node in nodes.tolist():
            with _naming(node):
                counts.append(sum(self.spool.add(path) for path in node_paths(options, node)))
        self.counts = np.array(counts)

    def close(self) -> Shards:
        self.spool.close()
        manifest = write_shards(self._scratch, self.spool, np.arange(self.spool.rows), self.counts, {}, shown=False)
        return Shards(self._scratch, manifest)


def whole_labels_seen(shards: Shards) -> Array:
    """For each of WHOLE_LABELS, whether this rank has it; then whether it has any other."""
    seen = np.unique(shards.labels)
    return np.append(np.isin(WHOLE_LABELS, seen), not np.isin(seen, WHOLE_LABELS).all())
