"""The rules by which a node mixes the rows that it has heard, one to a file."""

from dog_mpi.comm.routes.mixing_rule import ChannelFacts, MixingRule
from dog_mpi.config.plugins import PluginKind, subclass
from dog_mpi.learning.rules.nearest import Nearest
from dog_mpi.learning.rules.own import NodeByNode, Rule
from dog_mpi.learning.rules.trimmed_mean import TrimmedMean
from dog_mpi.learning.rules.trust import Trust

RULES: dict[str, type[MixingRule]] = {
    "mean": MixingRule,
    "trimmed-mean": TrimmedMean,
    "nearest": Nearest,
    "trust": Trust,
}
RULE = PluginKind("gossip.rule", subclass(Rule, "mix"), RULES)


def rule_class(name: str) -> type[MixingRule]:
    RULE.check_name(name)
    return RULES.get(name, NodeByNode)


def make_rule(channel: ChannelFacts) -> MixingRule:
    keys = channel.keys
    if keys.rule in RULES:
        return RULES[keys.rule](channel)
    kind = RULE.find(keys.rule)
    return NodeByNode(channel, kind, RULE.options(kind, keys.rule, keys.options))
