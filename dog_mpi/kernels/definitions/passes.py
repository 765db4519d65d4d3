"""What goes into the pass of a neural model, and what comes out of it."""

from collections.abc import Sequence

import numpy as np

from dog_mpi.arrays import Array, RowType, widened

ALIGNMENT = 64  # In bytes, as of the memory that PyTorch allocates.


def aligned_copy(values: Array, row_type: RowType) -> Array:
    """In C's order. How PyTorch rounds a sum depends on where its terms lie."""
    room = np.empty(values.size + ALIGNMENT // row_type.itemsize, row_type)
    copy = room[-room.ctypes.data % ALIGNMENT // row_type.itemsize :][: values.size].reshape(values.shape)
    with np.errstate(over="ignore"):
        copy[...] = values
    return copy


def are_same(first: Array, second: Array) -> bool:
    """Bit for bit, of two vectors of one type and length."""
    kind = f"u{first.itemsize}"
    return np.array_equal(first.view(kind), second.view(kind))


def add_penalty(gradient: Array, parts: Sequence[Array], model: Array, l2: float) -> float:
    """Write the parts into one model's `gradient`, one after another, with the penalty's gradient added.

    That is done in the model's type, as by an optimizer's weight decay. The only part may be `gradient` itself.
    Returns the model's squared norm.
    """
    gradient[:] = np.concatenate([part.ravel() for part in parts], dtype=model.dtype) + model.dtype.type(l2) * model
    return float(np.einsum("j,j->", *[widened(model)] * 2))
