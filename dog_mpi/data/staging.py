"""From files to shards."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
from scipy.sparse import vstack

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Data
from dog_mpi.data.cache import origin_of
from dog_mpi.data.labels import MAX_CLASSES
from dog_mpi.data.schema import Schema
from dog_mpi.data.shards import MANIFEST, Manifest
from dog_mpi.data.splits import deal
from dog_mpi.data.spool import Spool
from dog_mpi.errors import InputError
from dog_mpi.files import write_json
from dog_mpi.progress import Progress


def make_shards(folder: Path, options: Data, nodes: int, seed: int, schema: Schema | None = None) -> Manifest:
    """With a schema, the files must have its columns, as a held-out file must."""
    origin = origin_of(options, nodes, seed)
    with _appearing_whole(folder) as (scratch, target):
        spool = Spool(options, scratch, schema)
        with Progress("reading", None, "rows") as progress:
            for path in options.paths:
                spool.add(path, progress.update)
        if origin != origin_of(options, nodes, seed):
            raise InputError(f"{', '.join(options.paths)} changed while it was being read")
        if spool.is_indexed and schema is None:
            spool.schema.indices = index_range(*spool.indices_in_use(), options)
        spool.close()
        return write_shards(target, spool, *deal(spool, options, nodes, seed), origin, shown=True)


@contextmanager
def _appearing_whole(folder: Path) -> Iterator[tuple[Path, Path]]:
    with TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
        target = Path(scratch) / "shards"
        target.mkdir()
        yield Path(scratch), target
        target.rename(folder)


def index_range(uses_zero: bool, largest: int, options: Data) -> tuple[int, int]:
    """LIBSVM counts from 1, unless some row uses index 0."""
    first = 0 if uses_zero else 1
    if options.features is not None and largest >= first + options.features:
        raise InputError(f"the data has the feature index {largest:,}, beyond data.features={options.features}")
    if largest < first:
        raise InputError("the data has labels but no feature")
    return first, first + options.features if options.features else largest + 1


def write_shards(
    folder: Path, spool: Spool, order: Array, counts: Array, origin: dict[str, Any], shown: bool
) -> Manifest:
    np.save(folder / "offsets.npy", np.concatenate([[0], np.cumsum(counts)]))
    np.save(folder / "labels.npy", spool.labels[order])
    if spool.is_sparse:
        matrix = vstack([spool.take(rows) for rows in spool.pieces(order)], format="csr")
        for name, part in {"starts": matrix.indptr, "indices": matrix.indices, "values": matrix.data}.items():
            np.save(folder / f"{name}.npy", part)
    else:
        _write_dense(folder / "features.npy", spool, order, shown)
    seen = np.unique(spool.labels)
    manifest = Manifest(
        nodes=len(counts),
        rows=spool.rows,
        longest=int(counts.max()),
        dropped_rows=spool.dropped_rows,
        has_missing=spool.has_missing,
        sparse=bool(spool.is_sparse),
        labels_seen=seen.tolist() if len(seen) <= MAX_CLASSES else None,
        schema=spool.schema,
        origin=origin,
    )
    write_json(folder / MANIFEST, msgspec.to_builtins(manifest))
    return manifest


def _write_dense(path: Path, spool: Spool, order: Array, shown: bool) -> None:
    header = {"descr": np.dtype(float).str, "fortran_order": False, "shape": (spool.rows, spool.schema.width)}
    with path.open("wb") as file, Progress("writing shards", spool.rows, "rows", shown=shown) as progress:
        np.lib.format.write_array_header_1_0(file, header)
        written = 0
        for rows in spool.pieces(order):
            file.write(np.ascontiguousarray(spool.take(rows)).data)
            progress.update(written := written + len(rows))
