"""The settings that not every algorithm is sound with. Each algorithm lists those that it allows in `sound_with`."""

from typing import Literal, NamedTuple, get_args

from dog_mpi.comm.codecs import is_harsh
from dog_mpi.config import Config
from dog_mpi.errors import InputError
from dog_mpi.graphs.balance import Balance
from dog_mpi.learning.audiences import Audience
from dog_mpi.support.plugins import is_plugin

Setting = Literal[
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
    "mixing rule",
]
EVERYTHING: frozenset[Setting] = frozenset(get_args(Setting))
# The departures from one exchange in every round, by one W, of that round's rows. Many updates allow them all.
IRREGULAR_GOSSIP: frozenset[Setting] = frozenset(
    {"changing graph", "skipped rounds", "repeated gossip", "delay", "link failure"}
)
REASONS: dict[Setting, str] = {
    "changing graph": "what it keeps of its neighbours holds only while the neighbours stay the same",
    "directed graph": "only the columns of its W sum to 1, so a node takes no average; use algorithm.name=push-sum, "
    "or give the matrix A / A.sum(axis=1, keepdims=True), where A[i, j] is 1 if i hears j or is j",
    "harsh codec": "it sends whole vectors, which such a codec would ruin; use algorithm.name=choco",
    "skipped rounds": "its update holds only if the nodes talk in every round in which it sends; "
    "diloco and noloco talk less by algorithm.options.period",
    "repeated gossip": "its update holds only for one exchange with W itself",
    "delay": "it sums its corrections, and summing old ones makes it oscillate",
    "link failure": "what it keeps of its neighbours holds only if every message arrives",
    "one-way loss": "it conserves a sum over the nodes, which changes for good if a weight is not given back",
    "domain": "its update has no form with a projection",
    "privacy": "what it sends depends on losses or gradients that have no noise",
    "mixing rule": "its update holds only if mixing keeps the sum of the nodes' rows, which only the mean does",
}


class GraphKind(NamedTuple):
    name: str  # "static", "changing" or "directed"
    balance: Balance = "symmetric"


def settings_asked(config: Config, graph: GraphKind) -> dict[Setting, str]:
    """Each with the keys that ask for it, in words."""
    gossip, faults = config.gossip, config.faults
    failure = next((f"faults.{key}" for key in ("link_failure", "node_downtime") if getattr(faults, key)), "")
    one_way = {
        "a W whose columns do not sum to 1": graph.balance == "row-stochastic",
        "faults.message_loss": faults.message_loss,
        f"{failure} on one-way links": failure and graph.balance != "symmetric",
        "faults.node_downtime and gossip.delay": faults.node_downtime and gossip.delay,
    }
    asked: dict[Setting, str | bool] = {
        "changing graph": graph.name == "changing" and "a changing graph",
        "directed graph": graph.balance == "column-stochastic" and "a directed graph",
        "harsh codec": is_harsh(gossip.codec) and f"gossip.codec={gossip.codec}",
        "skipped rounds": gossip.every > 1 and f"gossip.every={gossip.every}",
        "repeated gossip": gossip.steps > 1 and f"gossip.steps={gossip.steps}",
        "delay": gossip.delay > 0 and f"gossip.delay={gossip.delay}",
        "link failure": failure or (faults.message_loss > 0 and "faults.message_loss"),
        "one-way loss": next((keys for keys, applies in one_way.items() if applies), ""),
        "domain": config.domain.name != "none" and f"domain.name={config.domain.name}",
        "privacy": config.privacy.epsilon is not None and "privacy.epsilon",
        "mixing rule": gossip.rule != "mean" and f"gossip.rule={gossip.rule}",
    }
    return {setting: str(keys) for setting, keys in asked.items() if keys}


def check_soundness(config: Config, graph: GraphKind, audience: Audience, sound_with: frozenset[Setting]) -> None:
    # An update that holds whichever graph comes next, such as one of one-peer-exponential, needs no symmetry.
    if graph.name == "directed" and sound_with.isdisjoint({"changing graph", "directed graph"}):
        raise InputError(
            f"algorithm.name={config.algorithm.name} is not sound with a directed graph: its update holds only for a "
            "symmetric W; use algorithm.name=push-sum, or dog if W is doubly stochastic"
        )
    for setting, keys in settings_asked(config, graph).items():
        if reason := _objection(setting, graph, audience, sound_with):
            if setting == "harsh codec" and is_plugin(config.gossip.codec):
                reason += ", or declare is_harsh = False in a codec that only rounds"
            raise InputError(f"algorithm.name={config.algorithm.name} is not sound with {keys}: {reason}")


def _objection(setting: Setting, graph: GraphKind, audience: Audience, sound_with: frozenset[Setting]) -> str | None:
    """Why an algorithm cannot run with the setting, if it cannot. Some reasons hold whatever it declares."""
    if graph.balance == "column-stochastic" and setting in ("delay", "link failure"):
        return "on a directed graph, the weight that a node divides by could fall to 0"
    if audience.shares_one_model and setting in ("repeated gossip", "delay", "link failure"):
        return "it takes a mean over all nodes, and has no links"
    if audience.takes_mean and setting == "link failure":
        return "it takes a mean over all nodes, which no fault reaches"
    if audience.uses_edges and setting in ("repeated gossip", "delay", "mixing rule"):
        return "it reads each neighbour's row apart, and that setting changes only how a channel mixes them"
    if setting not in sound_with:
        return "it sends nothing" if audience.is_nobody else REASONS[setting]
    if audience.shares_one_model and setting == "mixing rule":
        return "it takes a mean over all nodes, which no rule reaches"
    return None
