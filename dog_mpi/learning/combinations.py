"""Which algorithm is sound with which graph, codec and schedule."""

from dog_mpi.config import Config
from dog_mpi.errors import InputError

REASONS = {
    "changing graph": "its copies of the neighbours' models hold only while the neighbours stay the same",
    "directed graph": "one-way links bias a plain average; use algorithm.name=push-sum",
    "harsh codec": "it sends whole vectors, which such a codec would ruin; use algorithm.name=choco",
    "skipped rounds": "its nodes share one model, so they must talk in every round",
}

# What each algorithm allows beyond a static undirected graph in every round, with the codec none, float32 or float16.
# `local` and `cog` use no graph. An algorithm of the user's own is trusted with everything.
SOUND = {
    "dog": {"changing graph", "skipped rounds"},
    "dog-atc": {"changing graph", "skipped rounds"},
    "push-sum": {"changing graph", "directed graph", "skipped rounds"},
    "choco": {"harsh codec", "skipped rounds"},
    "local": {"skipped rounds"},
    "cog": set(),
}


def check_combination(config: Config, graph_kind: str) -> None:
    name, gossip = config.algorithm.name, config.gossip
    asked = {
        "changing graph": graph_kind == "changing" and "a changing graph",
        "directed graph": graph_kind == "directed" and "a directed graph",
        "harsh codec": gossip.codec in ("top-k", "quantize") and f"gossip.codec={gossip.codec}",
        "skipped rounds": gossip.every > 1 and f"gossip.every={gossip.every}",
    }
    for feature, setting in asked.items():
        if setting and feature not in SOUND.get(name, REASONS):
            reason = "it sends nothing" if name == "local" else REASONS[feature]
            raise InputError(f"algorithm.name={name} is not sound with {setting}: {reason}")
