"""The on-disk form of a split data set: rows grouped by node, in a few memory-mappable .npy files.

shards.json      the manifest, written last
offsets.npy      node i has the rows from offsets[i] up to offsets[i + 1], in the order it sees them
labels.npy       numbers as they were; words as their places in the schema's levels; NaN for none
features.npy     (rows, width), not scaled; or for sparse data the CSR arrays starts.npy, indices.npy, values.npy
times.npy        with data.time: each row's time, stored as the manifest's time_kind says
row_numbers.npy  each row's number in the files that it came from, counted from 1

Only this module knows the earlier versions. What their manifests lack has a default, and 1 and 2 have no row numbers.
"""

from pathlib import Path

import msgspec
import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.columns.timeline import TimeKind
from dog_mpi.errors import InputError
from dog_mpi.support.files import read_versioned

FORMAT_VERSION = 4
MANIFEST = "shards.json"


class Manifest(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    nodes: int
    rows: int
    longest: int  # The most rows that one node has.
    dropped_rows: int
    has_missing: bool
    sparse: bool
    labels_seen: list[float] | None
    schema: Schema
    origin: dict[str, object]  # The files' checksums and the keys that shaped the shards.
    time_kind: TimeKind | None = None
    unlabelled_rows: int = 0
    late_rows: int = 0  # Those that came after a row of their node with a later time, and were sorted.
    unknown_values: int = 0  # Categories and LIBSVM indices that a given schema lacks, and that were ignored.
    doubt: str | None = None  # Why the columns that the defaults chose may be wrong, if they may.
    unmatched: str | None = None  # Why these rows cannot test a model with the given schema, if they cannot.


def read_manifest(folder: Path) -> Manifest:
    if not folder.exists():
        raise InputError(f"{folder} is not on this host; shards and data.cache must be on storage that all ranks share")
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is a folder without {MANIFEST}; name a file, or shards made by `dog-mpi split`")
    try:
        return msgspec.convert(read_versioned(folder / MANIFEST, FORMAT_VERSION), Manifest)
    except msgspec.ValidationError as error:
        raise InputError(f"{folder / MANIFEST} is damaged: {error}") from error


class Shards:
    """Maps the files; only the pages of the rows that are read are ever loaded."""

    def __init__(self, place: Path | dict[str, Array], manifest: Manifest) -> None:
        """`place` is their folder, or their arrays if those are mapped already."""

        def array(name: str) -> Array:
            return place[name] if isinstance(place, dict) else _mapped(place, name)

        self.manifest = manifest
        self.offsets, self.labels = array("offsets"), array("labels")
        self.times = array("times") if manifest.time_kind else np.empty(0)
        self._sources = {"row": array("row_numbers")} if manifest.format_version >= 3 else {}
        if manifest.sparse:
            self.csr = tuple(map(array, ("values", "indices", "starts")))
        else:
            self.features = array("features")
        self.cache_entry: object = None  # Keeps shards that are in the cache from eviction.

    def sources(self, rows: Array | int) -> dict[str, Array]:
        """By name, what lets a site find these rows in its files."""
        return {name: column[rows] for name, column in self._sources.items()}

    def row_owners(self) -> Array:
        """For each row, its node's number within the shards."""
        return np.repeat(np.arange(self.manifest.nodes), np.diff(self.offsets))

    def row_hashes(self) -> Array:
        """Equal for rows with equal features and labels, within one process.

        A missing value counts as 0. Numbers count as float32, so that a table is still known once it is saved as that.
        """
        hashes = np.empty(self.manifest.rows, dtype=np.int64)
        for row, label in enumerate(self.labels):
            if self.manifest.sparse:
                span = slice(*self.csr[2][row : row + 2])
                values, columns = self.csr[0][span], self.csr[1][span].astype(np.int64)
            else:
                values, columns = self.features[row], np.arange(self.features.shape[1])
            present = np.abs(values) > 0
            with np.errstate(over="ignore"):
                hashes[row] = hash(
                    (np.append(values[present], label + 0).astype(np.float32).tobytes(), columns[present].tobytes())
                )
        return hashes


def _mapped(folder: Path, name: str) -> Array:
    try:
        return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
    except (FileNotFoundError, ValueError, EOFError) as error:
        raise InputError(f"{folder / name}.npy is damaged ({error}); delete {folder} and make it again") from error
