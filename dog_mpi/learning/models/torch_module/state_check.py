"""Keeps one pass of a module from reaching the next, which may be another node's.

What a pass leaves in plain attributes is always taken back. That is right for a cache, or for a value that is only kept
to be looked at. It is wrong for state, by which a pass that follows another differs from one that follows none.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError
from dog_mpi.learning.models.base import InitialValues, keyed_uniform
from dog_mpi.learning.models.neural import TRIAL_ROWS
from dog_mpi.learning.models.torch_module.attributes import Attributes, Contents, held_by
from dog_mpi.learning.models.torch_module.runner import Pass, Runner
from dog_mpi.learning.models.torch_module.tensors import as_array, is_dense

LONGEST_GAP = 1024  # In passes, between two examinations. The gaps double until they are this long.
USE_A_BUFFER = "make it in __init__, with register_buffer if it changes, so that each node has its own"

Outcome = tuple[Array, Array]  # Of a pass: its scores, and the buffers after it.


class StateError(InputError):
    """The module does something that one node's parameters and buffers cannot hold."""


@dataclass
class MadeUpRows:
    """Passes that hold no node's data, and that are the same on every rank."""

    features: int
    initial: InitialValues
    least: int = 0  # The least value of a feature,
    scale: float = 0  # and by how much the largest exceeds it.

    def mirrored(self, rows: Array) -> Array:
        return 2 * self.least + self.scale - rows

    def plain(self, rows: int, is_training: bool) -> Pass:
        model, buffers, _ = self.initial
        return Pass(
            model, np.full((rows, self.features), float(self.least)), buffers, is_training, needs_gradient=is_training
        )

    def probe(self, rows: int, is_training: bool) -> Pass:
        values = self.least + self.scale * keyed_uniform(3, rows * self.features).reshape(rows, self.features)
        return self.plain(rows, is_training)._replace(rows=values, key=(0,))


