"""What simulated liars do. docs/robustness.md explains it."""

import math

from dog_mpi.arrays import Array
from dog_mpi.config.options import checked_options
from dog_mpi.config.schema import LiarKeys
from dog_mpi.errors import InputError
from dog_mpi.learning.context import NodeContext
from dog_mpi.learning.stateless import Stateless
from dog_mpi.support.plugins import check_name, is_plugin, load_plugin


class Attack(Stateless):
    """A liar learns as the other nodes do, and mixes with its true row. The parameters of `__init__` are options."""

    learns_wrong_labels = False  # Whether it learns the other class, the next class or the negated number.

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


def attack_class(name: str) -> type[Attack]:
    check_name(name, ATTACKS, "liars.attack")
    kind = load_plugin(name, "liars.attack") if is_plugin(name) else ATTACKS[name]
    if not (isinstance(kind, type) and issubclass(kind, Attack) and (changes_rows(kind) or kind.learns_wrong_labels)):
        raise InputError(f"liars.attack: {name} must be a subclass of dog_mpi.Attack that defines send")
    return kind


def changes_rows(kind: type[Attack]) -> bool:
    return kind.send is not Attack.send


def make_attacks(kind: type[Attack], keys: LiarKeys, contexts: list[NodeContext]) -> list[Attack]:
    """One for each context."""
    options = checked_options(kind, keys.attack, "liars", keys.options if is_plugin(keys.attack) else {})
    attacks = [kind.__new__(kind) for _ in contexts]
    for attack, context in zip(attacks, contexts, strict=True):
        attack.scale, attack.context = keys.scale, context
        kind.__init__(attack, **options)
    return [attack.sealed() for attack in attacks]
