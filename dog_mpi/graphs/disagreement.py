"""What a cycle of mixing matrices does to the nodes' disagreement, however little of it is left."""

import numpy as np

from dog_mpi.arrays import Array, Sparse

WIPED_OUT = 1e-12  # An exchange that leaves a smaller share has left only rounding errors.
JITTER = 1e-15  # A few times the rounding error of one exchange.
MOST_DRIFT = 0.01


class Disagreement:
    """The matrices' product without its eigenvalue 1, and scaled to a size near 1.

    A long cycle's second eigenvalue lies far below the rounding error of the first, and may lie below the smallest
    float. So each exchange is followed by removing the mean, and by dividing by what it leaves of a random vector.
    """

    def __init__(self, matrices: list[Sparse], conserved: Array) -> None:
        """All matrices keep the sum over the nodes that `conserved` marks."""
        self._matrices, self._conserved = matrices, conserved.astype(float)
        self._factors = np.ones(len(matrices))
        self.is_wiped_out = False  # Whether the nodes come to agree exactly.
        self.is_rounding = False  # Whether rounding errors outlast the disagreement, and so hide its rate.
        self._probe()

    @property
    def scale(self) -> float:
        """The factor that was divided out, for each exchange."""
        return float(np.exp(np.log(self._factors).mean()))

    def __call__(self, values: Array) -> Array:
        values = self._centred(values)
        for weights, factor in zip(self._matrices, self._factors, strict=True):
            values = self._centred(weights @ values) / factor
        return values

    def _centred(self, values: Array) -> Array:
        return values - np.multiply.outer(self._conserved, self._conserved @ values / self._conserved.sum())

    def _probe(self) -> None:
        """Follows a random vector, and a twin with larger errors, through the cycle.

        It goes round twice, since the graphs that end the disagreement may be the last and the first.
        """
        random = np.random.default_rng(0)
        values = self._centred(random.normal(size=len(self._conserved)))
        values = twin = values / np.linalg.norm(values)
        for turn, weights in 2 * list(enumerate(self._matrices)):
            errors = JITTER * random.normal(size=len(twin)) * (weights @ np.abs(twin))
            values, twin = self._centred(weights @ values), self._centred(weights @ twin + errors)
            if (factor := np.linalg.norm(values)) < WIPED_OUT:
                self.is_wiped_out = True
                return
            values, twin, self._factors[turn] = values / factor, twin / factor, factor
        self.is_rounding = not np.linalg.norm(twin - values) < MOST_DRIFT
