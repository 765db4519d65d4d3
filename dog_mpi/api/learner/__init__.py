"""Decentralized learning inside the user's own MPI program."""

import math
from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from dog_mpi.api.learner.arguments import Arguments
from dog_mpi.api.learner.checks import DivergenceWatch, NameCheck
from dog_mpi.api.learner.file import LearnerFile
from dog_mpi.api.learner.privacy import LearnerPrivacy
from dog_mpi.api.learner.river_model import RiverModel
from dog_mpi.api.learner.step import Lag, LearnerSteps, OwnStep
from dog_mpi.arrays import Array
from dog_mpi.comm.startup import Comm
from dog_mpi.comm.team import Team
from dog_mpi.data.columns.labels import LabelReader, plain_number
from dog_mpi.data.rows.features import FeatureRow
from dog_mpi.data.rows.labels import LabelSpelling, Probabilities
from dog_mpi.data.samples import Samples
from dog_mpi.engine.round.algorithm_state import curve_values
from dog_mpi.engine.round.from_config import default_step_for, round_loop_for, steps_for
from dog_mpi.engine.round.optimizers import Optimizer, keeps_scale
from dog_mpi.engine.setup.class_weights import weighted
from dog_mpi.engine.setup.distribution import host_by_number
from dog_mpi.engine.setup.initial_values import agree_on_initial_values
from dog_mpi.engine.setup.model_doubt import model_doubt
from dog_mpi.errors import InputError
from dog_mpi.learning.default_step import DefaultStep
from dog_mpi.learning.losses import kernel_name, make_loss
from dog_mpi.learning.models import family_for

# An argument that was not given. River's names for them are not keyword-only, since that slows every call.
ABSENT: Any = object()
# For so many samples, River gets None in the place of a class whose spelling is a guess. It leaves those predictions
# out of its metrics, so they must be few.
SPELLING_SAMPLES = 20
LEAST = -math.inf


