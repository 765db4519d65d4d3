"""Quantities in words, and from words."""

import re
from collections.abc import Mapping
from fractions import Fraction

# Each table gives a unit's value in the base unit, which a bare number has.
SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600}
SECONDS |= {"usec": 1e-6, "microseconds": 1e-6, "msec": 1e-3, "milliseconds": 1e-3, "seconds": 1}
KILOMETRES = {"m": 1e-3, "km": 1}
_PREFIXES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
BYTES = {prefix + "B": size for prefix, size in _PREFIXES.items()}
_BITS = ("bit/s", "bits/s", "bit", "bps")
# People write mb/s for bits and for bytes, so letter case is free only where the unit leaves no doubt.
BYTES_PER_SECOND = {
    **{prefix + unit: size for prefix, size in _PREFIXES.items() for unit in ("B/s", "Bps", "byte/s", "bytes/s")},
    **{prefix + unit: size / 8 for prefix, size in _PREFIXES.items() for unit in (*_BITS, "b/s")},
    **{prefix.lower() + unit: size / 8 for prefix, size in _PREFIXES.items() for unit in _BITS},
}


def in_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5 or unit == "TB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"


def in_seconds(seconds: float) -> str:
    if seconds >= 0.1 or seconds == 0:
        return f"{seconds:,.2f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} us"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def read_quantity(text: str, units: Mapping[str, float]) -> float:
    """The value of a number, perhaps followed by one of the `units`. Raises ValueError for anything else."""
    parts = re.fullmatch(r"([-+]?[\d._]+(?:[eE][-+]?\d{1,3})?)\s*(.*)", text.strip())
    if not parts or (parts[2] and parts[2] not in units):
        raise ValueError(text)
    # Exact arithmetic makes 25.4ms the very same number as 0.0254.
    return float(Fraction(parts[1]) * Fraction(str(units.get(parts[2], 1))))
