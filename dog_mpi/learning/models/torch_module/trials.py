"""Tries a module on made-up rows before the first round, so that nothing about it need be assumed."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dog_mpi.arrays import Array
from dog_mpi.errors import InputError
from dog_mpi.learning.models.base import InitialValues
from dog_mpi.learning.models.neural import TRIAL_ROWS
from dog_mpi.learning.models.torch_module.ids import Ids, cast_features
from dog_mpi.learning.models.torch_module.randomness import GLOBAL_SOURCES, Keyed, position
from dog_mpi.learning.models.torch_module.runner import Pass, Runner
from dog_mpi.learning.models.torch_module.state_check import MadeUpRows, StateCheck, StateError
from dog_mpi.learning.models.torch_module.tensors import as_array, spans
from dog_mpi.support.plugins import explaining

ROW_SCALES = 2, 1, 0  # Made-up features vary by the first of these that the module takes.
ID_OFFSETS = 0.25, 2.25  # A clamp may hide an id at the first.
STATISTICS = "running_mean", "running_var"  # As PyTorch's normalisation layers name them.
MODEL_SCALES = 1, 1e4, -1e4, 1e-4  # So that a limit on the parameters binds.
BATCH_ROUNDING = 0.01  # Of the largest score. A batch of another size is multiplied in another way.
CHANGES_OF_FORM = "View", "UnsafeView", "Reshape", "Squeeze", "Unsqueeze", "Select", "Slice", "Clone", "ToCopy"


class Habits(NamedTuple):
    updates_buffers: bool
    needs_two_rows: bool  # As batch normalisation does, to which one value has no deviation.
    changed_parameter: str | None  # The first of those that a pass of training changes.
    is_random_in_evaluation: bool
    mixes_rows: bool  # Whether, in evaluation mode, a row's scores depend on the rest of its batch.
    last_operation: str  # By autograd's name.
    has_constant_scores: bool  # Whether each is 0 or 1, as from a softmax of one score.


class Trials:
    """A module that fails is refused at once. One that would give wrong numbers gets a `doubt`."""

    def __init__(self, runner: Runner, features: int, initial: InitialValues, model: Array) -> None:
        """`model` is not the initial one."""
        self._runner, self._tensors, self._name, self._model = runner, runner.tensors, runner.name, model
        self._rows = MadeUpRows(features, initial)
        self.check, self.doubt = StateCheck(runner, self._rows), ""
        self.rewritten: set[str] = set()  # The paths of the attributes that a pass of training sets.
        try:
            self._try_rows()
        except InputError as error:
            self._rows.least = 1  # To a model of tokens, zeros may be nothing but padding.
            self.check.clear()
            self.check, self.doubt = StateCheck(runner, self._rows), ""
            try:
                self._try_rows()
            except InputError:
                raise error from None
        self.plain_rows = self._rows.plain(TRIAL_ROWS, True).rows  # Which the module takes.
        for offset in ID_OFFSETS:
            self._find_ids(offset)

    def _try_rows(self) -> None:
        with explaining(f"{self._name}, given zeros of the shape ({TRIAL_ROWS}, {self._rows.features}),"):
            self._begin()
        with explaining(f"{self._name}, given made-up rows,"):
            self._look_for_state()
        with explaining(f"{self._name}, given zeros of the shape (1, {self._rows.features}),"):
            self._scores(self._rows.plain(1, False))

    def _trial(self, is_training: bool) -> Pass:
        """Unlike the probe in its parameters, rows and random numbers."""
        probe = self._rows.probe(TRIAL_ROWS, is_training)
        return probe._replace(model=self._model, rows=self._rows.mirrored(probe.rows), key=(1,))

    def _scores(self, one: Pass, rows: Tensor | None = None) -> Tensor:
        self.check.clear()
        return self._runner(one, rows)

    def _values(self, one: Pass) -> Array:
        return as_array(self._scores(one)).copy()

    def _works(self, one: Pass, rows: Tensor | None = None) -> bool:
        with suppress(Exception):
            self._scores(one, rows)
            return True
        return False

    def _begin(self) -> None:
        """Finds rows that the module takes, and whether it draws the random numbers of Python or NumPy."""
        with Keyed(GLOBAL_SOURCES, ()):
            before = list(map(position, GLOBAL_SOURCES))
            scores = self._scores(self._rows.plain(TRIAL_ROWS, True))
            self._tensors.pull_back(scores, torch.zeros_like(scores))
            self.rewritten = self.check.clear()
            for self._rows.scale in ROW_SCALES:
                passes = self._trial(True), self._rows.probe(TRIAL_ROWS, True)
                with suppress(Exception):
                    if all(np.isfinite(self._values(one)).all() for one in passes):
                        break
            self._works(self._trial(False))
            if list(map(position, GLOBAL_SOURCES)) != before:
                self._runner.key_global_sources()

    def _look_for_state(self) -> None:
        """Each mode follows each, as on a node that learns and predicts."""
        buffers = self._rows.initial.buffers.copy()
        self.check.clear()
        try:
            for is_training in (True, True, False, False, True):
                self.check.before(one := self._trial(is_training)._replace(buffers=buffers), examines=True)
                self._runner(one)
                self._tensors.read_buffers(buffers)
        except StateError as error:
            self.check.is_on, self.doubt = False, str(error)

    def _find_ids(self, offset: float) -> None:
        one, runner = self._rows.plain(TRIAL_ROWS, True), self._runner
        own, wide = (runner.tensor(one.rows + offset, dtype) for dtype in (runner.dtype, torch.float64))
        tables = [layer for layer in runner.module.modules() if isinstance(layer, nn.Embedding | nn.EmbeddingBag)]
        cast_in = partial(cast_features, partial(self._scores, one), has_table=bool(tables))
        if len(features := cast_in(own)) > len(runner.ids.features if runner.ids else ()):
            takes_float64 = np.array_equal(cast_in(wide), features) and self._works(one, wide)
            runner.ids = ids = Ids(self._name, features, runner.dtype, takes_float64)
            if not takes_float64 and any(table.num_embeddings > ids.limit + 1 for table in tables):
                self.doubt = self.doubt or ids.rounding

    def habits(self) -> Habits:
        one, differ = self._trial(False), self._runner.differ
        with explaining(f"{self._name}, given made-up rows,"):
            scores = self._values(one)
            is_random = any(differ(scores, self._values(one._replace(key=(key,)))) for key in (2, 3))
            return Habits(
                updates_buffers=not np.array_equal(self._buffers_after(self._trial(True)), one.buffers, equal_nan=True),
                needs_two_rows=not self._works(self._rows.plain(1, True)),
                changed_parameter=self._changed_parameter(),
                is_random_in_evaluation=is_random,
                mixes_rows=self._mixes_rows(one, scores, is_random),
                last_operation=_last_operation(self._scores(one._replace(needs_gradient=True))),
                has_constant_scores=bool(np.isin(scores, (0, 1)).all()),
            )

    def _changed_parameter(self) -> str | None:
        for scale in MODEL_SCALES:
            self._works(one := self._trial(True)._replace(model=scale * self._model))
            if changes := self._tensors.changes(one.model):
                return next(iter(changes))
        return None

    def _mixes_rows(self, one: Pass, scores: Array, is_random: bool) -> bool:
        """Other rows around a row show the slightest effect. The row alone shows one of its place in the batch."""
        middle, others = slice(1, 2), self._rows.mirrored(one.rows)
        others[middle] = one.rows[middle]
        among, alone = (self._values(one._replace(rows=rows)) for rows in (others, one.rows[middle]))
        among[:1], among[2:] = scores[:1], scores[2:]  # They tell how large the scores are.
        alone = np.vstack([scores[:1], alone, scores[2:]])
        differ = self._runner.differ
        return differ(scores, among) or (not is_random and differ(scores, alone, BATCH_ROUNDING))

    def _buffers_after(self, one: Pass) -> Array:
        self._scores(one)
        self._tensors.read_buffers(buffers := one.buffers.copy())
        return buffers

    def statistics(self) -> tuple[Array, Array]:
        """The places of the running means and variances that training changes, and of the variances among them.

        Any other buffer may be a site's own memory, and may even hold a row.
        """
        one, buffers = self._trial(True), self._tensors.buffers
        first, second = (self._buffers_after(one._replace(rows=rows)) for rows in (one.rows, self.plain_rows))
        is_statistic, is_variance = np.zeros((2, len(first)), dtype=bool)
        for path, span in zip(buffers, spans(list(buffers.values())), strict=True):
            name = path.rpartition(".")[2]
            if name in STATISTICS and not np.array_equal(first[span], second[span], equal_nan=True):
                is_statistic[span], is_variance[span] = True, name == "running_var"
        return np.flatnonzero(is_statistic), np.flatnonzero(is_variance)


def _last_operation(scores: Tensor) -> str:
    """Autograd's name for what made the scores, but for changes of form. A logarithm is named with its argument."""
    node, prefix = scores.grad_fn, ""
    while node and node.name().startswith((*CHANGES_OF_FORM, "LogBackward")):
        node, prefix = node.next_functions[0][0], prefix + "Log" * node.name().startswith("LogBackward")
    return prefix + node.name().partition("Backward")[0] if node else ""
