"""Sums over the ranks that show no rank's own term. docs/privacy.md says which sums are masked.

Each node's term is rounded to fixed point, so the total is exact and the same on any layout. A rank's subtotal leaves
it only under masks that its partners subtract, and is then a uniformly random number.
"""

import hashlib
import math
import os
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team
from dog_mpi.errors import OutOfRangeError
from dog_mpi.kernels import add_digits

DIGIT_BITS = 44  # The rest of an int64 takes the carries of MAX_TERMS additions.
MAX_TERMS = 1 << 18
RANK_BITS = 19  # Room above a rank's subtotal for the total over 2^19 ranks.
WIDEST_WORD_BITS = 60  # The rest of an int64 takes a rank's four masks.
PARTNER_OFFSETS = (1, 2)  # Each rank shares masks with the ranks this far on either side.
SEED_BYTES = 32
PIECE_VALUES = 1 << 16  # A sum takes about a dozen times the memory of its values, so long rows go in pieces.


class Format(NamedTuple):
    digits: int
    fraction_bits: int

    @property
    def precision(self) -> float:
        return 2.0**-self.fraction_bits

    @property
    def limit(self) -> float:
        """On a term and on a rank's subtotal."""
        return 2.0 ** (self.digits * DIGIT_BITS - self.fraction_bits - RANK_BITS - 2)

    @property
    def units(self) -> Array:
        return self.precision * 2.0 ** (DIGIT_BITS * np.arange(self.digits - 1, -1, -1))

    def words(self, ranks: int) -> tuple[int, int]:
        """How many int64 words a value travels in, and the bits of each but the first, which has all 64.

        Words need room only for the carries of these ranks, so they are wider and fewer than digits.
        """
        carries = (ranks - 1).bit_length()
        bits, needed = min(63 - carries, WIDEST_WORD_BITS), self.digits * DIGIT_BITS - RANK_BITS + carries
        return 1 + math.ceil((needed - 64) / bits), bits


WIDE = Format(digits=7, fraction_bits=140)  # 7e-43 to 1e44: squares of raw features.
COMPACT = Format(digits=3, fraction_bits=52)  # 2e-16 to 5e17: long vectors, one for each round.


class Tally:
    """A rank's exact subtotal of its nodes' terms, each a vector of `size` values."""

    def __init__(self, size: int, format: Format = WIDE) -> None:
        self.size, self.format = size, format
        self.digits = np.zeros((format.digits, size), dtype=np.int64)
        self.in_range = True
        self._uncarried = 0

    def add(self, terms: Array) -> "Tally":
        """Add one row for each node."""
        terms = np.ascontiguousarray(terms, dtype=float).reshape(len(terms), -1)
        for first in range(0, len(terms), MAX_TERMS):
            rows = terms[first : first + MAX_TERMS]
            if self._uncarried + len(rows) > MAX_TERMS:
                self.carry()
            self.in_range &= add_digits(self.digits, rows, self.format.units, self.format.limit)
            self._uncarried += len(rows)
        return self

    def as_terms(self) -> Array:
        """A row for each digit. These rows add up to exactly the same subtotal."""
        self.carry()
        return self.digits * self.format.units[:, None]

    def carry(self) -> None:
        _carry(self.digits, DIGIT_BITS)
        self._uncarried = 0
        self.in_range &= bool(np.abs(self.digits[0]).max() * self.format.units[0] <= self.format.limit)