class StateCheck:
    is_on = True  # It is off where it is needless, and for a stored run whose module has state.
    _is_paused = False

    def __init__(self, runner: Runner, rows: MadeUpRows) -> None:
        self._runner, self._rows, self._name, self._tensors = runner, rows, runner.name, runner.tensors
        self._parameters = dict(runner.module.named_parameters())
        self._learns = self._learning()
        self._harmless: set[str] = set()
        self._last = TRIAL_ROWS, True, True  # Of the last pass: its number of rows, `is_training` and `needs_gradient`.
        self._begin()

    def _begin(self) -> None:
        loaded = [*self._tensors.trainable.values(), *self._tensors.buffers.values()]
        self._attributes = Attributes(self._runner.module, loaded)
        self._passes, self._due = 0, 1
        self._first_outcome: Outcome | None = None

    def begin_with(self, values: InitialValues) -> None:
        self.clear()
        self._tensors.fill_frozen(values.frozen)
        self._rows.initial = values
        self._begin()

    def end_trials(self) -> None:
        """No later pass is compared with theirs, since a rehearsal runs compiled code in its plain form."""
        self.clear()
        self._first_outcome = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For a later rehearsal. What each pass leaves is only taken back."""
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False
            self.clear()

    def _learning(self) -> list[bool]:
        return [one.requires_grad for one in self._parameters.values()]

    def before(self, upcoming: Pass, examines: bool = False) -> None:
        """Not after a pass, since its backward pass may yet need what it left."""
        self._tensors.reclaim()
        if not self.is_on:
            return
        if self._is_paused:
            self.clear()
            return
        if is_due := self._passes == self._due:
            self._due += min(self._due, LONGEST_GAP)
        changed = self._attributes.changed()
        self._check_tensors(changed, examines or is_due)
        if examines or is_due or not changed <= self._harmless:
            self._examine(upcoming, changed)
        elif changed:
            self._attributes.put(self._attributes.first)
        self._passes += 1
        self._last = len(upcoming.rows), upcoming.is_training, upcoming.needs_gradient

    def clear(self) -> set[str]:
        """Takes back what the last pass left, unchecked. Returns the paths."""
        self._tensors.reclaim()
        if (changed := self._attributes.changed()) and self.is_on:
            self._attributes.put(self._attributes.first)
        return changed

    def _check_tensors(self, changed: set[str], is_due: bool) -> None:
        if not changed <= self._harmless:
            self._check_registers(changed)
        if (learns := self._learning()) != self._learns:
            path = list(self._parameters)[np.argmax(np.not_equal(learns, self._learns))]
            raise StateError(f"{self._name} changes requires_grad of {path!r} as it runs; set it in __init__")
        if path := self._attributes.overwritten(is_due):
            raise StateError(f"{self._name} writes into {path!r}, which all nodes of a rank share; {USE_A_BUFFER}")

    def _check_registers(self, changed: set[str]) -> None:
        module = self._runner.module
        for path, one in module.named_parameters():
            if path in changed and not any(one is own for own in self._parameters.values()):
                raise StateError(
                    f"{self._name} makes a new nn.Parameter {path!r} as it runs, which no optimiser would train; "
                    "make it in __init__, and assign only to its .data"
                )
        if late := dict(module.named_buffers()).keys() - self._tensors.buffers.keys():
            raise StateError(
                f"{self._name} makes its buffer {min(late)!r} as it runs; for each node to have one, use __init__"
            )

    def _examine(self, upcoming: Pass, changed: set[str]) -> None:
        left = self._attributes.contents() if changed else None
        fixed = self._outcome(self._rows.probe(TRIAL_ROWS, True))
        self._first_outcome = self._first_outcome or fixed
        if not (self._are_alike(fixed, self._first_outcome) and self._repeats(upcoming)):
            raise StateError(
                f"{self._name} gives other scores when the same pass is made again, so it keeps state or draws random "
                "numbers outside itself; keep state in buffers, and a generator in an attribute that __init__ sets"
            )
        if left and self._has_effect(left, upcoming):
            alone = (path for path in sorted(changed) if self._has_effect(self._attributes.only(path, left), upcoming))
            raise StateError(
                f"{self._name} keeps {next(alone, min(changed))!r} from one call to the next, and all nodes of a rank "
                f"share it; {USE_A_BUFFER}"
            )
        self._harmless |= changed
        self.clear()

    def _has_effect(self, left: Contents, upcoming: Pass) -> bool:
        """A probe is like the last pass but for its values, so it must write over all that the last one left."""
        (rows, is_training, needs_gradient), module = self._last, self._runner.module
        probe = self._rows.probe(rows, is_training)._replace(needs_gradient=needs_gradient)
        after, held_after = self._outcome(probe, left), dict(held_by(module))
        alone, held = self._outcome(probe), dict(held_by(module))
        if paths := [path for path in held_after | held if self._differ(held_after.get(path), held.get(path))]:
            self._outcome(probe)
            again = dict(held_by(module))  # A reading of the time, say, differs without any state.
            if not all(self._differ(again.get(path), held.get(path)) for path in paths):
                return True
        return not (self._are_alike(after, alone) and self._repeats(upcoming, left))

    def _repeats(self, one: Pass, left: Contents | None = None) -> bool:
        return self._are_alike(self._outcome(one, left), self._outcome(one))

    def _outcome(self, one: Pass, left: Contents | None = None) -> Outcome:
        """Of a pass that follows none, or the one that left these contents."""
        self.clear()
        if left:
            self._attributes.put(left)
        scores = self._runner(one)
        self._tensors.read_buffers(buffers := one.buffers.copy())
        values = as_array(scores).copy()
        if scores.requires_grad:  # A hook of the backward pass may leave something too.
            self._tensors.gradients(scores, torch.ones_like(scores))
        self._tensors.reclaim()
        return values, buffers

    def _are_alike(self, first: Outcome, second: Outcome) -> bool:
        return not any(map(self._runner.differ, first, second))

    def _differ(self, first: Any, second: Any) -> bool:
        """Containers do not, since their entries have paths of their own."""
        if first is second or type(first) is not type(second):
            return first is not second
        if isinstance(first, Tensor) and is_dense(first):
            return self._runner.differ(as_array(first), as_array(second))
        if isinstance(first, Number | str | np.ndarray | np.generic):
            return self._runner.differ(np.asarray(first), np.asarray(second))
        return False
