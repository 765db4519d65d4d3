"""What each compiled kernel computes, in NumPy: the tests' oracle, and the fallback without a compiler."""

from collections.abc import Callable, Iterator
from time import perf_counter

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.kernels.threefry import uniforms


class LogisticScorer:
    """Scores every hosted node's model on one sample, and leaves the gradient of that loss."""

    def __init__(self, models: Array, gradient: Array, l2: float) -> None:
        self._models, self._gradient, self._l2 = models, gradient, l2

    def load(self, features: Array, labels: Array, counts: Array, losses: Array, qualities: Array) -> None:
        """Take (nodes, rounds, ...) samples, each node's first `counts` real, and (rounds, nodes) arrays to fill."""
        self._samples = features, labels, counts
        self._losses, self._qualities = losses, qualities

    def score(self, index: int) -> None:
        features, labels, counts = self._samples
        x, a, y, real = self._models, features[:, index], labels[:, index], index < counts
        scores = (a * x).sum(axis=1)
        losses = np.logaddexp(0, -y * scores) + self._l2 / 2 * (x * x).sum(axis=1)
        slopes = -y * np.exp(-np.logaddexp(0, y * scores))
        self._losses[index] = np.where(real, losses, 0)
        self._qualities[index] = real & ((scores > 0) == (y > 0))
        self._gradient[:] = np.where(real[:, None], slopes[:, None] * a + self._l2 * x, 0)

    def score_for_mixer(self, index: int) -> None:
        """Like `score`, but only a Mixer, handed this scorer as the gradient, gets that: one pass fewer."""
        self.score(index)


class Stopwatch:
    """Times some rounds. Compiled, because Python would add as much again to a short one."""

    def __init__(self) -> None:
        self.index = 0  # Of the round in play, among the steps.
        self.is_waiting = False
        self._untimed, self._waited = 0, 0.0

    def laps(self, steps: list[float], record: Callable[[float, float], int]) -> Iterator[float]:
        """Yields the steps. `record` gets a round's seconds and those spent waiting, and says how many to pass over."""
        for index, step in enumerate(steps):
            self.index, self._waited, began = index, 0.0, perf_counter()
            yield step
            self._untimed = self._untimed - 1 if self._untimed else record(perf_counter() - began, self._waited)
        self.index = 0

    def wait_for(self, call: Callable[[], object]) -> None:
        self.is_waiting, began = True, perf_counter()
        call()
        self.is_waiting, self._waited = False, self._waited + perf_counter() - began


class Mixer:
    """Weighted sums over a table whose first rows are the hosted nodes' and whose other rows were received.

    `starts`, `slots` and `weights` are a CSR matrix over the table, each row's entries in global node order.
    """

    def __init__(self, table: Array, starts: Array, slots: Array, weights: Array, outbox: Array, sent: Array) -> None:
        from scipy.sparse import csr_array

        self._table, self._outbox, self._sent = table, outbox, sent
        self._matrix = csr_array((weights, slots, starts), shape=(len(starts) - 1, len(table)))
        self._start = self._wait = lambda: None

    def connect(self, stopwatch: Stopwatch, start: Callable[[], object], wait: Callable[[], object]) -> None:
        """From now on, `send` ends with `start`, and `mix` begins with `wait`."""
        self._start, self._wait = (lambda: stopwatch.wait_for(start)), (lambda: stopwatch.wait_for(wait))

    def send(self, values: Array) -> Array:
        """Put the hosted nodes' rows in the table, and those of them listed in `sent` in the outbox."""
        self._table[: len(values)] = values
        self._outbox[:] = values[self._sent]
        self._start()
        return values

    def mix(self, out: Array, gradient: Array | LogisticScorer | None = None, step: float = 0.0) -> None:
        self._wait()
        if isinstance(gradient, LogisticScorer):
            gradient = gradient._gradient
        mixed = self._matrix @ self._table
        out[:] = mixed if gradient is None else mixed - step * gradient


def draw_uniform(out: Array, nodes: Array, time: int, seed: int, purpose: int) -> None:
    """Fill each node's row, a multiple of 4 long, with numbers uniform on (0, 1)."""
    draws = uniforms(seed, purpose, nodes[:, None], time, np.arange(out.shape[1] // 4))
    out[:] = np.moveaxis(draws, 0, 2).reshape(out.shape)


def draw_synthetic(
    features: Array,
    labels: Array,
    nodes: Array,
    centres: Array,
    drifts: Array,
    first: int,
    seed: int,
    purpose: int,
    beta: float,
    deviation: float,
) -> None:
    """Fill (nodes, samples, ...) arrays with the paper's stream, from each node's sample number `first` on."""
    _, count, width = features.shape
    ids, times = nodes[:, None, None], np.arange(first, first + count)[None, :, None]
    y = np.where(uniforms(seed, purpose, ids, times, 0)[0] < 0.5, -1.0, 1.0)
    # One counter gives two features: a Box-Muller pair, and two uniform numbers.
    size, turn, *flat = uniforms(seed, purpose, ids, times, np.arange(1, (width + 1) // 2 + 1))
    radius, angle = np.sqrt(-2 * np.log(size)), 2 * np.pi * (turn - 0.5)
    for parity, normal in enumerate((radius * np.cos(angle), radius * np.sin(angle))):
        adversarial = centres[:, None, None] + (flat[parity] - 0.5)
        stochastic = y + drifts[None, :, None] + deviation * normal
        column = features[:, :, parity::2]
        column[:] = (beta * adversarial + (1 - beta) * stochastic)[:, :, : column.shape[2]]
    labels[:] = y[:, :, 0]


def add_digits(totals: Array, terms: Array, units: Array, limit: float) -> bool:
    """Add each row of `terms` to `totals` (digits, values) as signed whole multiples of the descending `units`.

    Adds nothing, and returns False, unless every term is smaller than `limit`.
    """
    if not (np.abs(terms) < limit).all():
        return False
    rest = terms
    for total, unit in zip(totals, units, strict=True):
        digits = np.rint(rest / unit)
        total += digits.astype(np.int64).sum(axis=0)
        rest = rest - digits * unit
    return True
