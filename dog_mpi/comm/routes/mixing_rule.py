"""How a channel's nodes mix the rows that they have heard."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dog_mpi.arrays import FLOAT64, Array, RowType
from dog_mpi.config.schema import GossipKeys, PrivacyKeys, Topology
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import Clock, add_differences
from dog_mpi.kernels.definitions.rules import Heard
from dog_mpi.support.memory import Budget
from dog_mpi.support.state import DeclaredState


class ChannelFacts(NamedTuple):
    """What a rule may know of its channel, and ask of the round loop."""

    keys: GossipKeys
    algorithm: str  # Its name, for messages.
    graphs: list[Links]
    width: int
    clock: Clock
    budget: Budget
    start: Array  # The model that all nodes began with, in this run or in the first that it goes on from.
    first_models: Array | None  # The hosted nodes' own, if they come from an earlier run.
    losses_at: Callable[[Array, Array], Array]  # As the scorer's, for the round in play.
    context_of: Callable[[Array], Any]  # From some hosted nodes to the `self.context` of a user's rule.
    nodes: Array  # The hosted ones.
    row_type: RowType = FLOAT64


class MixingRule:
    """Each channel has its own. This base class is the plain mean; the other rules are in learning/rules."""

    keeps_records = False  # Of each neighbour, whom it judges by the node's samples.
    needs_senders = False  # Its links then have their `ends`.
    state: tuple[str, ...] = ()  # As an algorithm's. It may also name a PerEdge.

    @classmethod
    def objection(cls, algorithm: str, sends: str, topology: Topology, privacy: PrivacyKeys) -> str | None:
        """Why it cannot serve a run, if it cannot. `sends` is what the algorithm of that name declares."""
        return None

    @classmethod
    def notes(cls, keys: GossipKeys, graph: dict[str, Any]) -> list[str]:
        """For a run's summary, given its facts on the graph."""
        return []

    @classmethod
    def require_memory(cls, budget: Budget, edges: list[int], hosted: int, row_bytes: int) -> None:
        """Add what it keeps on a rank that has so many edges in each graph."""

    def __init__(self, channel: ChannelFacts) -> None:
        self.channel = channel

    def save(self) -> dict[str, Array]:
        return self._declared_state().arrays()

    def restore(self, saved: dict[str, Array]) -> None:
        self._declared_state().restore(saved)

    def _declared_state(self) -> DeclaredState:
        return DeclaredState(self, len(self.channel.nodes))

    def add_pull(self, out: Array, heard: Heard, graph: int, links: Links, factor: float) -> None:
        """A node's pull is the way from its own row to the rule's result. Add `factor` times that to its row of `out`.

        `graph` is the place of the exchange's graph in the sequence, and `links` are the exchange's own.
        """
        add_differences(out, heard, factor)