class Learner(RiverModel):
    """One node on each rank of `comm`. Keywords are the config's keys, such as `step={"size": 0.1}`.

    `features` is their number, or their names if samples have names. Every rank must make a Learner with
    the same arguments, and take part in every round by `learn_one` or `skip`. Use it in a `with` block, so that an
    exception on one rank ends the job instead of leaving its neighbours waiting.
    """

    def __init__(self, comm: Comm, features: int | Sequence[Hashable], **settings: Any) -> None:
        self._team, self._is_closed = Team(comm), False
        try:
            self._arguments = Arguments(self._team, features, settings)
            self._set_up(self._arguments)
        except BaseException as error:
            self._team.__exit__(type(error), error, None)
            raise
        self.samples, self.total_loss = 0, 0.0

    def _set_up(self, arguments: Arguments) -> None:
        team, config, self._clock = self._team, arguments.config, self._team.clock
        self._privacy = privacy = None if config.privacy.epsilon is None else LearnerPrivacy(team)
        self._row = row = (privacy.feature_row if privacy else FeatureRow)(arguments.width, arguments.names)
        hosting, _ = host_by_number(team, config)
        plain = team.on_all(lambda: make_loss(config.loss))
        reader = team.on_all(lambda: LabelReader(plain.labels, config.data))
        labels, self._label_kind = reader.labels, plain.labels
        self._loss = team.on_all(lambda: weighted(plain, config.loss, labels))
        self._steps = LearnerSteps(steps_for(team, config, hosting.rho))
        self._family = family = team.on_all(lambda: family_for(config, row.width, labels.outputs))
        team.on_all(lambda: _refuse_if(doubt := model_doubt(config, family), doubt))
        if family.layout != "linear":
            arguments.shown["model"] = family.layout
        agree_on_initial_values(team, config.model, family)
        self._loop = round_loop_for(team, config, hosting, family, self._loss)
        if self._steps.is_default:
            self._choose_step(default_step_for(config, family, self._loss, is_learner=True), config.rounds)
        sample = Samples(row.values[None, None], np.ones((1, 1)), np.ones(1, dtype=np.int64))
        # Memory views read and write single numbers several times faster than arrays do.
        self._target, self._count = sample.labels[0].data, sample.counts.data
        self._suffered = self._loop.load(sample, 1).losses[0].data
        self._scores = family.row_scorer(self._loop.models.rows[0], self._loop.buffers[0])
        self._score = family.lone_scorer(self._loop.models.rows[0], self._loop.buffers[0])
        self._weight, self._goes_by_score = 1.0, kernel_name(plain) in ("logistic", "squared")
        self._watch = DivergenceWatch(team, self._steps, self._loss, labels.outputs)
        self._play_round = privacy.player(self._loop, self._watch) if privacy else self._loop.play
        shares_models = team.size > 1 and bool(self._loop.channels.talks_every)
        self._name_check = NameCheck(team, row, shares_models and not (row.names or privacy))
        self._next_chores = 0  # After so many rounds, `_do_chores` has something to do before the next.
        self._spelling = LabelSpelling(reader, config.data.classes is not None, arguments.has_classes_as_text)
        self._known_target = plain_number if plain.labels == "numbers" else self._spelling.targets.get
        # Under privacy, one label must not decide how a later one that merely equals it is read.
        self._read_label = self._spelling.target if privacy else self._spelling.remembered_target

    def _choose_step(self, rule: DefaultStep, rounds: int | None) -> None:
        steps, loop = self._steps, self._loop
        steps.choose(rule, rounds, uses_step := loop.chosen.kind.uses_step)
        if uses_step and not self._privacy:
            lag = Lag(self._loss, self._family.outputs, rule.shares.target)
            steps.own = OwnStep(rule, lag, steps.size, self._row.values)
            # Momentum spreads a sample's step over later rounds, so it gets the gradient already scaled.
            loop.add_stage(steps.own, inside=() if keeps_scale(self._arguments.config.step) else Optimizer)

    @property
    def rounds(self) -> int:
        """Those played so far."""
        return self._clock.round

    @property
    def model(self) -> Array:
        """A copy of the parameters. A linear model's weights for each score are in the order of the features."""
        return self._loop.models.rows[0].astype(float)

    def module(self) -> Any:
        """A new `torch.nn.Module` in evaluation mode that holds this node's model, if that was built as one."""
        return self._family.module(self._loop.models.rows[0], self._loop.buffers[0])

    @property
    def average_loss(self) -> float:
        """Over this node's own samples."""
        return self.total_loss / self.samples if self.samples else math.nan

    @property
    def curves(self) -> dict[str, float]:
        """This node's present value of each curve that the algorithm declares."""
        algorithm = self._loop.algorithm
        return dict(zip(type(algorithm).curves, curve_values(algorithm)[:, 0].tolist(), strict=True))

    def predict_one(self, features: Any = ABSENT, x: Any = ABSENT) -> Any:
        """This node's prediction; nothing is sent. `x` is River's name for `features`."""
        if features is ABSENT or x is not ABSENT:
            features = _either(features, x, "features or x")
        try:
            row = self._row.read(features)
            if not (self._goes_by_score and math.isfinite(prediction := self._score(row))):
                prediction = self._loss.predict(self._watch.finite(self._scores(row))[None]).item()
        except Exception as error:
            if not (self._privacy and self._privacy.excuses(error, "has no prediction")):
                raise
            return None
        if self._label_kind == "numbers":
            return prediction
        place, spelling = prediction > 0 if self._label_kind == "binary" else int(prediction), self._spelling
        if not spelling.guessed:
            return spelling.names[place]
        if place in spelling.guessed and self._is_driven_by_river and self.samples < SPELLING_SAMPLES:
            return None  # A class that no label stands for would be one more class in a metric such as macro F1.
        return spelling.names_for(features)[place]

    def predict_proba_one(self, features: Any = ABSENT, x: Any = ABSENT) -> dict[Any, float]:
        """Each class's probability, by its label."""
        features = _either(features, x, "features or x")
        if self._label_kind == "numbers":
            raise InputError("predict_proba_one needs classes, and this loss takes numbers")
        try:
            shares = self._loss.probabilities(self._watch.finite(self._scores(self._row.read(features))))
        except Exception as error:
            if not (self._privacy and self._privacy.excuses(error, "has no prediction")):
                raise
            return {}
        probabilities = Probabilities(zip(self._spelling.names_for(features), shares.tolist(), strict=True))
        probabilities.spelling = self._spelling
        return probabilities

    def learn_one(
        self, features: Any = ABSENT, label: Any = ABSENT, w: float = 1.0, x: Any = ABSENT, y: Any = ABSENT
    ) -> float:
        """Play a round. Returns the loss suffered before learning, which `w` multiplies, but for the penalty.

        `x` and `y` are River's names for `features` and `label`.
        """
        if features is ABSENT or label is ABSENT or x is not ABSENT or y is not ABSENT:
            features, label = _either(features, x, "features or x"), _either(label, y, "label or y")
        try:
            self._row.read(features)
            if w != self._weight:
                self._weigh(w)
            try:
                target = self._known_target(label)
            except TypeError:  # An array is no key.
                target = None
            self._target[0] = self._read_label(label) if target is None else target
        except Exception as error:
            if not (self._privacy and self._privacy.excuses(error, "teaches nothing")):
                raise
            self._row.values[:] = 0
            self._weigh(0.0)
            self._do_chores()
            self._play_round(self._steps.present, _never_again)  # With noise, unlike `skip`.
            return math.nan
        if own_step := self._steps.own:
            own_step.meet(self.samples, self.total_loss, self._target[0], self._weight)
        if self._clock.round >= self._next_chores:
            self._do_chores()
        self._play_round(self._steps.present, _never_again)
        loss = self._suffered[0]
        self.samples += 1
        self.total_loss += loss
        if not (LEAST < loss <= self._watch.threshold or self._privacy):
            self._watch.check_loss(loss, self._target[0], self._weight, self.samples)
        return loss

    def _weigh(self, weight: Any) -> None:
        if not (isinstance(weight, Real | Decimal | np.bool_) and 0 <= float(weight) < math.inf):
            raise ValueError(f"the weight w must be a finite number, 0 or more, not {weight!r}")
        self._weight = float(weight)
        self._loop.scorer.weigh(self._weight)

    def skip(self) -> None:
        """Play a round without a sample: only gossip."""
        self._do_chores()
        self._count[0] = 0
        try:
            self._play_round(self._steps.present, _never_again)
        finally:
            self._count[0] = 1

    def _do_chores(self) -> None:
        """What only some rounds need first. Under a constant step, the others need not even call it."""
        _refuse_if(self._is_closed, "this Learner is closed")
        if self._clock.round >= self._name_check.due:
            self._name_check.compare()
        if self._steps.vary:
            self._steps.move_to(self._clock.round)
        else:
            self._next_chores = self._name_check.due

    def save(self, path: str | Path) -> None:
        """Write this node's state to an .npz file. All ranks call it, each with its own path or with `{node}` in it."""
        LearnerFile(path, self._team, self._arguments.shown).write(self._state())

    def _state(self) -> dict[str, Any]:
        if not self._is_closed:
            self._name_check.compare()
        state: dict[str, Any] = {"rounds": self.rounds, "samples": self.samples, "total_loss": self.total_loss}
        state |= self._steps.save() | self._row.save() | self._spelling.save() | self._loop.save()
        if (frozen := self._family.initial.frozen).size:
            state["frozen"] = frozen
        return state

    def load(self, path: str | Path) -> Self:
        """Go on from what `save` wrote, in a new Learner with the same arguments. All ranks call it together."""
        saved = self._team.on_all(lambda: LearnerFile(path, self._team, self._arguments.shown).read())
        self._team.on_all(lambda: _refuse_if(self.rounds, "only a Learner that has played no round can load"))
        rounds_differ = self._team.differs(int(saved["rounds"]) << 1)
        self._team.on_all(lambda: _refuse_if(rounds_differ, "the ranks' files were saved after different rounds"))
        return self._restore(saved)

    def _restore(self, saved: dict[str, Array]) -> Self:
        self._loop.restore(saved)
        if self._steps.restore(saved):
            self._arguments.shown["step.size"] = repr(self._steps.size)
        if "frozen" in saved:
            self._family.begin_with(self._family.initial._replace(frozen=saved["frozen"]))
        self._clock.round, self.samples, self.total_loss = (
            saved[name].item() for name in ("rounds", "samples", "total_loss")
        )
        self._row.restore(saved)
        self._spelling.restore(saved)
        return self

    def _get_params(self) -> dict[str, Any]:
        """River's wrappers hand these back to `clone`."""
        return dict(self._arguments.keys)

    def clone(self, new_params: Mapping[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """As in River: a new Learner with the same arguments but for `new_params`, which all ranks make together.

        It has learnt nothing, unless `include_attributes`. It must be closed by itself.
        """
        _refuse_if(self._is_closed, "this Learner is closed")
        _refuse_if(new_params and include_attributes, "what a Learner has learnt suits only its own keys")
        clone = type(self)(self._team.comm, self._arguments.features, **self._arguments.keys_with(new_params or {}))
        if include_attributes:
            clone._restore({name: np.array(value) for name, value in self._state().items()})
        return clone

    def close(self) -> None:
        """All ranks call it. A second call does nothing."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._is_closed:
            return
        self._is_closed, self._next_chores = True, 0
        try:
            self._end_exchanges(error)
        except InputError as disagreement:
            self._team.__exit__(InputError, disagreement, None)
            raise
        self._team.__exit__(kind, error, trace)

    def _end_exchanges(self, error: BaseException | None) -> None:
        """After an error of this rank alone they may never end, and the job is aborted instead."""
        if error is None:
            try:
                self._name_check.compare()
            except InputError as disagreement:
                self._end_exchanges(disagreement)
                raise
        if error is None or self._team.all_raised(error):
            self._loop.channels.close()


def _either(own: Any, rivers: Any, names: str) -> Any:
    if (own is ABSENT) == (rivers is ABSENT):
        raise TypeError(f"give {names}, and only one of them")
    return rivers if own is ABSENT else own


def _refuse_if(condition: object, message: str) -> None:
    if condition:
        raise InputError(message)


def _never_again(seconds: float) -> int:
    """A Learner times no rounds."""
    return 1 << 62
