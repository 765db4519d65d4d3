"""Decentralized learning inside the user's own MPI program."""

import math
import warnings
from collections.abc import Hashable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from dog_mpi.api.learner_checks import LossWatch, NameCheck
from dog_mpi.api.learner_file import LearnerFile
from dog_mpi.api.learner_step import Lag, OwnStep
from dog_mpi.api.river_model import RiverModel
from dog_mpi.arrays import Array
from dog_mpi.comm.startup import Comm
from dog_mpi.comm.team import Team
from dog_mpi.config import ResolvedConfig
from dog_mpi.config.keys import KEYS, PAPER_STEP, Trait, significant
from dog_mpi.data.columns.labels import LabelReader
from dog_mpi.data.learner_input import FeatureRow
from dog_mpi.data.learner_labels import LabelSpelling, Probabilities
from dog_mpi.data.samples import Samples
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.setup.class_weights import weighted
from dog_mpi.engine.setup.distribution import distribute
from dog_mpi.engine.setup.initial_values import agree_on_initial_values
from dog_mpi.engine.setup.model_doubt import model_doubt
from dog_mpi.errors import DivergedError, InputError
from dog_mpi.learning.default_step import USUAL_ROUNDS, DefaultStep, rounded
from dog_mpi.learning.losses import kernel_name, make_loss
from dog_mpi.learning.models import make_family
from dog_mpi.learning.steps import make_steps

# An argument that was not given. River's names for them are not keyword-only, since that slows every call.
ABSENT: Any = object()
# For so many samples, River gets None in the place of a class whose spelling is a guess. It leaves those predictions
# out of its metrics, so they must be few.
SPELLING_SAMPLES = 20


