"""What simulated liars do. docs/robustness.md explains it."""

import math

from dog_mpi.arrays import Array
from dog_mpi.config.plugins import PluginKind, instance, subclass
from dog_mpi.config.schema import LiarKeys
from dog_mpi.learning.context import NodeContext
from dog_mpi.learning.stateless import Stateless
from dog_mpi.support.plugins import is_plugin


class Attack(Stateless):
    """A liar learns as the other nodes do, and mixes with its true row. The parameters of `__init__` are options."""

    learns_wrong_labels = False  # Whether it learns the other class, the next class or the negated number.
    # Of a built-in one: the arrays that carry over between rounds, with a row for each liar.
    state: tuple[str, ...] = ()

    # Both are there before `__init__` runs.
    scale: float  # liars.scale
    context: NodeContext  # Its one node is the liar.

    def send(self, row: Array) -> Array:
        """What the liar sends in the place of its row."""
        return row


# One object of each of these serves all liars of a rank, and takes all their rows at once.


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


ATTACKS = {"flip": Flip, "noise": Noise, "constant": Constant, "labels": WrongLabels, "pull": Pull}
ATTACK = PluginKind("liars.attack", subclass(Attack, "send", "learns_wrong_labels", needs=any), ATTACKS)


def make_attacks(kind: type[Attack], keys: LiarKeys, contexts: list[NodeContext]) -> list[Attack]:
    """One for each context."""
    is_users = is_plugin(keys.attack)
    options = ATTACK.options(kind, keys.attack, keys.options if is_users else {})
    attacks = [instance(kind, {"scale": keys.scale, "context": context}, **options) for context in contexts]
    return [attack.sealed() if is_users else attack for attack in attacks]