class MaskedSum:
    def __init__(self, team: Team) -> None:
        self._team = team
        self._calls = 0
        self._seeds: list[tuple[np.ufunc, bytes]] = []  # With whether its masks are added or subtracted.
        for offset in PARTNER_OFFSETS:
            if offset < team.size:
                self._share_seed(offset)

    def _share_seed(self, offset: int) -> None:
        team = self._team
        given, taken = os.urandom(SEED_BYTES), bytearray(SEED_BYTES)
        receiving = team.comm.Irecv(taken, (team.rank - offset) % team.size, tag=offset)
        team.finish(team.comm.Isend(given, (team.rank + offset) % team.size, tag=offset))
        team.finish(receiving)
        self._seeds += [(np.add, given), (np.subtract, bytes(taken))]
        for rank in range(team.size if team.is_root else 0):
            team.ledger.count_pair(rank, (rank + offset) % team.size, SEED_BYTES)

    def on_root(self, tally: Tally) -> Array:
        """The total on rank 0, all NaN if any rank was out of range; an empty array elsewhere."""
        tally.carry()
        if self._team.size == 1:
            return _to_floats(tally.digits, tally.format) if tally.in_range else np.full(tally.size, math.nan)
        words, bits = tally.format.words(self._team.size)
        message = np.zeros((words, tally.size + 1), dtype=np.int64)
        _regroup(tally.digits, DIGIT_BITS, message[:, :-1], bits)
        message[-1, -1] = not tally.in_range  # One more value counts the ranks that are out of range.
        self._mask(message, bits)
        self._team.sum_on_root(message.view(np.uint64))  # The first words wrap around, as C defines it only for these.
        if not self._team.is_root:
            return np.empty(0)
        _carry(message, bits)
        if message[:, -1].any():
            return np.full(tally.size, math.nan)
        total = np.zeros_like(tally.digits)
        _regroup(message[:, :-1], bits, total, DIGIT_BITS)
        return _to_floats(total, tally.format)

    def _mask(self, message: Array, bits: int) -> None:
        self._calls += 1
        kept = np.array([-1] + [(1 << bits) - 1] * (len(message) - 1))[:, None]
        for add, seed in self._seeds:
            noise = hashlib.shake_128(seed + self._calls.to_bytes(8)).digest(message.nbytes)
            add(message, np.frombuffer(noise, dtype="<i8").reshape(message.shape) & kept, out=message)
        _carry(message, bits)

    def rows_on_root(self, terms: Array, format: Format = WIDE) -> Array:
        """Like `on_root`, for one row of terms for each hosted node, however long."""
        total = np.empty(terms.shape[1] * self._team.is_root)
        for first in range(0, terms.shape[1], PIECE_VALUES):
            piece = terms[:, first : first + PIECE_VALUES]
            total[first : first + PIECE_VALUES] = self.on_root(Tally(piece.shape[1], format).add(piece))
        return total

    def __call__(self, terms: Array, what: str) -> Array:
        """The sum of all nodes' terms, given as one row for each hosted node, on every rank."""
        return self.on_all(Tally(terms[0].size).add(terms), what).reshape(terms.shape[1:])

    def on_all(self, tally: Tally, what: str) -> Array:
        total = self.on_root(tally)
        return self._team.from_root(lambda: in_range(total, tally.format, what))


def in_range(total: Array, format: Format, what: str) -> Array:
    if np.isnan(total).any():
        raise OutOfRangeError(f"{what} exceed {format.limit:.0e}, the range of a masked sum; rescale the data")
    return total


def _carry(digits: Array, bits: int) -> None:
    """Bring all digits but the first, most significant one into [0, 2^bits). That one has the sign."""
    for place in range(len(digits) - 1, 0, -1):
        digits[place - 1] += digits[place] >> bits
        digits[place] &= (1 << bits) - 1


def _regroup(digits: Array, bits: int, out: Array, out_bits: int) -> None:
    """Write carried numbers into zeros, in digits of another width. NumPy's shifts may be longer than a word."""
    for place, digit in enumerate(digits[::-1]):
        for out_place, word in enumerate(out[::-1]):
            shift, has_sign = place * bits - out_place * out_bits, place == len(digits) - 1
            if shift < 64 and (shift > -bits or has_sign):
                word |= digit << shift if shift >= 0 else digit >> -shift
    out[1:] &= (1 << out_bits) - 1


def _to_floats(digits: Array, format: Format) -> Array:
    signs = np.where(digits[0] < 0, -1, 1)
    digits = digits * signs  # Adding up a negative number's two's complement would cancel away its small digits.
    _carry(digits, DIGIT_BITS)
    return signs * sum(digit * unit for digit, unit in zip(digits[::-1], format.units[::-1], strict=True))
