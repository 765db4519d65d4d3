from typing import TYPE_CHECKING

from dog_mpi.arrays import Array

if TYPE_CHECKING:
    from dog_mpi.comm.gossip import Gossip


class Algorithm:
    """Each round, the loop calls `share`, scores `models` on the round's samples, then calls `learn`.

    Every array has one row for each hosted node, and is updated in place. List the attributes that carry over between
    rounds in `state`, and checkpoints cover them.
    """

    state: tuple[str, ...] = ("models",)
    talks_to = "neighbours"  # Or "everyone", through `gossip.mean`, or "nobody".
    extra_columns = 0  # Sent beside the model's own.

    def __init__(self, models: Array, gossip: "Gossip") -> None:
        self.models, self.gossip = models, gossip

    def share(self) -> None:
        """Start sending whatever does not depend on this round's samples, so that it travels while they are scored."""

    def learn(self, gradient: Array, step: float) -> None:
        """Update `models`, given the gradient at them."""
        raise NotImplementedError
