"""DOG inside the user's own MPI program."""

from types import TracebackType
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from dog_mpi.arrays import Array
from dog_mpi.comm.startup import Comm
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.data.labels import LabelReader
from dog_mpi.data.live import checked_features
from dog_mpi.engine.wiring import take_seats, wire
from dog_mpi.errors import DivergedError, InputError
from dog_mpi.learning.losses import make_loss
from dog_mpi.learning.scoring import make_scorer
from dog_mpi.learning.steps import make_steps


class Learner:
    """One node on each rank of `comm`. Keywords are the config's keys, such as `step={"size": 0.1}`.

    Every rank must make one, and take part in every round by `learn_one` or `skip`. Use it in a `with` block, so that
    an exception on one rank ends the job instead of leaving its neighbours waiting.
    """

    def __init__(self, comm: Comm, features: int, **settings: Any) -> None:
        self._team = team = Team(comm)
        config = team.from_root(lambda: _configure(settings, features, team.size))
        seat, _ = take_seats(team, config)
        self._loss = team.on_all(lambda: make_loss(config.loss))
        self._reader = team.on_all(lambda: LabelReader(self._loss.labels, config.data))
        self._steps = team.on_all(lambda: make_steps(config, team.size, config.rounds, seat.rho))
        self._features, self._outputs = int(features), self._reader.labels.outputs
        self._algorithm, self._gossip, *_ = wire(team, config, seat, self._outputs * self._features)
        self._gradient = np.zeros_like(self._algorithm.models)
        self._sample, self._target = np.zeros((1, 1, self._features)), np.ones((1, 1))
        self._count, self._scores = np.zeros(1, dtype=np.int64), np.zeros((2, 1, 1))
        self._scorer = make_scorer(self._algorithm.models, self._gradient, config.loss.l2, self._loss, batch=1)
        self._scorer.load(self._sample, self._target, self._count, *self._scores)
        self.rounds = self.samples = 0
        self.total_loss = 0.0

    @property
    def model(self) -> Array:
        return self._algorithm.models[0].copy()

    @property
    def average_loss(self) -> float:
        """Over this node's own samples."""
        return self.total_loss / self.samples if self.samples else float("nan")

    def predict_one(self, features: Any) -> Any:
        """This node's prediction; nothing is sent."""
        scores = self._algorithm.models.reshape(self._outputs, -1) @ checked_features(features, self._features)
        return self._reader.labels.restore(self._loss.predict(scores[None]))[0].item()

    def learn_one(self, features: Any, label: Any) -> float:
        """Play a round. Returns the loss suffered before learning."""
        self._sample[0, 0], self._target[0, 0] = checked_features(features, self._features), self._reader.target(label)
        return self._play(samples=1)

    def skip(self) -> None:
        """Play a round without a sample: only gossip."""
        self._play(samples=0)

    def _play(self, samples: int) -> float:
        self._count[0], step = samples, self._steps.between(self.rounds, self.rounds + 1)[0]
        self._algorithm.share()
        self._scorer.score(0)
        self._algorithm.learn(self._gradient, step)
        loss = float(self._scores[0, 0, 0])
        self.rounds, self.samples, self.total_loss = self.rounds + 1, self.samples + samples, self.total_loss + loss
        if not np.isfinite(loss):
            raise DivergedError(
                f"the model or its loss stopped being finite in round {self.rounds}, at step size {step:g}"
            )
        return loss

    def close(self) -> None:
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is None:
            self._gossip.close()
        self._team.__exit__(kind, error, trace)


def _configure(settings: dict[str, Any], features: int, ranks: int) -> Config:
    from dog_mpi.config.load import config_of, settings_of
    from dog_mpi.config.resolve import resolve

    chosen = settings_of(settings)
    usable = ("loss.", "topology.", "algorithm.", "step.", "gossip.", "seed", "rounds", "data.classes", "data.positive")
    if unusable := [key for key in chosen if not key.startswith(usable)]:
        raise InputError(f"a Learner has no use for {unusable[0]}")
    config = config_of(chosen | settings_of({"data.features": features}))
    return replace(resolve(config), nodes=ranks, rounds=config.rounds)
