"""What the rules that go by gossip.tolerate share."""

from typing import Any

from dog_mpi.comm.routes.mixing_rule import MixingRule
from dog_mpi.config.schema import GossipKeys


class TolerantRule(MixingRule):
    drops_per_liar = 1  # How many heard values it leaves out for each liar that it tolerates.

    @classmethod
    def notes(cls, keys: GossipKeys, graph: dict[str, Any]) -> list[str]:
        degree = graph["degree"]
        if (dropped := cls.drops_per_liar * keys.tolerate) < max(degree["min"], 1):
            return []
        nodes = "no node has more" if degree["max"] <= dropped else "some nodes have no more"
        return [
            f"gossip.rule={keys.rule} with gossip.tolerate={keys.tolerate} drops {dropped} of what a node hears, and "
            f"{nodes} neighbours than that; such a node learns alone, so use a denser graph or gossip.rule=trust"
        ]
