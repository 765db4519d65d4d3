"""From labels as stored to the targets that a loss takes, and back."""

import math
import re
from typing import Any

import numpy as np
from msgspec import Struct

from dog_mpi.arrays import Array
from dog_mpi.config.schema import Data
from dog_mpi.data.columns.schema import Column
from dog_mpi.data.columns.spelling import EXACT_WHOLE_NUMBERS, canonical, canonical_among, cased_like
from dog_mpi.errors import InputError, listing
from dog_mpi.support.plugins import is_instance

MAX_CLASSES = 1000
PLAIN_NUMBERS = frozenset({float, int, np.float64, np.int64})
PLAIN_SIZE = float(EXACT_WHOLE_NUMBERS)
USUAL_PAIRS = (("0", "1"), ("-1", "1"), ("1", "2"), ("no", "yes"), ("n", "y"), ("negative", "positive"))


class Labels(Struct):
    kind: str  # As Loss.labels.
    classes: list[str] = []
    stored: list[float] = []  # What stands for each class on disk.
    positive: int = 1  # The class that counts as +1.
    style: str | None = None  # As Column.style.

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.kind == "classes" else 1

    @property
    def are_measured(self) -> bool:
        """Whether they are any numbers, and not those of a list that all sites share."""
        return self.kind == "numbers" and not self.classes

    def class_targets(self) -> Array:
        numbers = np.arange(len(self.classes), dtype=float)
        if self.kind == "numbers":
            return np.array([float(canonical(name)) for name in self.classes])
        return np.where(numbers == self.positive, 1.0, -1.0) if self.kind == "binary" else numbers

    def targets(self, stored: Array) -> Array:
        if not self.classes:
            return np.array(stored)
        if len(self.stored) == 2:  # A search among unpredictable labels is several times slower.
            is_second = stored == self.stored[1]
            if self.kind != "binary":
                return self.class_targets().take(is_second)
            return 2.0 * (is_second if self.positive else ~is_second) - 1
        order, least = np.argsort(self.stored), min(self.stored)
        if sorted(self.stored) == [least + place for place in range(len(order))]:  # Then it needs no search either.
            return self.class_targets()[order].take((stored - least).astype(np.intp))
        return self.class_targets()[order][np.searchsorted(self.stored, stored, sorter=order)]

    def restore(self, predictions: Array) -> Array:
        """Predictions in the user's own words or numbers."""
        if self.kind == "numbers":
            return predictions
        names = self._as_spelled()
        if self.kind == "classes":
            return names[predictions]
        if len(names) > 2:
            return np.where(predictions > 0, names[self.positive], "other")
        return names[np.where(predictions > 0, self.positive, 1 - self.positive)]

    def _as_spelled(self) -> Array:
        """Numbers and truth values where those print as the data spells them, and otherwise text."""
        texts = self.classes
        if self.style and self.style.isalpha() and set(texts) <= {"0", "1"}:
            texts = [cased_like(self.style, "true" if text == "1" else "false") for text in texts]
        elif self.style and self.style.isdecimal():
            texts = [text.zfill(len(self.style)) for text in texts]
        if self.kind == "binary" and len(texts) > 2:
            return np.array(texts)
        if set(texts) <= {"True", "False"}:
            return np.array(texts) == "True"
        if all(re.fullmatch(r"[-+]?(0|[1-9]\d{0,98})", text) for text in texts):
            numbers = list(map(int, texts))
            return np.array(numbers, dtype=np.int64 if max(map(abs, numbers)) < 2**63 else object)
        if all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9]|\.0)?", text) for text in texts):
            return np.array(texts, dtype=float)
        return np.array(texts)


