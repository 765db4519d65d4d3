"""The labels that a program hands to a Learner, and its predictions in the same spelling."""

import json
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.data.columns.labels import LabelReader, without_tensor
from dog_mpi.data.columns.spelling import TRUTH_VALUES, cased_like

REMEMBERED_LABELS = 4096


class LabelSpelling:
    """Knows each class by its place: the negative one and then the positive one, or in the order of the scores.

    A class is spelled as its first label was. Until it has had one, its spelling follows from the other labels, or is
    a guess: the class beside 1 may be 0 or -1. Nothing here leaves the rank.
    """

    def __init__(self, reader: LabelReader, is_declared: bool, is_declared_as_text: bool) -> None:
        self._reader, self._is_declared = reader, is_declared
        labels, self._is_binary = reader.labels, reader.labels.kind == "binary"
        self._has_rest = self._is_binary and len(labels.classes) > 2  # One class against all others.
        self._usual = labels.restore(np.array([-1.0, 1.0]) if self._is_binary else np.arange(labels.outputs)).tolist()
        self._may_be_text = is_declared_as_text and not isinstance(self._usual[0], str)
        self._seen: dict[int, Any] = {}
        self.targets: dict[Hashable, float] = {}  # Of labels that were met before.
        self._spell()

    def target(self, label: Any) -> float:
        target = self._reader.target(label)
        if self._reader.labels.kind == "numbers":
            return target
        label = without_tensor(label)  # A program may refill its tensor, so only the number is kept.
        if (place := self._place(target)) not in self._seen and not (self._has_rest and place == 0):
            self._seen[place] = label.item() if isinstance(label, np.generic | np.ndarray) else label
            self._spell()
        return target

    def remembered_target(self, label: Any) -> float:
        """It also puts a class's label in `targets`, where a lookup is quicker than reading it again."""
        target = self.target(label)
        if self._reader.labels.kind != "numbers" and len(self.targets) < REMEMBERED_LABELS:
            with suppress(TypeError):  # An array is no key.
                self.targets[without_tensor(label)] = target
        return target

    def _place(self, target: float) -> int:
        return int(target > 0 if self._is_binary else target)

    def _spell(self) -> None:
        """Sets `names`, and `guessed`, the places of the names that may be wrong."""
        seen, labels, names = self._seen, self._reader.labels, list(self._usual)
        example, is_sure = next(iter(seen.values()), None), False
        if self._is_declared:
            is_sure = bool(seen) or not self._may_be_text
            if isinstance(example, str) and not self._has_rest:
                order = (1 - labels.positive, labels.positive) if self._is_binary else range(labels.outputs)
                names = [labels.classes[place] for place in order]
        elif isinstance(example, bool):
            names, is_sure = [False, True], True
        elif isinstance(example, str) and example.lower() in TRUTH_VALUES:
            names, is_sure = [cased_like(example, "false"), cased_like(example, "true")], True
        elif isinstance(example, str):
            names = ["-1", "1"]
        elif seen:
            names, is_sure = [-1.0, 1.0] if isinstance(example, float) else [-1, 1], 0 in seen
        self.names = [seen.get(place, name) for place, name in enumerate(names)]
        self.guessed = set() if is_sure else set(range(len(names))) - seen.keys()

    def names_for(self, features: Any) -> list[Any]:
        """For a dictionary, the guesses are River's False and True, in the place of -1 and 1."""
        if not self.guessed or self._is_declared or not isinstance(features, dict):
            return self.names
        if not self._seen:
            return [False, True]
        return [type(self.names[0])(0), self.names[1]] if 0 in self.guessed else self.names

    def place_of(self, label: Any) -> int | None:
        """Of the one class that the label stands for, in any spelling."""
        try:
            place = self._place(self._reader.target(label))
        except ValueError:
            return None
        return None if self._has_rest and place == 0 else place

    def save(self) -> dict[str, Any]:
        """A label of another type is spelled anew when it next comes."""
        plain = [label for label in self._seen.values() if isinstance(label, str | int | float)]
        return {"labels": json.dumps(plain)}

    def restore(self, saved: dict[str, Array]) -> None:
        for label in json.loads(saved["labels"].item()):
            if self.place_of(label) is not None:  # A float32's digits may have changed on the way.
                self.target(label)


class Probabilities(dict[Any, float]):
    """By label. A lookup also finds a class by its other spellings, since River's metrics always ask for True."""

    __slots__ = ("spelling",)
    spelling: LabelSpelling

    def __missing__(self, label: Any) -> float:
        if (place := self.spelling.place_of(label)) is None:
            raise KeyError(label)
        return list(self.values())[place]

    def get(self, label: Any, default: Any = None) -> Any:
        try:
            return self[label]
        except KeyError:
            return default
