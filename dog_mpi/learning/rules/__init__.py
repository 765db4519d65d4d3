"""The rules by which a node mixes the rows that it has heard, one to a file."""

from dog_mpi.comm.routes.mixing_rule import MixingRule
from dog_mpi.learning.rules.nearest import Nearest
from dog_mpi.learning.rules.own import NodeByNode
from dog_mpi.learning.rules.trimmed_mean import TrimmedMean
from dog_mpi.learning.rules.trust import Trust
from dog_mpi.support.plugins import check_name, is_plugin

RULES: dict[str, type[MixingRule]] = {
    "mean": MixingRule,
    "trimmed-mean": TrimmedMean,
    "nearest": Nearest,
    "trust": Trust,
}


def rule_class(name: str) -> type[MixingRule]:
    check_name(name, RULES, "gossip.rule")
    return NodeByNode if is_plugin(name) else RULES[name]
