"""The links that a projection assumes: those that were given, or else those that a run measured."""

from typing import Any, NamedTuple

from dog_mpi.experiments.projection.plan import Forecast
from dog_mpi.experiments.projection.usage import Usage
from dog_mpi.simulated_time.fit import BETWEEN, WITHIN, Link, fit_link
from dog_mpi.simulated_time.ranks import Cluster


class AssumedLinks(NamedTuple):
    """The given values hold between hosts. They hold within hosts too, unless those links were measured."""

    measured: dict[str, Any]  # A summary's `communication.links`. It may be empty, if both values are given.
    latency: float | None = None
    bandwidth: float | None = None

    def source(self, kind: str) -> str | None:
        """The kind of measured links that stands for this kind. None if the given values say all."""
        if kind == WITHIN and self.measured.get(WITHIN):
            return WITHIN
        if None not in (self.latency, self.bandwidth):
            return None
        return BETWEEN if self.measured[BETWEEN] else WITHIN

    def link(self, kind: str, message_bytes: float) -> Link:
        fitted = Link(0, 0)
        if source := self.source(kind):
            own = self.measured[source]
            fitted = fit_link(own["measured"], own["busiest_messages"], message_bytes)
        if kind == source == WITHIN:
            return fitted
        latency = fitted.latency_seconds if self.latency is None else self.latency
        return Link(latency, self.bandwidth or fitted.bytes_per_second)

    def cluster(self, plan: Forecast, channel: Usage) -> Cluster:
        """Each kind is fitted at the mean size of the messages that go over it."""
        sizes = (size / max(messages, 1) for messages, size in plan.between_ranks(channel).T.tolist())
        return Cluster(plan.layout.hosts, *map(self.link, (WITHIN, BETWEEN), sizes))

    @property
    def usual_ranks_per_host(self) -> int:
        """As in the run if its hosts' lines are assumed. Otherwise each rank has a line of its own."""
        return self.measured["ranks_per_host"] if self.bandwidth is None and self.measured[BETWEEN] else 1
