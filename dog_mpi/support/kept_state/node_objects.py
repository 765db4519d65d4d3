"""An object of a user's class for each node, so that what it keeps cannot depend on the ranks."""

from collections import defaultdict
from typing import Any, Generic, TypeVar

import numpy as np

from dog_mpi.arrays import ROW_COUNTS, Array, ragged
from dog_mpi.errors import ContractError
from dog_mpi.support.kept_state.fingerprints import fingerprint
from dog_mpi.support.kept_state.packing import UnpackableError, packed, unpacked

SAVED = "objects"
TRIAL_USES = (1, 32)  # After these, it is tried whether a checkpoint could hold the state.


class NodePart:
    """The base of rules and attacks."""

    state: tuple[str, ...] = ()  # The attributes that change between calls.
    _is_sealed = False

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_sealed and name not in declared(type(self)):
            raise ContractError(
                f"{type(self).__name__} sets self.{name} after __init__, but does not name it in its `state`, as in "
                f"state = ({name!r},)"
            )
        super().__setattr__(name, value)


def declared(kind: type[NodePart]) -> tuple[str, ...]:
    names: Any = kind.state
    if not (isinstance(names, tuple | list) and all(isinstance(name, str) for name in names)):
        raise ContractError(f"{kind.__name__}.state must be a tuple of names, such as ('centre',)")
    return tuple(names)


Part = TypeVar("Part", bound=NodePart)


class NodeObjects(Generic[Part]):
    """A checkpoint holds the attributes that `state` names, and any other that was changed in place."""

    def __init__(self, by_row: dict[int, Part], hosted: int) -> None:
        """Of so many hosted nodes, those in `by_row` have an object."""
        self.by_row, self._hosted, self._uses = by_row, hosted, 0
        self._first: dict[int, dict[str, bytes]] = {}  # The fingerprints of the attributes that `state` does not name.
        self._factories: dict[int, list[Any]] = {}
        for row, part in by_row.items():
            part._is_sealed = True
            names, attributes = declared(type(part)), vars(part)
            if absent := [name for name in names if name not in attributes]:
                raise ContractError(f"{type(part).__name__}.state names {absent[0]!r}, which __init__ does not set")
            self._first[row] = {name: fingerprint(one) for name, one in attributes.items() if name not in names}
            own = [one.default_factory for one in attributes.values() if isinstance(one, defaultdict)]
            self._factories[row] = [None, int, float, list, dict, set, *own]

    def note_use(self) -> None:
        """After the calls of an exchange. State that cannot be saved is thus refused early."""
        self._uses += 1
        if self._uses in TRIAL_USES:
            self.save()

    def save(self) -> dict[str, Array]:
        contents = [self._packed(row) if row in self.by_row else b"" for row in range(self._hosted)]
        return ragged(SAVED, np.frombuffer(b"".join(contents), np.uint8), np.cumsum([0, *map(len, contents)]))

    def _packed(self, row: int) -> bytes:
        part, first, factories = self.by_row[row], self._first[row], self._factories[row]
        kept = {name: one for name, one in vars(part).items() if name not in first or fingerprint(one) != first[name]}
        try:
            return packed(kept, factories) if kept else b""
        except (UnpackableError, RecursionError):
            pass
        for name, value in kept.items():  # To name the one at fault.
            try:
                packed(value, factories)
            except (UnpackableError, RecursionError) as error:
                what = f"a {error}" if isinstance(error, UnpackableError) else "something that contains itself"
                raise ContractError(
                    f"{type(part).__name__} keeps {what} in self.{name}, which no checkpoint can hold; keep numbers "
                    "and arrays, perhaps in lists or dictionaries"
                ) from None
        raise ContractError(f"the state of {type(part).__name__} is nested too deeply")

    def restore(self, saved: dict[str, Array]) -> None:
        """A node of which nothing was saved begins anew."""
        if SAVED not in saved:
            return
        contents = np.split(saved[SAVED], saved[SAVED + ROW_COUNTS].cumsum()[:-1])
        for row, part in self.by_row.items():
            if len(contents[row]):
                vars(part).update(unpacked(contents[row].tobytes(), self._factories[row]))
