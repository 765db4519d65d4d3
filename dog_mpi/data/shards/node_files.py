"""Each node's own files, opened only by the rank that hosts it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.config.paths import site_path
from dog_mpi.config.schema import Data
from dog_mpi.data.columns.labels import MAX_CLASSES
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.readers import open_table
from dog_mpi.data.readers.selection import choose_schema
from dog_mpi.data.readers.table import NoRowsError
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.shards.origin import file_checksum
from dog_mpi.data.shards.spool import Spool
from dog_mpi.errors import InputError
from dog_mpi.support.files import digest

WHOLE_LABELS = np.arange(-1.0, MAX_CLASSES)  # Those that need no declaring.


def node_paths(options: Data, node: int) -> list[str]:
    return [site_path(pattern, options, node) for pattern in options.paths]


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


class Proposal(NamedTuple):
    """The columns of one site's file, which all others must match if it is chosen."""

    evidence: float  # As TableFile.evidence.
    schema: Schema


def propose_schema(options: Data, nodes: list[int], by_header: bool) -> Proposal | None:
    """That of the first file that shows its columns' kinds best. None if no file has a value."""
    best = None
    for node, pattern in product(nodes, options.paths):
        path = site_path(pattern, options, node)
        with _naming(node), suppress(NoRowsError), open_table(path, options, by_header) as table:
            evidence = 1 if by_header else table.evidence()
            if evidence > (best.evidence if best else 0):
                best = Proposal(evidence, choose_schema(table, per_site=True))
        if best and best.evidence == 1:
            break
    return best


def read_sites(options: Data, nodes: list[int], schema: Schema, is_trained: bool) -> Spool:
    """The hosted nodes' rows, in unnamed files under their own host's TMPDIR."""
    spool = Spool(options, Path(tempfile.gettempdir()), schema, is_trained)
    for node in nodes:
        with _naming(node):
            spool.add(node_paths(options, node))
    return spool


def whole_labels_seen(shards: Shards) -> Array:
    """For each of WHOLE_LABELS, whether this rank has it; then whether it has any other."""
    seen = np.unique(shards.labels[~np.isnan(shards.labels)])
    return np.append(np.isin(WHOLE_LABELS, seen), not np.isin(seen, WHOLE_LABELS).all())
