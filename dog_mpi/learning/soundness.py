"""The settings that not every algorithm is sound with. Each algorithm lists those that it allows in `sound_with`."""

from typing import Literal, NamedTuple, get_args

from dog_mpi.config import Config
from dog_mpi.errors import InputError

Feature = Literal[
    "changing graph",
    "directed graph",
    "harsh codec",
    "skipped rounds",
    "repeated gossip",
    "delay",
    "link failure",
    "one-way loss",
    "domain",
    "privacy",
]
EVERYTHING: frozenset[Feature] = frozenset(get_args(Feature))
REASONS: dict[Feature, str] = {
    "changing graph": "what it keeps of its neighbours holds only while the neighbours stay the same",
    "directed graph": "one-way links bias a plain average; use algorithm.name=push-sum",
    "harsh codec": "it sends whole vectors, which such a codec would ruin; use algorithm.name=choco",
    "skipped rounds": "its update holds only if the nodes talk in every round",
    "repeated gossip": "its update holds only for one exchange with W itself",
    "delay": "it sums its corrections, and summing old ones makes it oscillate",
    "link failure": "what it keeps of its neighbours holds only if every message arrives",
    "one-way loss": "it conserves a sum over the nodes, which a message that is missed one way changes for good",
    "domain": "its update has no form with a projection",
    "privacy": "what it sends depends on losses or gradients that have no noise",
}


class GraphKind(NamedTuple):
    name: str  # "static", "changing" or "directed"
    is_symmetric: bool = True


def features_asked(config: Config, graph: GraphKind) -> dict[Feature, str]:
    """Each with the setting that asks for it."""
    gossip, faults = config.gossip, config.faults
    failure = next((f"faults.{key}" for key in ("link_failure", "node_downtime") if getattr(faults, key)), "")
    one_way = {
        "faults.message_loss": faults.message_loss,
        f"{failure} on one-way links": failure and not graph.is_symmetric,
        "faults.node_downtime and gossip.delay": faults.node_downtime and gossip.delay,
    }
    asked: dict[Feature, str | bool] = {
        "changing graph": graph.name == "changing" and "a changing graph",
        "directed graph": graph.name == "directed" and "a directed graph",
        "harsh codec": gossip.codec in ("top-k", "quantize") and f"gossip.codec={gossip.codec}",
        "skipped rounds": gossip.every > 1 and f"gossip.every={gossip.every}",
        "repeated gossip": gossip.steps > 1 and f"gossip.steps={gossip.steps}",
        "delay": gossip.delay > 0 and f"gossip.delay={gossip.delay}",
        "link failure": failure or (faults.message_loss > 0 and "faults.message_loss"),
        "one-way loss": next((setting for setting, applies in one_way.items() if applies), ""),
        "domain": config.domain.name != "none" and f"domain.name={config.domain.name}",
        "privacy": config.privacy.epsilon is not None and "privacy.epsilon",
    }
    return {feature: str(setting) for feature, setting in asked.items() if setting}


def check_soundness(config: Config, graph: GraphKind, sound_with: frozenset[Feature], talks_to: str) -> None:
    asked = features_asked(config, graph)
    for feature, setting in asked.items():
        reason = None if feature in sound_with else "it sends nothing" if talks_to == "nobody" else REASONS[feature]
        if talks_to == "everyone" and feature in ("repeated gossip", "delay", "link failure"):
            reason = "it takes a mean over all nodes, and has no links"
        if graph.name == "directed" and feature in ("delay", "link failure"):
            reason = "on a directed graph, the weight that a node divides by could fall to 0"
        if reason:
            raise InputError(f"algorithm.name={config.algorithm.name} is not sound with {setting}: {reason}")
