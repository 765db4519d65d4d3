"""The keys of `decentralize`, and why it takes no others."""

from typing import Any

from dog_mpi.api.in_memory import settings_with_objects
from dog_mpi.config import ResolvedConfig
from dog_mpi.config.load import config_of
from dog_mpi.config.resolve import resolve
from dog_mpi.errors import InputError
from dog_mpi.learning.algorithms import algorithm_class
from dog_mpi.learning.attacks import ATTACK
from dog_mpi.learning.rules import rule_class

STALL_SECONDS = 1800.0  # A script may do long work on one rank, such as scoring a large test set.
FIXED = {"data.source": "own-loop", "loss.l2": 0.0}
TAKEN = {
    *("topology", "algorithm", "gossip", "faults", "liars", "network", "domain"),
    *("seed", "model.mix_statistics", "output.trace", "output.block_rounds", "checkpoint.stall_seconds"),
}
UNSEEN = "in your own loop dog_mpi sees no sample and scores no model"
REASONS = {
    "nodes": "each rank is one node",
    "nodes_per_rank": "each rank is one node",
    "step": "your optimizer and its scheduler take the steps",
    "privacy": f"its guarantee needs each sample's own gradient, but {UNSEEN}",
    "regret": f"a comparator must be scored on the samples, but {UNSEEN}",
    "output": f"{UNSEEN}; node.record takes what you measure",
    "checkpoint": "your script saves its own checkpoints, with node.state_dict",
    "start_from": "load the module's parameters before the call, or go on by node.load_state_dict",
}


def configure(keys: dict[str, Any], ranks: int, has_out: bool) -> ResolvedConfig:
    given = settings_with_objects(keys, ranks)
    for name in given:
        if not {name, section := name.partition(".")[0]} & TAKEN:
            reason = REASONS.get(section, "your own loop has the data, the model and the loss")
            raise InputError(f"decentralize does not take {name}: {reason}")
    config = resolve(config_of({"checkpoint.stall_seconds": STALL_SECONDS} | given | FIXED), lambda _: ranks)
    if why := algorithm_class(name := config.algorithm.name).needs_convex_model:
        raise InputError(f"algorithm.name={name} needs a convex model that dog_mpi scores itself: {why}")
    if rule_class(config.gossip.rule).keeps_records:
        raise InputError(f"gossip.rule={config.gossip.rule} scores the neighbours' models, but {UNSEEN}")
    if config.liars.nodes and ATTACK.find(config.liars.attack).learns_wrong_labels:
        raise InputError(f"liars.attack={config.liars.attack} changes labels, but {UNSEEN}")
    if config.output.trace and not has_out:
        raise InputError("output.trace writes a file, so it needs the folder that `out` names")
    return config
