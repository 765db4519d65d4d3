"""What River's evaluation and pipelines ask of a model. The package does not depend on River."""

import sys
from functools import cache
from types import new_class
from typing import Any


class RiverModel:
    _label_kind: str  # As Loss.labels.
    _is_driven_by_river = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """River's metrics ask by `isinstance` whether a model is a classifier or a regressor. Wrappers ask too."""
        if "river.base" not in sys.modules or not hasattr(self, "_label_kind"):
            return type(self)
        kind: Any = type(self)
        return _known_to_river(kind, "Regressor" if self._label_kind == "numbers" else "Classifier")

    @property
    def _supervised(self) -> bool:
        """Only River asks this, and it does so before the first prediction. Unlike other callers, it expects None."""
        self._is_driven_by_river = True
        return True

    @property
    def _multiclass(self) -> bool:
        return self._label_kind == "classes"

    @property
    def _raw_memory_usage(self) -> int:
        return sys.modules["river.base"].Base._raw_memory_usage.fget(self)


@cache
def _known_to_river(kind: type, role: str) -> type:
    return new_class(kind.__name__, (kind, getattr(sys.modules["river.base"], role)))
