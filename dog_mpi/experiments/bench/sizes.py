"""The sizes of message that `--sizes` asks for."""

from dog_mpi.errors import InputError
from dog_mpi.support.units import BYTES, read_quantity

LARGEST = 2**31 - 1  # MPI counts a row's bytes in a C int.


def read_sizes(text: str) -> list[int]:
    """`8:100` doubles from 8 and ends with 100. Several sizes or ranges are joined by commas."""
    sizes = set()
    for part in text.split(","):
        smallest, colon, largest = part.partition(":")
        first, last = _size(smallest), _size(largest if colon else smallest)
        if first > last:
            raise InputError(f"--sizes goes from the smaller size to the larger, as in 8:4MB, not {part!r}")
        sizes |= {last, *(first << doublings for doublings in range((last // first).bit_length()))}
    return sorted(sizes)


def _size(text: str) -> int:
    try:
        size = read_quantity(text, BYTES)
    except (ValueError, OverflowError):
        raise InputError(f"--sizes takes bytes, as in 8:4MB or 80,32KiB, and {text!r} is no size") from None
    if not (1 <= size <= LARGEST and size == int(size)):
        raise InputError(f"--sizes takes whole numbers of bytes from 1 to 2 GB, not {text!r}")
    return int(size)
