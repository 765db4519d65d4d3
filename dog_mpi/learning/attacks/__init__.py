"""What simulated liars do. docs/robustness.md explains it."""

import math

from dog_mpi.arrays import Array
from dog_mpi.config.plugins import PluginKind, subclass
from dog_mpi.learning.attacks.receivers import Receiver
from dog_mpi.learning.context import NodeContext
from dog_mpi.support.kept_state.node_objects import NodePart


class Attack(NodePart):
    """A liar learns as the other nodes do, and mixes with its true row. The parameters of `__init__` are options."""

    learns_wrong_labels = False  # Whether it learns the other class, the next class or the negated number.

    # Both are there before `__init__` runs.
    scale: float  # liars.scale
    context: NodeContext  # Its one node is the liar in `send`, and the receiver in `send_to`.

    def send(self, row: Array) -> Array:
        """What the liar sends in the place of its row."""
        return row

    def send_to(self, receiver: Receiver) -> Array:
        """What the liars send one honest neighbour: a row, or one for each of them. Its rank works that out."""
        return receiver.liar_rows


def is_aimed(kind: type[Attack]) -> bool:
    return kind.send_to is not Attack.send_to


# One object of each of these serves a whole rank, and takes all its liars' rows, or all its receivers, at once.


class Flip(Attack):
    def send(self, row: Array) -> Array:
        return -self.scale * row


class Noise(Attack):
    def send(self, row: Array) -> Array:
        return row + self.scale * self.context.normal(row.shape[-1])


class Constant(Attack):
    def send(self, row: Array) -> Array:
        row[:] = self.scale
        return row


class WrongLabels(Attack):
    learns_wrong_labels = True


class Pull(Attack):
    """Stays at the distance `scale` from its true row, always on the same side."""

    def send(self, row: Array) -> Array:
        return row + self.scale / math.sqrt(row.shape[-1])


class Alie(Attack):
    """A little is enough (Baruch, Baruch and Goldberg, 2019): a shift that hides within the honest rows' spread."""

    def send_to(self, receiver: Receiver) -> Array:
        return receiver.mean - self.scale * receiver.deviation


class Ipm(Attack):
    """Inner product manipulation (Xie, Koyejo and Gupta, 2019): the honest mean, turned round."""

    def send_to(self, receiver: Receiver) -> Array:
        return -self.scale * receiver.mean


class Dissensus(Attack):
    """He, Karimireddy and Jaggi, 2022. At the scale 1, it just cancels the honest neighbours' pull."""

    def send_to(self, receiver: Receiver) -> Array:
        return receiver.row - self.scale / receiver.liar_weight * receiver.pull


ATTACKS = {
    "flip": Flip,
    "noise": Noise,
    "constant": Constant,
    "labels": WrongLabels,
    "pull": Pull,
    "alie": Alie,
    "ipm": Ipm,
    "dissensus": Dissensus,
}
ATTACK = PluginKind("liars.attack", subclass(Attack, "send", "send_to", "learns_wrong_labels", needs=any), ATTACKS)
