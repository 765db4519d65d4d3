"""The mean of the covered nodes' final models, by masked sums."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import PIECE_VALUES, WIDE
from dog_mpi.engine.setup.assembly import Run


def mean_model(run: Run, on_all_ranks: bool) -> tuple[Array, Array]:
    """Its parameters and its buffers, on rank 0 at least. All ranks call it together."""

    def mean_of(rows: Array) -> Array:
        mean = run.masked.rows_on_root(run.covered.zeroed(rows)) / max(run.covered.count, 1)
        return run.team.broadcast(mean) if on_all_ranks else mean

    parameters = np.empty(run.family.parameters if on_all_ranks or run.team.is_root else 0, run.family.row_type)
    for first in range(0, run.family.parameters, PIECE_VALUES):  # In pieces, since a sum or a broadcast makes copies.
        piece = slice(first, first + PIECE_VALUES)
        parameters[piece] = mean_of(run.loop.models.current(parameters=piece))
    if not (first_buffers := run.family.initial.buffers).size:
        return parameters, np.empty(0)
    # No masked sum holds a value such as a mask's -inf. Where a node still has it, the mean has it too.
    places, buffers = np.flatnonzero(~(np.abs(first_buffers) < WIDE.limit)), run.loop.buffers.copy()
    is_kept = np.isclose(buffers[:, places], first_buffers[places], rtol=0, atol=0, equal_nan=True)
    buffers[:, places] = np.where(is_kept, 0, buffers[:, places])
    mean, shares = np.split(mean_of(np.hstack([buffers, is_kept])), [len(first_buffers)])
    if len(mean):
        mean[places] = np.where(shares > 0, first_buffers[places], mean[places])
    return parameters, mean
