"""Longer lists of classes and categories than an earlier run had."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from dog_mpi.arrays import Array
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.data.columns.schema import Column, Schema
from dog_mpi.data.columns.spelling import canonical_among


class Growth(Struct, frozen=True):
    """Where the earlier features and classes stand among the present ones."""

    inserted: list[int] = []  # For each new feature, the earlier one before which it stands.
    was_zero: list[bool] = []  # Whether it would have been 0 so far. A flag's level 0 had no feature, but did occur.
    classes: list[int] = []  # For each class, its earlier place or -1. Empty if the outputs stay as they are.
    positive: int | None = None  # The earlier positive class, if one score stood for two classes.

    @property
    def changes_models(self) -> bool:
        return bool(self.inserted or self.classes)

    def widened(self, values: Array, filler: float = 0) -> Array:
        """Given a value for each earlier feature, along the last axis."""
        return np.insert(values, self.inserted, filler, axis=-1) if self.inserted else values

    def scaling(self, earlier: Scaling) -> Scaling:
        """A new level is 0 or 1 as it stands, so that the earlier kinds of rows keep their scores."""
        fillers = {"centre": 0, "scale": 1, "fill": 0, "varied": True}
        return Scaling(
            earlier.intercept, **{name: self.widened(part, fillers[name]) for name, part in earlier.arrays.items()}
        )


def places_among(earlier: list[str], given: list[str]) -> list[int] | None:
    """Each given word's earlier place, or -1. None unless they are all the earlier words and more."""
    key = canonical_among(given)
    known = {key(word): place for place, word in enumerate(earlier)}
    places = [known.get(key(word), -1) for word in given]
    return places if -1 in places and set(places) >= set(range(len(earlier))) else None


def with_more_levels(column: Column, given: list[str]) -> Column | None:
    """The new levels come last. None unless they only add features, as they do not where a 1 makes a flag of a 0."""
    if (places := places_among(column.levels or [], given)) is None:
        return None
    new = [word for word, place in zip(given, places, strict=True) if place < 0]
    longer = replace(column, levels=[*(column.levels or []), *new], unknown="refuse")
    return longer if set(column.hot_levels) <= set(longer.hot_levels) else None


def new_features(earlier: Schema, now: Schema) -> Growth:
    inserted, was_zero, place = list[int](), list[bool](), len(earlier.numbers)
    for before, column in zip(earlier.categories, now.categories, strict=True):
        known = set(before.hot_levels)
        for level in column.hot_levels:
            if level in known:
                place += 1
            else:
                inserted.append(place)
                was_zero.append(level >= len(before.levels or []))
    return Growth(inserted, was_zero)
