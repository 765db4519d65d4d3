"""What a part carries over between rounds. Algorithms, stages, rules and attacks all name it in their `state`."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from dog_mpi.arrays import FLOAT64, Array, RowType, ragged
from dog_mpi.errors import ContractError

NUMBER_KINDS = "biufc"


class Stateful(Protocol):
    state: tuple[str, ...]  # Attributes: each is a number, an array with a row for each node, or a PerEdge.


class PerEdge(list[Array]):
    """For each graph, zeros with a row for each edge. In it, node i has the rows from starts[i] to starts[i + 1]."""

    def __init__(self, starts: list[Array], *row_shape: int, dtype: RowType = FLOAT64) -> None:
        super().__init__(np.zeros((own[-1], *row_shape), dtype) for own in starts)
        self.starts = starts


class DeclaredState:
    """Turns the state of a part that serves so many nodes into a checkpoint's arrays, and back."""

    def __init__(
        self,
        part: Stateful,
        nodes: int,
        always: Iterable[str] = (),
        declaration: str = "state",
        rows: str = "hosted nodes",
    ) -> None:
        """`declaration` is the attribute that lists the names, and `rows` says what their rows stand for."""
        self._part, self._nodes, self._owner, self._rows = part, nodes, type(part).__name__, rows
        self._declaration, names = f"{self._owner}.{declaration}", getattr(part, declaration)
        if isinstance(names, str) or not all(isinstance(name, str) for name in names):
            raise ContractError(f"{self._declaration} must be a tuple of names, such as ('models', 'velocity')")
        self.names = list(dict.fromkeys([*always, *names]))
        self.arrays()  # So that a wrong declaration is refused before round 1.

    def arrays(self) -> dict[str, Array]:
        """The part's own, and no copies. Numbers become arrays with no axis."""
        arrays: dict[str, Array] = {}
        for name in self.names:
            if not hasattr(self._part, name):
                raise ContractError(f"{self._declaration} names {name!r}, which __init__ does not set")
            if isinstance(value := getattr(self._part, name), PerEdge):
                for graph, rows in enumerate(value):
                    arrays |= ragged(f"{graph}.{name}", rows, value.starts[graph])
            else:
                arrays[name] = self._checked(name, value)
        return arrays

    def _checked(self, name: str, value: object) -> Array:
        array = np.asarray(value if isinstance(value, np.ndarray | np.generic | int | float) else None)
        if array.dtype.kind not in NUMBER_KINDS or array.shape[:1] not in ((), (self._nodes,)):
            found = f"{value.dtype} of shape {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__
            raise ContractError(
                f"{self._declaration} names {name!r}, which must be a number, or an array of numbers with one row for "
                f"each of the {self._nodes} {self._rows}, not {found}"
            )
        return array

    def restore(self, saved: dict[str, Array]) -> None:
        for name in self.names:
            if isinstance(present := getattr(self._part, name), PerEdge):
                for graph, rows in enumerate(present):
                    rows[:] = saved[f"{graph}.{name}"]
                continue
            value = saved[name]
            if isinstance(present, np.ndarray) and (present.shape, present.dtype) == (value.shape, value.dtype):
                present[...] = value  # In place, since other attributes may be views of it.
            else:
                setattr(self._part, name, value.copy() if value.ndim else value.item())
