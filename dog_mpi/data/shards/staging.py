"""From files to shards."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
from scipy.sparse import vstack

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Data
from dog_mpi.data.columns.labels import MAX_CLASSES
from dog_mpi.data.columns.schema import Schema
from dog_mpi.data.shards.format import MANIFEST, Manifest, Shards
from dog_mpi.data.shards.origin import origin_of
from dog_mpi.data.shards.scratch import ArrayFile, appearing_whole
from dog_mpi.data.shards.splits import deal
from dog_mpi.data.shards.spool import Spool
from dog_mpi.errors import InputError
from dog_mpi.support.files import write_json, writing
from dog_mpi.support.progress import Progress

# A few indices that are ten times all others, and make the model this wide, are taken for a mistake.
STRAY_WIDTH = 1_000_000
MOST_STRAY_INDICES = 10


def make_shards(
    folder: Path, options: Data, nodes: int, seed: int, schema: Schema | None = None, refuse_doubt: bool = False
) -> Manifest:
    """With a schema, the files must have its columns, as a held-out file must."""
    origin = origin_of(options, nodes, seed)
    with appearing_whole(folder) as partial, closing(Spool(options, folder.parent, schema, bool(schema))) as spool:
        with Progress("reading", None, "rows") as progress:
            spool.add(options.paths, progress.update)
        if origin != origin_of(options, nodes, seed):
            raise InputError(f"{', '.join(options.paths)} changed while it was being read")
        if refuse_doubt and spool.doubt:
            raise InputError(spool.doubt)
        if spool.is_indexed and schema is None:
            indices = spool.indices_in_use()
            largest = int(indices.max(initial=0))
            spool.schema.indices = index_range(0 in indices, largest, is_spread(indices, largest), options)
        spool.finish()
        order, counts = deal(spool, options, nodes, seed)
        order, manifest = _in_time_order(spool, order, counts, origin)
        for name, shape, dtype, pieces in _arrays(spool, order, counts, shown=True):
            with closing(ArrayFile(partial, f"{name}.npy")) as file:
                np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
                for piece in pieces:
                    file.append(piece)
        with writing(f"the staged data in {folder.parent}"):
            write_json(partial / MANIFEST, msgspec.to_builtins(manifest), owner_only=True)
    return manifest


def unnamed_shards(spool: Spool) -> Shards:
    """Of a spool with one `add` for each node, which is then closed. Only this process can reach their files."""
    counts, arrays = np.array(spool.counts), {}
    with closing(spool):
        spool.finish()
        order, manifest = _in_time_order(spool, np.arange(spool.rows), counts, {})
        for name, shape, dtype, pieces in _arrays(spool, order, counts, shown=False):
            with closing(ArrayFile(spool.folder)) as file:
                for piece in pieces:
                    file.append(piece)
                arrays[name] = file.mapped(shape, dtype, writable=True)  # So that wild values can be replaced.
    return Shards(arrays, manifest)


def is_spread(indices: Array, largest: int) -> bool:
    """Whether many of these distinct indices are of the largest one's order, as hashed features are."""
    return len(indices[indices > largest // 10]) > MOST_STRAY_INDICES


def index_range(uses_zero: bool, largest: int, spread: bool, options: Data) -> tuple[int, int]:
    """Unless data.first_index says, LIBSVM counts from 1, or from 0 if some row uses that index."""
    if uses_zero and options.first_index == 1:
        raise InputError("the data has the feature index 0, but data.first_index=1")
    first = int(not uses_zero) if options.first_index is None else options.first_index
    if options.features is not None and largest >= first + options.features:
        raise InputError(f"the data has the feature index {largest:,}, beyond data.features={options.features}")
    if largest < first:
        raise InputError("the data has labels but no feature")
    if options.features is None and largest >= STRAY_WIDTH and not spread:
        raise InputError(
            f"the feature index {largest:,} lies far beyond nearly all others, and would give every model that many "
            f"weights; mend it or, if it is meant, set data.features={largest + 1 - first}"
        )
    return first, first + options.features if options.features else largest + 1


def _in_time_order(spool: Spool, order: Array, counts: Array, origin: dict[str, object]) -> tuple[Array, Manifest]:
    """The rows with each node's sorted by time, if they have times, and the manifest that describes them."""
    late_rows = 0
    if spool.times is not None:
        times, owners = spool.times[order], np.repeat(np.arange(len(counts)), counts)
        late_rows = int(np.count_nonzero((np.diff(times) < 0) & (np.diff(owners) == 0)))
        order = order[np.lexsort((times, owners))]
    is_unlabelled = np.isnan(spool.labels)
    seen = np.unique(spool.labels[~is_unlabelled])
    return order, Manifest(
        nodes=len(counts),
        rows=spool.rows,
        longest=int(counts.max()),
        dropped_rows=spool.dropped_rows,
        has_missing=spool.has_missing,
        sparse=bool(spool.is_sparse),
        labels_seen=seen.tolist() if len(seen) <= MAX_CLASSES else None,
        schema=spool.schema,
        origin=origin,
        time_kind=spool.time_kind,
        unlabelled_rows=int(is_unlabelled.sum()),
        late_rows=late_rows,
        unknown_values=spool.unknown_values,
        doubt=spool.doubt,
        unmatched=spool.unmatched,
    )


def _arrays(
    spool: Spool, order: Array, counts: Array, shown: bool
) -> Iterator[tuple[str, tuple[int, ...], np.dtype, Iterable[Array]]]:
    """Each array of the shards: its name, shape and type, and its values in pieces."""
    whole = {"offsets": np.concatenate([[0], np.cumsum(counts)]), "labels": spool.labels[order]}
    whole["row_numbers"] = spool.row_numbers[order]
    if spool.times is not None:
        whole["times"] = spool.times[order]
    if spool.is_sparse:
        matrix = vstack([spool.take(rows) for rows in spool.pieces(order)], format="csr")
        whole |= {"starts": matrix.indptr, "indices": matrix.indices, "values": matrix.data}
    else:
        yield "features", (spool.rows, spool.schema.width), np.dtype(float), _dense_pieces(spool, order, shown)
    for name, values in whole.items():
        yield name, values.shape, values.dtype, [values]


def _dense_pieces(spool: Spool, order: Array, shown: bool) -> Iterator[Array]:
    with Progress("writing shards", spool.rows, "rows", shown=shown) as progress:
        written = 0
        for rows in spool.pieces(order):
            yield spool.take(rows)
            progress.update(written := written + len(rows))
