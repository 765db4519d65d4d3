"""What the sections of the schema are made of."""

from collections.abc import Iterable
from enum import Flag, auto
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1, le=10**15)]
Whole = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Trait(Flag):
    """What depends on a key. A key has its section's traits, unless it lists its own."""

    NONE = 0
    SETTING = auto()  # It decides the samples, or how they are scored.
    METHOD = auto()  # It decides how the nodes learn.
    MEASURE = auto()  # It decides what is measured and kept.
    SHARDS = auto()  # It decides what the shards of a file hold.
    FREE = auto()  # A resumed run may change it.
    LEARNER = auto()  # `dog_mpi.Learner` takes it.
    RESULT = SETTING | METHOD | MEASURE


class OnlyWith:
    """Marks a key that has an effect only while the key `switch` has one of the `values`, or any `but` one."""

    def __init__(self, switch: str, *values: str, but: str | None = None) -> None:
        self.switch, self._values, self._but = switch, values, but

    def allows(self, value: object) -> bool:
        return value in self._values if self._values else value != self._but


class Section(Struct, kw_only=True, forbid_unknown_fields=True):
    """Each field is a key: `Annotated[type, meaning]`, perhaps followed by a Trait and an OnlyWith.

    `--help` prints a section's docstring, which is one line, and each key's meaning.
    """

    traits: ClassVar[Trait] = Trait.NONE


def name_or_code(names: Iterable[str], spelling: str) -> Meta:
    """For a text that is one of the names, or names the user's own code, as `spelling` shows."""
    return Meta(extra={"names": (names := tuple(names)), "wording": f"one of {', '.join(names)} or {spelling}"})


def as_list(value: Any) -> list[Any]:
    """The values of a key that takes none, one or several."""
    return [] if value is None else value if isinstance(value, list) else [value]
