"""Packs what a user's `Codec` gives into the bytes that travel, and holds the class to its rules."""

import math
from typing import Any, NoReturn

import numpy as np

from dog_mpi.arrays import Array, RowType
from dog_mpi.comm.codecs.own import Codec, CodecContext
from dog_mpi.config.plugins import PluginKind, instance, subclass
from dog_mpi.config.schema import GossipKeys
from dog_mpi.errors import ContractError
from dog_mpi.support.kept_state.fingerprints import fingerprint, shared_by
from dog_mpi.support.memory import keep_freed_memory
from dog_mpi.support.plugins import explaining
from dog_mpi.support.state import NUMBER_KINDS

CODEC = PluginKind("gossip.codec", subclass(Codec, "encode", "decode"), options_key="codec_options")
TRIAL_ROWS, TRIAL_NUMBERS = 4, 1 << 22  # It is tried on fewer rows where those are long and the rank has fewer.
CHECKED_EVERY = 256  # Encodings, after the first ones, between looks at whether it has kept anything.

BOOL = np.dtype(bool)
Layout = list[tuple[np.dtype, tuple[int, ...]]]  # Each array's type, and its shape for one row.


class PackedCodec:
    def __init__(self, keys: GossipKeys, width: int, seed: int, nodes: Array, row_type: RowType) -> None:
        kind, self._context = CODEC.find(keys.codec), CodecContext(seed)
        self._name, self._width, self._row_type = kind.__name__, width, row_type
        self._nodes, self._encodings = np.ascontiguousarray(nodes, dtype=np.int64), 0
        options = CODEC.options(kind, keys.codec, keys.codec_options)
        with explaining(f"{self._name}.__init__"):
            self._codec: Codec = instance(kind, {"width": width, "context": self._context}, **options)
        self._first = self._fingerprints()
        count = min(TRIAL_ROWS, max(1, len(nodes), TRIAL_NUMBERS // width))
        rows = np.random.default_rng(0).standard_normal((count, width), row_type)
        rows *= np.arange(1, count + 1, dtype=row_type)[:, None]
        self._layout = _layout_of(self._arrays(rows[:1], np.arange(1), 1, 0))
        fields = [(np.uint8, (_bytes_for(shape),)) if kind == BOOL else (kind, shape) for kind, shape in self._layout]
        self._record = np.dtype([(f"f{place}", *field) for place, field in enumerate(fields)])
        self.row_bytes = self._record.itemsize
        if not self.row_bytes:
            self._refuse("encode must give at least one byte for a row")
        self._try_on(rows)
        keep_freed_memory()

    def encode(self, values: Array, out: Array, round: int, draw: int) -> None:
        if len(values):
            self._encode(values, out, self._nodes[: len(values)], round, draw)  # A mean over all nodes is one row.
        self._encodings = count = self._encodings + 1
        if count % CHECKED_EVERY == 0 or count.bit_count() == 1:
            self._check_stateless(with_class=count >= CHECKED_EVERY)

    def decode(self, encoded: Array, out: Array) -> None:
        if not (count := len(encoded)):
            return
        records, arrays = encoded.view(self._record)[:, 0], []
        for place, (kind, shape) in enumerate(self._layout):
            array = records[f"f{place}"].copy()
            if kind == BOOL:
                array = np.unpackbits(array, axis=1, count=math.prod(shape)).view(bool).reshape(count, *shape)
            arrays.append(array)
        # A buffer may end in rows of zero bytes, whose results nothing reads.
        with explaining(f"{self._name}.decode"), np.errstate(all="ignore"):
            rows = self._codec.decode(*arrays)
        if not (isinstance(rows, np.ndarray) and rows.shape == out.shape and rows.dtype.kind in "iuf"):
            self._refuse(f"decode must give real numbers in the shape {out.shape}, not {_described(rows)}")
        out[:] = rows

    def _encode(self, values: Array, out: Array, nodes: Array, round: int, draw: int) -> None:
        arrays, records = self._arrays(values, nodes, round, draw), out.view(self._record)[:, 0]
        if (layout := _layout_of(arrays)) != self._layout:
            self._refuse(
                f"encode must always give arrays of the same types and widths, but gave {_listed(self._layout)} and "
                f"then {_listed(layout)}"
            )
        for place, array in enumerate(arrays):
            records[f"f{place}"] = _as_bits(array) if array.dtype == BOOL else array

    def _arrays(self, values: Array, nodes: Array, round: int, draw: int) -> tuple[Array, ...]:
        rows = values.astype(self._row_type, copy=False).view()
        rows.flags.writeable, self._context._call = False, (nodes, round, draw)
        try:
            with explaining(f"{self._name}.encode"):
                given = self._codec.encode(rows)
        finally:
            self._context._call = None
        for array in (arrays := tuple(given) if isinstance(given, tuple | list) else (given,)):
            has_numbers = isinstance(array, np.ndarray) and array.dtype.kind in NUMBER_KINDS
            if not has_numbers or array.shape[:1] != (len(rows),):
                self._refuse(
                    f"encode must give arrays of numbers, each with an entry or a row for each of its {len(rows)} "
                    f"rows, not {_described(array)}"
                )
        return arrays

    def _try_on(self, rows: Array) -> None:
        """Whatever would make the results depend on the ranks is refused before round 1."""
        nodes = np.arange(len(rows))
        encoded, decoded = self._round_trip(rows, nodes)
        self._check_stateless()
        if not _are_same((encoded, decoded), self._round_trip(rows, nodes)):
            self._refuse("encode and decode gave two results for the same rows; take random numbers from self.context")
        for node in nodes[:, None] if len(rows) > 1 else []:
            if not _are_same((encoded[node], decoded[node]), self._round_trip(rows[node], node)):
                self._refuse(
                    "encode and decode must treat each row by itself, or the results would depend on the ranks; "
                    "reduce with axis=1, and use np.einsum for products, since `@` rounds by the number of rows"
                )
        if not np.isfinite(decoded).all():
            self._refuse("decode gave NaN or infinity for rows of ordinary numbers")
        with np.errstate(all="ignore"):
            if not np.isfinite(self._round_trip(np.zeros_like(rows[:1]), nodes[:1])[1]).all():
                self._refuse("decode gave NaN or infinity for a row of zeros; do not divide by a scale of 0")

    def _round_trip(self, rows: Array, nodes: Array) -> tuple[Array, Array]:
        self._encode(rows, encoded := np.zeros((len(rows), self.row_bytes), np.uint8), nodes, 1, 0)
        self.decode(encoded, decoded := np.empty_like(rows))
        return encoded, decoded

    def _fingerprints(self, with_class: bool = True) -> dict[str, bytes]:
        held = {f"self.{name}": value for name, value in vars(self._codec).items()}
        held |= shared_by(type(self._codec)) if with_class else {}  # That takes milliseconds.
        return {name: fingerprint(value) for name, value in held.items()}

    def _check_stateless(self, with_class: bool = True) -> None:
        if changed := [name for name, now in self._fingerprints(with_class).items() if now != self._first.get(name)]:
            raise ContractError(
                f"{self._name} changes {changed[0]}, but a codec must keep nothing between calls, or the results would "
                "depend on the ranks and on resumes; take random numbers from self.context, and keep a residual in "
                "the algorithm's state"
            )

    def _refuse(self, rule: str) -> NoReturn:
        raise ContractError(f"{self._name}.{rule}")


def _layout_of(arrays: tuple[Array, ...]) -> Layout:
    return [(array.dtype, array.shape[1:]) for array in arrays]


def _bytes_for(bits: tuple[int, ...]) -> int:
    return -(-math.prod(bits) // 8)


def _as_bits(flags: Array) -> Array:
    """All rows in one call, which is several times quicker than along a short axis."""
    padded = np.zeros((len(flags), 8 * _bytes_for(flags.shape[1:])), dtype=bool)
    padded[:, : flags[0].size] = flags.reshape(len(flags), -1)
    return np.packbits(padded).reshape(len(flags), -1)


def _are_same(first: tuple[Array, Array], second: tuple[Array, Array]) -> bool:
    return all(np.array_equal(*pair, equal_nan=True) for pair in zip(first, second, strict=True))


def _described(value: Any) -> str:
    return f"{value.dtype} of the shape {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__


def _listed(layout: Layout) -> str:
    return ", ".join(f"{kind}{list(shape) or ''}" for kind, shape in layout)
