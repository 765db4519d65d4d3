"""Decentralized learning inside the user's own MPI program."""

import math
import sys
from collections.abc import Hashable, Sequence
from functools import cache
from pathlib import Path
from types import TracebackType
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
from msgspec.structs import replace

from dog_mpi.arrays import Array
from dog_mpi.comm.startup import Comm
from dog_mpi.comm.team import Team
from dog_mpi.config import ResolvedConfig
from dog_mpi.config.keys import KEYS, Trait, significant
from dog_mpi.config.paths import node_path
from dog_mpi.data.columns.labels import LabelReader
from dog_mpi.data.learner_input import FeatureRow
from dog_mpi.data.samples import Samples
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.setup.class_weights import weighted
from dog_mpi.engine.setup.distribution import distribute
from dog_mpi.errors import DivergedError, InputError
from dog_mpi.learning.losses import kernel_name, make_loss
from dog_mpi.learning.models import make_family
from dog_mpi.learning.steps import make_steps
from dog_mpi.support.files import replacing, writing

FORMAT_VERSION = 1
REMEMBERED_LABELS = 4096


class Learner:
    """One node on each rank of `comm`. Keywords are the config's keys, such as `step={"size": 0.1}`.

    `features` is their number, or their names if samples come as dictionaries. Every rank must make a Learner with
    the same arguments, and take part in every round by `learn_one` or `skip`. Use it in a `with` block, so that an
    exception on one rank ends the job instead of leaving its neighbours waiting.
    """

    _supervised = True  # River's evaluation asks for this.

    def __init__(self, comm: Comm, features: int | Sequence[Hashable], **settings: Any) -> None:
        self._team, self._is_closed = Team(comm), False
        try:
            self._set_up(features, settings)
        except BaseException as error:
            self._team.__exit__(type(error), error, None)
            raise
        self.samples, self.total_loss, self._rounds_added = 0, 0.0, 0

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """River's metrics ask by `isinstance` whether a model is a classifier or a regressor."""
        if "river.base" not in sys.modules or not hasattr(self, "_labels"):
            return type(self)
        kind: Any = type(self)
        return _known_to_river(kind, "Regressor" if self._labels.kind == "numbers" else "Classifier")

    def _set_up(self, features: int | Sequence[Hashable], settings: dict[str, Any]) -> None:
        team = self._team
        self._row = row = team.on_all(lambda: FeatureRow(features))
        config = team.on_all(lambda: _configure(settings, row.width, team.size))
        self._settings = {name: repr(value) for name, value in significant(config, Trait.LEARNER).items()}
        self._settings["features"] = repr(row.names or row.width)
        self._check_agreement(team.broadcast(self._settings))
        hosting, _ = distribute(team, config)
        plain = team.on_all(lambda: make_loss(config.loss))
        self._reader = team.on_all(lambda: LabelReader(plain.labels, config.data))
        self._labels = labels = self._reader.labels
        self._loss = team.on_all(lambda: weighted(plain, config.loss, labels))
        self._steps = team.on_all(lambda: make_steps(config, team.size, config.rounds, hosting.rho))
        family = team.on_all(lambda: make_family(config, row.width, labels.outputs))
        self._loop = RoundLoop(team, config, hosting, family, self._loss)
        sample = Samples(row.values[None, None], np.ones((1, 1)), np.zeros(1, dtype=np.int64))
        # Memory views read and write single numbers several times faster than arrays do.
        self._target, self._count = sample.labels[0].data, sample.counts.data
        self._suffered = self._loop.load(sample, 1).losses[0].data
        self._scores = family.row_scorer(self._loop.models.rows[0])
        self._targets: dict[Hashable, float] = {}
        self._step = self._steps.between(0, 1)
        self._is_logistic = kernel_name(plain) == "logistic"
        targets = np.array([-1.0, 1.0]) if labels.kind == "binary" else np.arange(labels.outputs)
        self._class_names = labels.restore(targets).tolist()
        self._speaks_river = labels.kind == "binary" and config.data.classes is None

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
        return self._loop.models.rows[0].copy()

    @property
    def average_loss(self) -> float:
        """Over this node's own samples."""
        return self.total_loss / self.samples if self.samples else math.nan

    def predict_one(self, features: Any) -> Any:
        """This node's prediction; nothing is sent."""
        scores = self._scores(self._row.read(features))
        if self._is_logistic:
            return self._classes(features)[scores.item() > 0]
        prediction = self._loss.predict(scores[None]).item()
        if self._labels.kind == "numbers":
            return prediction
        return self._classes(features)[prediction > 0 if self._labels.kind == "binary" else int(prediction)]

    def _classes(self, features: Any) -> Sequence[Any]:
        """Undeclared classes are -1 and 1. For dictionaries they are River's False and True, until a label is -1."""
        return (False, True) if self._speaks_river and isinstance(features, dict) else self._class_names

    def predict_proba_one(self, features: Any) -> dict[Any, float]:
        """Each class's probability, by its label."""
        if self._labels.kind == "numbers":
            raise InputError("predict_proba_one needs classes, and this loss takes numbers")
        probabilities = self._loss.probabilities(self._scores(self._row.read(features)))
        return dict(zip(self._classes(features), probabilities.tolist(), strict=True))

    def learn_one(self, features: Any, label: Any) -> float:
        """Play a round. Returns the loss suffered before learning."""
        self._row.read(features)
        try:
            self._target[0] = self._targets[label]
        except (KeyError, TypeError):
            self._target[0] = self._new_target(label)
        return self._play(1)

    def _new_target(self, label: Any) -> float:
        target = self._reader.target(label)
        self._speaks_river = self._speaks_river and label != -1
        if self._labels.kind != "numbers" and isinstance(label, Hashable) and len(self._targets) < REMEMBERED_LABELS:
            self._targets[label] = target
        return target

    def skip(self) -> None:
        """Play a round without a sample: only gossip."""
        self._play(0)

    def _play(self, samples: int) -> float:
        if self._is_closed:
            raise InputError("this Learner is closed")
        if self._steps.decays:
            self._step = self._steps.between(self.rounds, self.rounds + 1)
        self._count[0] = samples
        self._loop.play(self._step, _never_again)
        loss = self._suffered[0]
        self.samples += samples
        self.total_loss += loss
        if not math.isfinite(loss):
            raise DivergedError(
                f"the model or its loss stopped being finite in round {self.rounds}, at step size {self._step[0]:g}"
            )
        return loss

    def save(self, path: str | Path) -> None:
        """Write this node's state to an .npz file. All ranks call it, each with its own path or with `{node}` in it."""
        counts = {"format_version": FORMAT_VERSION, "node": self._team.rank, "nodes": self._team.size}
        counts |= {"rounds": self.rounds, "samples": self.samples, "speaks_river": self._speaks_river}
        record: dict[str, Any] = counts | {"total_loss": self.total_loss, "settings": list(self._settings.items())}
        record |= {"names": [repr(name) for name in self._row.names]} | self._loop.save()
        own = self._own_path(path)
        with writing(str(own)), replacing(own, "wb", durable=True) as file:
            np.savez(file, **record)

    def load(self, path: str | Path) -> Self:
        """Go on from what `save` wrote, in a new Learner with the same arguments. All ranks call it together."""
        saved = self._team.on_all(lambda: self._read(self._own_path(path)))
        self._team.on_all(
            lambda: self._refuse_unless(not self.rounds, "only a Learner that has played no round can load")
        )
        same_round = not self._team.differs(int(saved["rounds"]) << 1)
        self._team.on_all(lambda: self._refuse_unless(same_round, "the ranks' files were saved after different rounds"))
        self._loop.restore(saved)
        self._rounds_added = 0
        self._team.clock.round, self.samples, self.total_loss = (
            saved[name].item() for name in ("rounds", "samples", "total_loss")
        )
        self._speaks_river = saved["speaks_river"].item()
        self._row.expect(saved["names"].tolist())
        return self

    def _own_path(self, path: str | Path) -> Path:
        return Path(node_path(str(path), self._team.rank) if "{node" in str(path) else path).expanduser()

    def _read(self, path: Path) -> dict[str, Array]:
        try:
            with np.load(path) as file:
                saved = dict(file)
            version, place, settings = (
                saved["format_version"],
                (saved["node"], saved["nodes"]),
                dict(saved["settings"].tolist()),
            )
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise InputError(f"cannot load a Learner from {path}: {error}") from error
        self._refuse_unless(
            version <= FORMAT_VERSION, f"{path} has format version {version}; upgrade dog_mpi to read it"
        )
        self._refuse_unless(place == (self._team.rank, self._team.size), f"{path} holds node {place[0]} of {place[1]}")
        for name in sorted(settings.keys() | self._settings.keys()):
            is_free = name in KEYS and Trait.FREE in KEYS[name].traits
            self._refuse_unless(
                is_free or settings.get(name) == self._settings.get(name), f"{path} was saved with another {name}"
            )
        return saved

    @staticmethod
    def _refuse_unless(condition: Any, message: str) -> None:
        if not condition:
            raise InputError(message)

    def close(self) -> None:
        """All ranks call it. A second call does nothing."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._is_closed:
            return
        self._is_closed = True
        if error is None or self._team.all_raised(error):
            try:
                self._loop.channels.close()
            except InputError as disagreement:
                self._team.__exit__(InputError, disagreement, None)
                raise
        self._team.__exit__(kind, error, trace)


@cache
def _known_to_river(kind: type, role: str) -> type:
    return getattr(sys.modules["river.base"], role).register(type(kind.__name__, (kind,), {}))


def _never_again(seconds: float, waiting: float) -> int:
    """A Learner times no rounds."""
    return 1 << 62


def _configure(settings: dict[str, Any], features: int, ranks: int) -> ResolvedConfig:
    from dog_mpi.config.load import config_of, settings_of
    from dog_mpi.config.resolve import resolve
    from dog_mpi.support.plugins import register

    chosen = settings_of(
        {key: register(value) if isinstance(value, type) else value for key, value in settings.items()}
    )
    for name in chosen:
        if Trait.LEARNER not in KEYS[".".join(name.split(".")[:2])].traits:
            raise InputError(f"a Learner has no use for {name}")
    config = config_of(chosen | settings_of({"data.features": features}))
    return replace(resolve(config, lambda config: ranks), rounds=config.rounds)
