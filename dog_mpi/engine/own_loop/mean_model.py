"""Lends the user's module the mean of the nodes' models."""

from collections.abc import Iterator
from contextlib import contextmanager

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import COMPACT, PIECE_VALUES, Tally
from dog_mpi.engine.own_loop.run import OwnRun
from dog_mpi.errors import DivergedError, OutOfRangeError, on_every_rank


@contextmanager
def holding_mean(run: OwnRun) -> Iterator[None]:
    """Of the honest nodes' parameters and running statistics, by masked sums. All ranks enter it together."""
    family, statistics = run.family, run.loop.buffers
    family.read(statistics[0])
    own, buffers = family.row.copy(), family.save_buffers(only_running=True)
    try:
        with run.team.counting("evaluation"):
            for row in (family.row, statistics):
                for first in range(0, row.size, PIECE_VALUES):
                    piece = row[:, first : first + PIECE_VALUES]
                    piece[:] = _total(run, piece) / run.honest.count
        family.write(statistics[0])
        with run.team.leaving_together():  # Or a rank that scores for longer would seem to hold up the learning.
            yield
    finally:
        family.row[:] = own
        family.write()
        family.restore_buffers(buffers)
        family.read(statistics[0])


def _total(run: OwnRun, piece: Array) -> Array:
    try:
        return run.masked.on_all(Tally(piece.size, COMPACT).add(run.honest.zeroed(piece)), "parameters")
    except OutOfRangeError:
        message = f"the nodes have no mean model in round {run.done:,}, since one has diverged"
        raise on_every_rank(DivergedError(message)) from None
