"""Short names for lists of liars, and for the rules and attacks that are the user's own code."""

from collections.abc import Sequence
from typing import Any

from dog_mpi.support.files import digest

NAMED_KEYS = ("liars.nodes", "liars.attack", "gossip.rule")


def short_names(key: str, values: Sequence[Any]) -> list[str]:
    """For each value of one of the `NAMED_KEYS`, the first of its names that no other value has."""
    choices = [_names_of_liars(value) if key == "liars.nodes" else _names_of_code(value) for value in values]
    return [
        next(name for name in own if name == own[-1] or all(name not in other for other in choices if other != own))
        for own in choices
    ]


def _names_of_liars(listed: list[int]) -> list[str]:
    match nodes := sorted(set(listed)):
        case []:
            return ["no liars"]
        case [only]:
            return [f"liar {only}"]
        case [first, second]:
            return [f"liars {first} and {second}"]
    return [f"{len(nodes)} liars", f"{len(nodes)} liars (list {digest(nodes)[:6]})"]


def _names_of_code(name: str) -> list[str]:
    return [name.rpartition(":")[2], name.rpartition("/")[2], name]
