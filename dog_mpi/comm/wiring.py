"""The keys that shape a run's channels. Forecasts ask too, and they load no MPI."""

from typing import NamedTuple, Self

from dog_mpi.config import ResolvedConfig
from dog_mpi.config.schema import FaultKeys, GossipKeys
from dog_mpi.errors import InputError


class Wiring(NamedTuple):
    gossip: GossipKeys
    faults: FaultKeys
    seed: int
    nodes: int
    rounds: int | None
    endless_graph: str | None  # Its name, if each exchange has links of its own.
    has_liars: bool
    splits_means: bool = False

    @classmethod
    def of(cls, config: ResolvedConfig) -> Self:
        endless, has_liars = config.topology.name if config.topology.is_endless else None, bool(config.liars.nodes)
        return cls(config.gossip, config.faults, config.seed, config.nodes, config.rounds, endless, has_liars)

    @property
    def is_point_to_point(self) -> bool | None:
        """None leaves it to each exchange. A collective wastes packets on the neighbours for which there is no row."""
        if self.gossip.transport:
            return self.gossip.transport == "point-to-point"
        return True if self.endless_graph else None

    def is_queued(self, is_partial: bool) -> bool:
        """Whether a channel needs the queued route, since the direct one cannot serve it."""
        keeps_rows_apart = is_partial or self.has_liars or self.gossip.rule != "mean"
        return bool(keeps_rows_apart or self.endless_graph or self.gossip.delay or self.faults.any)

    def check_partial_channel(self, owner: str) -> None:
        if self.endless_graph or self.faults.any or self.gossip.steps > 1:
            keys = f"topology.name={self.endless_graph}" if self.endless_graph else "faults or gossip.steps"
            raise InputError(
                f"{owner} has a partial channel, which is not sound with {keys}: its neighbours "
                "keep a copy of what a node last sent, so they must get every send, and get it once"
            )
