"""What an algorithm sends and mixes through."""

from collections.abc import Callable
from typing import NoReturn, Protocol

import numpy as np

from dog_mpi.arrays import FLOAT32, FLOAT64, Array, RowType
from dog_mpi.kernels.definitions.scoring import written_out
from dog_mpi.kernels.definitions.stepping import Gradient, TakenStep, step_from
from dog_mpi.kernels.definitions.timing import Clock


class Route(Protocol):
    """A way to the neighbours, which charges what it carries."""

    def send(self, values: Array, where: Array | None, number: int, round: int, draw: int) -> Array:
        """Start the channel's exchange of this `number`. `round` and `draw` key the codec's random rounding."""

    def mix(self, out: Array, gradient: Gradient | None, step: float) -> None: ...


class Channel:
    """`send` values, do other work while they travel, then `mix`. Arrays have one row for each hosted node.

    The channel talks in every `every`-th round, and then mixes `steps` times over. Successive exchanges take the
    `routes` in turn. In other rounds, and with no route, W is the identity.

    Its routes hold rows of the `row_type`. If that is float32, a float64 array still keeps its own precision, as it
    does under a codec.

    Every send has one mix in the same round. `refuse` is told of a call that breaks this rule, or another.
    """

    def __init__(
        self,
        routes: list[Route],
        clock: Clock,
        shape: tuple[int, int],
        refuse: Callable[..., NoReturn],
        *,
        every: int = 1,
        steps: int = 1,
        number: int = 0,
        partial: bool = False,
        row_type: RowType = FLOAT64,
    ) -> None:
        self._routes, self._clock, self._shape, self._refuse = routes, clock, shape, refuse
        self._every, self._steps, self._number, self._is_partial = every, steps, number, partial
        self._row_type = row_type
        self.width, self.is_pending, self.exchanges = shape[1], False, 0
        self.round_sum = 0  # Of the rounds of its exchanges. It differs on ranks that exchange in different rounds.
        self.sent_in = 0  # The round of the last send,
        self._uses = 0  # and the exchanges in that round.
        self._route: Route | None = None  # That of the last send, if it travelled.

    @property
    def talks(self) -> bool:
        """Whether anything travels in this round."""
        return bool(self._routes) and self._clock.round % self._every == 0

    def adopt(self, values: Array) -> Array:
        """An array to use in the place of `values`, which may be one that `send` need not copy.

        The channel may still send other arrays, with the same results. A view stays, since others may read or write
        its memory, as an optimizer does.
        """
        return values

    def send(self, values: Array, where: Array | None = None) -> Array:
        """Start an exchange. Returns the values as the neighbours will know them. Leave both unchanged until `mix`.

        On a partial channel, only the nodes for which `where` is true send; the others keep their last value.
        """
        if self.is_pending:
            self._refuse("resent")
        if not self._clock.is_in_round:
            self._refuse("outside")
        if where is not None and not self._is_partial:
            self._refuse("partial")
        if where is not None and getattr(where, "shape", None) != self._shape[:1]:
            self._refuse("shape", "where", where)
        self._unsent = self._packed(values, "send")
        if self.sent_in != self._clock.round:
            self.sent_in, self._uses = self._clock.round, 0
        self.is_pending, self._route = True, None
        return self._start(self._unsent, where) if self.talks else self._unsent

    def mix(self, out: Array, gradient: Gradient | None = None, step: float = 0.0) -> None:
        """Set `out` to W @ values - step * gradient. It may be the array that was sent.

        If the step is TAKEN, `out` was sent and has been stepped since, so it gains W q - q, for q as it travelled.
        """
        if not self.is_pending:
            self._refuse("unsent")
        if self.sent_in != self._clock.round:
            self._refuse("unmixed")
        result = self._packed(out, "mix")
        if out.dtype.kind != "f":
            self._refuse("whole")
        if isinstance(gradient, TakenStep):
            if self._steps > 1:
                self._refuse("taken")
        elif gradient is not None:
            gradient = self._packed(written_out(gradient), "mix")
        self.is_pending = False
        if self._route is None:
            step_from(result, self._unsent, gradient, step)
        else:
            for _ in range(self._steps - 1):
                self._route.mix(repeated := np.empty_like(result), None, 0.0)
                self._start(repeated, None)
            self._route.mix(result, gradient, step)
        out[:] = result

    def _packed(self, array: Array, method: str) -> Array:
        if not isinstance(array, np.ndarray) or array.shape != self._shape:
            self._refuse("shape", method, array)
        return np.ascontiguousarray(array, dtype=self._row_type if array.dtype == FLOAT32 else FLOAT64)

    def _start(self, values: Array, where: Array | None) -> Array:
        number, draw = self.exchanges, self._number + ((self._uses & 0xFFFF) << 8)
        self._route = self._routes[number % len(self._routes)]
        self.exchanges, self._uses, self.round_sum = number + 1, self._uses + 1, self.round_sum + self.sent_in
        return self._route.send(values, where, number, self.sent_in, draw)
