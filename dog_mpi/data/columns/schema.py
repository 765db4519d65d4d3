"""Which columns of a table become features, and how."""

from typing import Literal

from msgspec import Struct

from dog_mpi.data.columns.spelling import canonical, natural_order
from dog_mpi.data.columns.timeline import Timeline

MAX_LEVELS = 1000  # Of a category whose values were not declared.

Unscaled = Literal["blank", "constant"]


class Column(Struct):
    name: str
    levels: list[str] | None = None  # A number has none; a word is stored as its place in this list.
    unknown: str = "refuse"  # Or "add" or "ignore": what a word that is not among the levels does.
    most_levels: int = MAX_LEVELS
    style: str | None = None  # How a label spells the number 1, if not so: TRUE, true, True, or with zeros as 001.

    @property
    def hot_levels(self) -> list[int]:
        """The levels that get a feature. A 0/1 column is one feature, not two."""
        keys = [canonical(level) for level in self.levels or []]
        return [keys.index("1")] if sorted(keys) == ["0", "1"] else list(range(len(keys)))

    def sort_levels(self) -> list[int]:
        """Put levels that were found in the rows in order. Returns each old code's new one."""
        found = self.levels or []
        if self.unknown == "add":
            self.levels = sorted(found, key=natural_order)
        place = {level: code for code, level in enumerate(self.levels or [])}
        return [place[level] for level in found]


class Schema(Struct):
    numbers: list[str]
    categories: list[Column]
    label: Column
    left_out: dict[str, str] = {}  # With the reason.
    indices: tuple[int, int] | None = None  # LIBSVM has no names: the first index in use, and the one after the last.
    missing_values: list[str] = []  # The user's own words for them.
    groups: list[str] | None = None  # The values of data.split_column, in the order in which they go to nodes.
    clock: Timeline | None = None  # Of a run with data.tick.
    by_header: bool = False  # Under privacy: whether no row may have a say in how a file is read.
    # The numeric columns that have not varied yet, which a later run may still scale. None if that was not recorded.
    unscaled: dict[str, Unscaled] | None = None

    @property
    def width(self) -> int:
        if self.indices:
            return self.indices[1] - self.indices[0]
        return len(self.numbers) + sum(len(column.hot_levels) for column in self.categories)

    def feature_name(self, feature: int) -> str:
        return str(self.indices[0] + feature) if self.indices else self.feature_names()[feature]

    def feature_names(self) -> list[str]:
        """Numbers first, then each category's one-hot features."""
        if self.indices:
            return [str(index) for index in range(*self.indices)]
        return self.numbers + [
            f"{column.name}={(column.levels or [])[level]}" for column in self.categories for level in column.hot_levels
        ]