def choose_labels(kind: str, options: Data, label: Column, seen: list[float] | None) -> Labels:
    """`seen` are the distinct numbers that are stored, unless they are too many."""
    column, words = label.name, label.levels
    if words is None and kind == "numbers":
        return Labels(kind)
    if words is not None:
        classes, stored = words, [float(code) for code in range(len(words))]
    elif seen is not None:
        if max(map(abs, seen), default=0) >= EXACT_WHOLE_NUMBERS:
            raise InputError(f"the label {column!r} has numbers too long for floats; list the classes in data.classes")
        classes, stored = [canonical(value) for value in seen], seen
    else:
        raise InputError(f"the label {column!r} has over {MAX_CLASSES:,} values; see data.label and loss.name=squared")
    labels = Labels(kind, classes, stored, style=label.style)
    has_labels = f"the label {column!r} has the values {listing(classes)}"
    if kind == "numbers":
        try:
            labels.class_targets()
        except ValueError:
            raise InputError(f"{has_labels}, but this loss needs numbers; see loss.name and data.label") from None
    elif not classes:
        raise InputError(f"the label {column!r} has no value; check data.label, or list all classes in data.classes")
    elif len(classes) < 2:
        raise InputError(f"{has_labels} and no other; check data.label, or list all classes in data.classes")
    elif kind == "binary":
        labels.positive = _positive_class(classes, options, has_labels)
    elif not all(value.is_integer() for value in stored):
        raise InputError(f"{has_labels}, which are not classes; see loss.name=squared and data.classes")
    return labels


def _positive_class(classes: list[str], options: Data, has_labels: str) -> int:
    key = canonical_among(classes)
    keys = list(map(key, classes))
    if len(classes) > 2 and (options.positive is None or options.classes is None):
        raise InputError(
            f"{has_labels}, but this loss takes two. Check data.label; or use loss.name=softmax or squared; "
            "or, for one class against the rest, set both data.classes and data.positive"
        )
    if options.positive is None:
        return next((keys.index(pair[1]) for pair in USUAL_PAIRS if set(pair) == set(keys)), 1)
    if key(options.positive) not in keys:
        raise InputError(f"data.positive is {options.positive!r}, but {has_labels}")
    return keys.index(key(options.positive))


class LabelReader:
    """Targets for labels that arrive one at a time, from Python."""

    def __init__(self, kind: str, options: Data) -> None:
        self._key = canonical_among(options.classes or [])
        if options.classes is not None and kind != "numbers":
            self.labels = choose_labels(kind, options, Column("data.classes", options.classes), None)
            self._targets = dict(zip(map(self._key, options.classes), self.labels.class_targets(), strict=True))
        elif kind == "classes" or (kind == "binary" and options.positive is not None):
            raise InputError("labels from Python cannot be looked through beforehand; list them in data.classes")
        else:
            self.labels = Labels(kind, ["-1", "1"], [-1.0, 1.0]) if kind == "binary" else Labels(kind)
            self._targets = {"1": 1.0, "0": -1.0, "-1": -1.0}

    def target(self, label: Any) -> float:
        if self.labels.kind == "numbers" and (number := plain_number(label)) is not None:
            return number
        key = self._key(without_tensor(label))
        if self.labels.kind != "numbers":
            if key not in self._targets:
                raise ValueError(f"the label {label!r} is not one of {listing(self._targets)}; see data.classes")
            return self._targets[key]
        if getattr(label, "ndim", 0) and math.prod(shape := np.shape(label)) != 1:
            raise ValueError(f"expected one label, not an array of shape {tuple(shape)}")
        if not math.isfinite(number := float(key)):
            raise ValueError(f"the label is {label!r}")
        return number


def plain_number(label: Any) -> float | None:
    """The number that the label's spelling would give, if that needs no spelling. The sum turns -0 into 0."""
    return label + 0.0 if type(label) in PLAIN_NUMBERS and abs(label) < PLAIN_SIZE else None


def without_tensor(label: Any) -> Any:
    """The number in a PyTorch tensor of one element, as a DataLoader gives labels. Any other label stays as it is."""
    return label.item() if is_instance(label, "torch", "Tensor") and label.numel() == 1 else label