class Learner(RiverModel):
    """One node on each rank of `comm`. Keywords are the config's keys, such as `step={"size": 0.1}`.

    `features` is their number, or their names if samples have names. Every rank must make a Learner with
    the same arguments, and take part in every round by `learn_one` or `skip`. Use it in a `with` block, so that an
    exception on one rank ends the job instead of leaving its neighbours waiting.
    """

    def __init__(self, comm: Comm, features: int | Sequence[Hashable], **settings: Any) -> None:
        self._team, self._is_closed = Team(comm), False
        self._arguments = features, settings
        try:
            self._set_up(features, settings)
        except BaseException as error:
            self._team.__exit__(type(error), error, None)
            raise
        self.samples, self.total_loss, self._rounds_added = 0, 0.0, 0

    def _set_up(self, features: int | Sequence[Hashable], settings: dict[str, Any]) -> None:
        team, self._clock = self._team, self._team.clock
        self._row = row = team.on_all(lambda: FeatureRow(features, has_peers=team.size > 1))
        config = team.on_all(lambda: _configure(settings, row.width, team.size))
        self._settings = {name: repr(value) for name, value in significant(config, Trait.LEARNER).items()}
        self._settings["features"] = repr(row.names or row.width)
        for name in ("model.name", "model.start"):  # Rank 0's start counts, and the layout says more than a name.
            self._settings.pop(name, None)
        self._check_agreement(team.broadcast(self._settings))
        hosting, _ = distribute(team, config)
        plain = team.on_all(lambda: make_loss(config.loss))
        reader = team.on_all(lambda: LabelReader(plain.labels, config.data))
        labels, self._label_kind = reader.labels, plain.labels
        self._loss = team.on_all(lambda: weighted(plain, config.loss, labels))
        self._steps = team.on_all(lambda: make_steps(config, team.size, config.rounds, hosting.rho))
        self._is_private = row.is_private = config.privacy.epsilon is not None
        self._family = family = team.on_all(lambda: make_family(config, row.width, labels.outputs))
        team.on_all(lambda: _refuse_unless(not (doubt := model_doubt(config, family)), doubt))
        if family.layout != "linear":
            self._settings["model"] = family.layout
        agree_on_initial_values(team, config.model, family)
        self._loop = RoundLoop(team, config, hosting, family, self._loss)
        self._has_default_step = math.isnan(self._steps.size)
        self._own_step = self._default_step(config) if self._has_default_step else None
        sample = Samples(row.values[None, None], np.ones((1, 1)), np.zeros(1, dtype=np.int64))
        # Memory views read and write single numbers several times faster than arrays do.
        self._target, self._count = sample.labels[0].data, sample.counts.data
        self._suffered = self._loop.load(sample, 1).losses[0].data
        self._scores = family.row_scorer(self._loop.models.rows[0], self._loop.buffers[0])
        self._step, self._weight = self._steps.between(0, 1), 1.0
        self._is_logistic = kernel_name(plain) == "logistic"
        self._loss_watch = LossWatch(self._loss, labels.outputs)
        shares_models = team.size > 1 and bool(self._loop.channels.talks_every)
        self._name_check = NameCheck(team, row, shares_models and not (row.names or self._is_private))
        self._spelling = LabelSpelling(reader, config.data.classes is not None, _has_classes_as_text(settings))
        self._targets = self._spelling.targets

    def _default_step(self, config: ResolvedConfig) -> OwnStep | None:
        """Sets the size that all ranks share. Returns what adapts it to this node's samples, if they have a say."""
        rule = DefaultStep(config, self._family, self._loss)
        size = rounded(rule.size(config.rounds or USUAL_ROUNDS)) if self._loop.chosen.kind.uses_step else PAPER_STEP
        self._steps = self._steps._replace(size=size)
        if self._is_private or not self._loop.chosen.kind.uses_step:
            return None
        lag = Lag(self._loss, self._family.outputs, rule.shares.target)
        self._loop.add_stage(own := OwnStep(rule, lag, size, self._row.values, self._loop.scorer.gradient))
        return own

    def _check_agreement(self, first: dict[str, str]) -> None:
        def check() -> None:
            for name in sorted(first.keys() | self._settings.keys()):
                own, theirs = (settings.get(name, "its default") for settings in (self._settings, first))
                if own != theirs:
                    raise InputError(
                        f"every rank's Learner needs the same {name}, but rank 0 has {theirs} "
                        f"and rank {self._team.rank} has {own}"
                    )

        self._team.on_all(check)

    @property
    def rounds(self) -> int:
        """Those played so far. Setting it moves the schedule of the steps, and nothing else."""
        return self._team.clock.round + self._rounds_added

    @rounds.setter
    def rounds(self, rounds: int) -> None:
        self._rounds_added = rounds - self._team.clock.round

    @property
    def model(self) -> Array:
        """A copy of the parameters. A linear model's weights for each score are in the order of the features."""
        return self._loop.models.rows[0].copy()

    def module(self) -> Any:
        """A new `torch.nn.Module` in evaluation mode that holds this node's model, if that was built as one."""
        return self._family.module(self._loop.models.rows[0], self._loop.buffers[0])

    @property
    def average_loss(self) -> float:
        """Over this node's own samples."""
        return self.total_loss / self.samples if self.samples else math.nan

    def predict_one(self, features: Any = ABSENT, x: Any = ABSENT) -> Any:
        """This node's prediction; nothing is sent. `x` is River's name for `features`."""
        if features is ABSENT or x is not ABSENT:
            features = _either(features, x, "features or x")
        try:
            scores = self._scores(self._row.read(features))
            if self._is_logistic and math.isfinite(score := scores.item()):
                place = score > 0
            elif self._label_kind == "numbers":
                return self._loss.predict(self._finite(scores)[None]).item()
            else:
                prediction = self._loss.predict(self._finite(scores)[None]).item()
                place = prediction > 0 if self._label_kind == "binary" else int(prediction)
        except Exception as error:
            self._excuse(error, "has no prediction")
            return None
        if place in self._spelling.guessed and self._is_driven_by_river and self.samples < SPELLING_SAMPLES:
            return None  # A class that no label stands for would be one more class in a metric such as macro F1.
        return self._classes(features)[place]

    def _finite(self, scores: Array) -> Array:
        """A NaN would pass for a vote for the first class."""
        if not math.isfinite(sum(scores.tolist())):
            raise self._divergence("the model's score is not finite")
        return scores

    def _classes(self, features: Any) -> list[Any]:
        """For the row that was read last."""
        if self._row.was_read_by_name or self._is_driven_by_river:
            return self._spelling.names_for(features)
        return self._spelling.names_for_arrays

    def predict_proba_one(self, features: Any = ABSENT, x: Any = ABSENT) -> dict[Any, float]:
        """Each class's probability, by its label."""
        features = _either(features, x, "features or x")
        if self._label_kind == "numbers":
            raise InputError("predict_proba_one needs classes, and this loss takes numbers")
        try:
            shares = self._loss.probabilities(self._finite(self._scores(self._row.read(features))))
        except Exception as error:
            self._excuse(error, "has no prediction")
            return {}
        probabilities = Probabilities(zip(self._classes(features), shares.tolist(), strict=True))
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
                self._target[0] = self._targets[label]
            except (KeyError, TypeError):
                # Under privacy, one label must not decide how a later one that merely equals it is read.
                self._target[0] = self._spelling.target(label, remember=not self._is_private)
        except Exception as error:
            self._excuse(error, "teaches nothing")
            self._row.values[:] = 0
            self._weigh(0.0)
            self._play(1)  # With noise, unlike `skip`.
            return math.nan
        if self._own_step:
            self._own_step.meet(self.samples, self.total_loss, self._target[0], self._weight)
        loss = self._play(1)
        self.samples += 1
        self.total_loss += loss
        if not (-math.inf < loss <= self._loss_watch.threshold or self._is_private):
            self._check_loss(loss)
        return loss

    def _check_loss(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise self._divergence()
        if self._loss_watch.has_blown_up(loss, self._target[0], self._weight, self.samples):
            raise self._divergence(f"the loss blew up to {loss:.3g}")

    def _weigh(self, weight: Any) -> None:
        if not (isinstance(weight, Real | Decimal | np.bool_) and 0 <= float(weight) < math.inf):
            raise ValueError(f"the weight w must be a finite number, 0 or more, not {weight!r}")
        self._weight = float(weight)
        self._loop.scorer.weigh(self._weight)

    def _excuse(self, error: Exception, outcome: str) -> None:
        """Under privacy a faulty sample only warns, since the neighbours would see this rank stop."""
        if not self._is_private or isinstance(error, InputError):
            raise error
        warnings.warn(f"a sample on rank {self._team.rank} {outcome}: {error}", stacklevel=3)

    def skip(self) -> None:
        """Play a round without a sample: only gossip."""
        self._play(0)

    def _play(self, samples: int) -> float:
        if self._is_closed:
            raise InputError("this Learner is closed")
        if self._clock.round >= self._name_check.due:
            self._name_check.compare()
        if self._steps.decays:
            self._step = self._steps.between(self.rounds, self.rounds + 1)
        self._count[0] = samples
        if self._is_private:
            with np.errstate(all="ignore"):
                self._loop.play(self._step, _never_again)
            if not self._loop.models.are_finite():  # The loss has no noise, so it has no say.
                raise self._divergence()
        else:
            self._loop.play(self._step, _never_again)
        return self._suffered[0]

    def _divergence(self, what: str = "the model or its loss stopped being finite") -> DivergedError:
        return DivergedError(f"{what} in round {self.rounds}, at step size {self._step[0]:g}")

    def save(self, path: str | Path) -> None:
        """Write this node's state to an .npz file. All ranks call it, each with its own path or with `{node}` in it."""
        LearnerFile(path, self._team, self._settings).write(self._state())

    def _state(self) -> dict[str, Any]:
        if not self._is_closed:
            self._name_check.compare()
        totals = {
            "step_size": self._steps.size,
            "rounds": self.rounds,
            "samples": self.samples,
            "total_loss": self.total_loss,
        }
        state = totals | self._row.save() | self._spelling.save() | self._loop.save()
        state |= self._own_step.save() if self._own_step else {}
        if (frozen := self._family.initial.frozen).size:
            state["frozen"] = frozen
        return state

    def load(self, path: str | Path) -> Self:
        """Go on from what `save` wrote, in a new Learner with the same arguments. All ranks call it together."""
        saved = self._team.on_all(lambda: LearnerFile(path, self._team, self._settings).read())
        self._team.on_all(lambda: _refuse_unless(not self.rounds, "only a Learner that has played no round can load"))
        same_round = not self._team.differs(int(saved["rounds"]) << 1)
        self._team.on_all(lambda: _refuse_unless(same_round, "the ranks' files were saved after different rounds"))
        return self._restore(saved)

    def _restore(self, saved: dict[str, Array]) -> Self:
        self._loop.restore(saved)
        if self._has_default_step:
            self._restore_default_step(saved)
        if "frozen" in saved:
            self._family.begin_with(self._family.initial._replace(frozen=saved["frozen"]))
        self._rounds_added = 0
        self._team.clock.round, self.samples, self.total_loss = (
            saved[name].item() for name in ("rounds", "samples", "total_loss")
        )
        self._row.restore(saved)
        self._spelling.restore(saved)
        return self

    def _restore_default_step(self, saved: dict[str, Array]) -> None:
        """A file that was saved with a step.size goes on with that, as does one from when 0.3 was the default."""
        self._steps = self._steps._replace(size=saved["step_size"].item())
        self._step = self._steps.between(0, 1)
        if self._own_step and not self._own_step.restore(saved):
            self._own_step, self._settings["step.size"] = None, repr(self._steps.size)

    def _get_params(self) -> dict[str, Any]:
        """River's wrappers hand these back to `clone`."""
        return dict(self._arguments[1])

    def clone(self, new_params: Mapping[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """As in River: a new Learner with the same arguments but for `new_params`, which all ranks make together.

        It has learnt nothing, unless `include_attributes`. It must be closed by itself.
        """
        from dog_mpi.api.in_memory import flattened

        _refuse_unless(not self._is_closed, "this Learner is closed")
        _refuse_unless(not (new_params and include_attributes), "what a Learner has learnt suits only its own keys")
        features, settings = self._arguments
        clone = type(self)(self._team.comm, features, **(flattened(settings) | flattened(dict(new_params or {}))))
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
        self._is_closed = True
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


def _refuse_unless(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


def _has_classes_as_text(settings: Mapping[str, Any]) -> bool:
    """The config turns them all into text."""
    classes = settings.get("data.classes", (settings.get("data") or {}).get("classes"))
    return isinstance(classes, Sequence) and any(isinstance(name, str) for name in classes)


def _never_again(seconds: float, waiting: float) -> int:
    """A Learner times no rounds."""
    return 1 << 62


def _configure(settings: dict[str, Any], features: int, ranks: int) -> ResolvedConfig:
    from dog_mpi.api.in_memory import flattened, is_code
    from dog_mpi.config.load import config_of, settings_of
    from dog_mpi.config.resolve import resolve
    from dog_mpi.support.plugins import register

    chosen = settings_of(
        {key: register(value) if is_code(value) else value for key, value in flattened(settings).items()}
    )
    for name in chosen:
        if Trait.LEARNER not in KEYS[".".join(name.split(".")[:2])].traits:
            raise InputError(f"a Learner has no use for {name}")
    config = config_of(chosen | settings_of({"data.features": features}))
    return replace(resolve(config, lambda config: ranks), rounds=config.rounds)
