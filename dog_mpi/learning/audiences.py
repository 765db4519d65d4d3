"""Whom an algorithm talks to. It names its audience in `talks_to`."""

from typing import NamedTuple


class Audience(NamedTuple):
    uses_graph: bool  # Whether its channels go over the graph that `topology` names.
    takes_mean: bool  # Whether it may call `gossip.mean`.
    uses_edges: bool = False  # Whether it may send each neighbour a row of its own.

    @property
    def shares_one_model(self) -> bool:
        return self.takes_mean and not self.uses_graph

    @property
    def is_nobody(self) -> bool:
        return not (self.uses_graph or self.takes_mean)

    def receives(self, sent: str) -> str:
        """In words, given what the algorithm declares in `sends`."""
        return "nothing" if self.is_nobody else sent


AUDIENCES = {
    "neighbours": Audience(uses_graph=True, takes_mean=False),
    "everyone": Audience(uses_graph=False, takes_mean=True),
    "both": Audience(uses_graph=True, takes_mean=True),
    "nobody": Audience(uses_graph=False, takes_mean=False),
}
