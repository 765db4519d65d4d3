"""What an algorithm sends and mixes through."""

from collections.abc import Callable
from typing import NoReturn, Protocol

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.kernels.definitions.scoring import FactoredGradient, written_out
from dog_mpi.kernels.definitions.timing import Clock


class Route(Protocol):
    """A way to the neighbours, which charges what it carries."""

    def send(self, values: Array, where: Array | None, number: int, count: int, draw: int) -> Array:
        """Start the channel's exchange of this `number`. `count` and `draw` key the codec's random rounding."""

    def mix(self, out: Array, gradient: Array | FactoredGradient | None, step: float) -> None: ...


class Channel:
    """`send` values, do other work while they travel, then `mix`. Arrays have one row for each hosted node.

    The channel talks in every `every`-th round, and then mixes `steps` times over. Successive exchanges take the
    `routes` in turn. In other rounds, and with no route, W is the identity. `refuse` is told of a broken rule.

    A call that is not one of a send and its mix in the same round goes to `excuse`, which refuses it or makes the
    channel ready for it. With `counts_mixes`, the number of the next mix takes the place of the round's.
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
    ) -> None:
        self._routes, self._clock, self._shape, self._refuse = routes, clock, shape, refuse
        self._every, self._steps, self._number, self._is_partial = every, steps, number, partial
        self.excuse: Callable[[str], None] = refuse
        self.width, self.is_pending, self.counts_mixes = shape[1], False, False
        self.exchanges = self.sends = self.mixes = 0
        # How often counting mixes would have changed whether it talks, and the key of an exchange.
        self.other_talks = self.other_keys = 0
        self.round_sum = 0  # Of the rounds of its exchanges. It differs on ranks that exchange in different rounds.
        self._sent_in = self._uses = 0
        # The last send: its route, if it talked, and the caller's own array.
        self.route: Route | None = None
        self.values = np.empty(0)

    @property
    def talks(self) -> bool:
        """Whether anything travels in this round."""
        if self.is_pending and self._sent_in != self._clock.round and not self.counts_mixes:
            self.excuse("unmixed")
        if not self._routes:
            return False
        talks = self._count % self._every == 0
        self.other_talks += talks != ((self.mixes + 1) % self._every == 0)
        return talks

    @property
    def _count(self) -> int:
        return self.mixes + 1 if self.counts_mixes else self._clock.round

    def adopt(self, values: Array) -> Array:
        """An array to use in the place of `values`, which may be one that `send` need not copy.

        The channel may still send other arrays, with the same results.
        """
        return values

    def send(self, values: Array, where: Array | None = None) -> Array:
        """Start an exchange. Returns the values as the neighbours will know them. Leave both unchanged until `mix`.

        On a partial channel, only the nodes for which `where` is true send; the others keep their last value.
        """
        if self.is_pending:
            self.excuse("resent")
        if not self._clock.is_in_round:
            self.excuse("outside")
        if where is not None and not self._is_partial:
            self._refuse("partial")
        if where is not None and getattr(where, "shape", None) != self._shape[:1]:
            self._refuse("shape", "where", where)
        self._unsent, self.values = self._packed(values, "send"), values
        if self._sent_in != self._clock.round or self.counts_mixes:
            self._sent_in, self._uses = self._clock.round, 0
        self.is_pending, self.route, self.sends = True, None, self.sends + 1
        return self._start(self._unsent, where) if self.talks else self._unsent

    def mix(self, out: Array, gradient: Array | FactoredGradient | None = None, step: float = 0.0) -> None:
        """Set `out` to W @ values - step * gradient. It may be the array that was sent."""
        if not self.is_pending:
            self.excuse("unsent")
        elif self._sent_in != self._clock.round and not self.counts_mixes:
            self.excuse("unmixed")
        result = self._packed(out, "mix")
        gradient = None if gradient is None else self._packed(written_out(gradient), "mix")
        self.is_pending = False
        if self.route is None:
            unsent = self._packed(self.values, "send") if self.counts_mixes else self._unsent
            result[:] = unsent if gradient is None else unsent - step * gradient
        else:
            for _ in range(self._steps - 1):
                self.route.mix(repeated := np.empty(self._shape), None, 0.0)
                self._start(repeated, None)
            self.route.mix(result, gradient, step)
        self.mixes += 1
        out[:] = result

    def _packed(self, array: Array, method: str) -> Array:
        if not isinstance(array, np.ndarray) or array.shape != self._shape:
            self._refuse("shape", method, array)
        return np.ascontiguousarray(array, dtype=float)

    def _start(self, values: Array, where: Array | None) -> Array:
        count, draw = self._count, self._number + ((self._uses & 0xFFFF) << 8)
        number = self.mixes // self._every if self.counts_mixes else self.exchanges
        self.route = self._routes[number % len(self._routes)]
        self.other_keys += count != self.mixes + 1 or self._uses > 0
        self.exchanges, self._uses, self.round_sum = self.exchanges + 1, self._uses + 1, self.round_sum + self._sent_in
        return self.route.send(values, where, number, count, draw)
