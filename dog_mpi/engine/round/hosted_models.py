"""The models of one rank's nodes, in the two forms that they take between rounds."""

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.reducer import NEVER
from dog_mpi.data.samples import Samples, SparseSamples
from dog_mpi.data.streams.base import Stream
from dog_mpi.kernels import Scorer

CHUNK_VALUES = 1 << 16  # Samples are made ready for this many values' worth of rounds at a time.
SPARSE_CHUNK_SAMPLES = 1 << 13
SPARSE_SAMPLE_VALUES = 512  # About what a sparse sample costs.


class HostedModels:
    """The plain form: each of `rows` is a node's model. The algorithm knows that array as its `models`."""

    are_cheap_to_read = True  # Whether a look at all parameters costs about as much as a round.

    def __init__(self, rows: Array, made_values: int) -> None:
        """`made_values` is how many numbers the scorer makes of each sample, and keeps for a chunk."""
        self.rows, self._made_values = rows, made_values
        self.values_per_sample = rows.shape[1]  # The work that one sample makes.

    def current(self, nodes: slice = slice(None), parameters: slice = slice(None)) -> Array:
        """The models themselves. A part of them takes no more memory than that part."""
        return self.rows[nodes, parameters]

    def are_finite(self, nodes: Array | slice = slice(None)) -> bool:
        return bool(np.isfinite(self.rows)[nodes].all())

    def write_out(self) -> None:
        """Make `rows` the models themselves."""

    def must_be_written_out(self, round: int) -> bool:
        """Whether the round after this one needs `write_out`."""
        return False

    def rounds_alike(self, round: int) -> int:
        """For how many of the rounds after this one `must_be_written_out` says the same."""
        return NEVER

    def longest_chunk(self, stream: Stream) -> int:
        made = len(stream.nodes) * stream.batch * self._made_values
        return min(stream.cheap_rounds(CHUNK_VALUES), max(1, CHUNK_VALUES // made) if made else NEVER)

    def read(self, stream: Stream, first: int, count: int) -> Samples | SparseSamples:
        """These rounds' samples, in the form that suits the models."""
        return stream.read_chunk(first, count)

    def save(self) -> dict[str, Array]:
        return {"algorithm.models": self.rows}

    def restore(self, saved: dict[str, Array]) -> None:
        """Once `rows` has been restored. A job with other kernels may have saved the other form."""
        if "scales" in saved:
            self.rows *= saved["scales"][:, None]


class ScaledModels(HostedModels):
    """The form for sparse samples: a model is its row times a scale, which takes the penalty's decay.

    A round that sends nothing then costs only its samples' non-zeros.
    """

    are_cheap_to_read = False

    def __init__(self, rows: Array, scorer: Scorer, talks_every: int | None) -> None:
        self.rows, self.values_per_sample = rows, SPARSE_SAMPLE_VALUES
        self._scorer, self._every = scorer, talks_every or NEVER
        self.write_out()

    def current(self, nodes: slice = slice(None), parameters: slice = slice(None)) -> Array:
        return self.rows[nodes, parameters] * self._scorer.scales[nodes, None]

    def are_finite(self, nodes: Array | slice = slice(None)) -> bool:
        return bool(np.isfinite(self._scorer.squares[nodes]).all())

    def write_out(self) -> None:
        self._scorer.apply_scales()

    def must_be_written_out(self, round: int) -> bool:
        return (round + 1) % self._every == 0

    def rounds_alike(self, round: int) -> int:
        return max(1, self._every - 1 - round % self._every)

    def longest_chunk(self, stream: Stream) -> int:
        return max(1, SPARSE_CHUNK_SAMPLES // (len(stream.nodes) * stream.batch))

    def read(self, stream: Stream, first: int, count: int) -> SparseSamples:
        return stream.read_sparse(first, count)

    def save(self) -> dict[str, Array]:
        return super().save() | {"scales": self._scorer.scales, "squares": self._scorer.squares}

    def restore(self, saved: dict[str, Array]) -> None:
        if "scales" in saved:
            self._scorer.scales[:], self._scorer.squares[:] = saved["scales"], saved["squares"]
        else:
            self.write_out()
