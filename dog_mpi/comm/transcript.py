"""A record of what the channels do, in the order in which they do it, from which a run's time is simulated."""

from collections.abc import Callable
from typing import NamedTuple

from dog_mpi.arrays import Array
from dog_mpi.kernels import Clock
from dog_mpi.kernels.definitions.channel import Route
from dog_mpi.kernels.definitions.stepping import Gradient

ExchangeKey = tuple[int, ...]  # Tells an exchange from the others in flight. Its channel's number comes first.


class Send(NamedTuple):
    key: ExchangeKey
    number: int  # Of the exchange on its channel, which decides the graph.
    row_bytes: int
    senders: Array | None = None  # On a partial channel: for each hosted node, whether it sends.


class Mix(NamedTuple):
    key: ExchangeKey


class MeanOverNodes(NamedTuple):
    row_bytes: int


Action = Send | Mix | MeanOverNodes


class Event(NamedTuple):
    round: int
    is_after_scoring: bool
    action: Action


class Transcript:
    def __init__(self, clock: Clock, has_scored: Callable[[], bool]) -> None:
        self._clock, self._has_scored = clock, has_scored
        self._events: list[Event] = []

    def add(self, action: Action) -> None:
        self._events.append(Event(self._clock.round, self._has_scored(), action))

    def take(self) -> list[Event]:
        """All that was added since the last call."""
        events, self._events = self._events, []
        return events


class TranscribedRoute:
    """For a route on which a mix always takes the channel's latest send."""

    def __init__(self, route: Route, transcript: Transcript, channel: int, row_bytes: int) -> None:
        self._route, self._transcript, self._key, self._row_bytes = route, transcript, (channel,), row_bytes

    def send(self, values: Array, where: Array | None, number: int, round: int, draw: int) -> Array:
        self._transcript.add(Send(self._key, number, self._row_bytes))
        return self._route.send(values, where, number, round, draw)

    def mix(self, out: Array, gradient: Gradient | None, step: float) -> None:
        self._transcript.add(Mix(self._key))
        self._route.mix(out, gradient, step)
