"""The round loop, for runs and for `Learner`: the loop scores, then the algorithm learns."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dog_mpi.arrays import Array, prefixed, under
from dog_mpi.comm.channels import Channels
from dog_mpi.comm.gossip import Gossip
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.data.streams.base import Block, SparseBlock
from dog_mpi.engine.round.algorithm_state import AlgorithmState
from dog_mpi.engine.round.stages import Downtime, Noise, Projection, Rescoring, Round, Stage
from dog_mpi.engine.setup.distribution import Hosting
from dog_mpi.errors import ContractError
from dog_mpi.kernels.check import check_kernels
from dog_mpi.learning.algorithms import find_algorithm, row_width
from dog_mpi.learning.context import Context
from dog_mpi.learning.domains import make_domain
from dog_mpi.learning.losses import Loss, make_scorer
from dog_mpi.support.memory import require_memory

MODEL_COPIES = 8  # The models, their gradient, a sample, the mixing table, and four to measure their disagreement.
Timer = Callable[[float, float], int]  # See Clock.rounds.


class Outcomes(NamedTuple):
    """What scoring a block fills in."""

    losses: Array  # (rounds, nodes)
    qualities: Array  # (rounds, nodes)
    scores: Array  # (nodes, samples, outputs)


class RoundLoop:
    """All ranks make it together. `load` a block of samples, then `play` its rounds."""

    def __init__(
        self,
        team: Team,
        config: Config,
        hosting: Hosting,
        loss: Loss,
        shape: tuple[int, int],
        first_models: Array | None = None,
    ) -> None:
        """`shape` is that of one model: its outputs and features."""
        self._config, self._loss, self._hosting, self._shape, self.clock = config, loss, hosting, shape, team.clock
        self.chosen = team.on_all(lambda: find_algorithm(config))
        kind = self.chosen.kind
        self.channels = Channels(team, config, hosting.nodes, hosting.graphs, kind.__name__, kind.talks_to)
        team.on_all(lambda: self._build(first_models))
        self.channels.connect()

    def _build(self, first_models: Array | None) -> None:
        config, nodes, (outputs, features), (kind, options, _) = (
            self._config,
            self._hosting.nodes,
            self._shape,
            self.chosen,
        )
        shape, domain = (len(nodes), outputs * features), make_domain(config.domain)
        check_kernels()
        require_memory(
            8 * MODEL_COPIES * shape[0] * shape[1], f"{shape[0]:,} nodes of {shape[1]:,} parameters on one rank"
        )
        models = np.zeros(shape) if first_models is None else first_models
        if domain:
            domain.project(models)
        self.algorithm = algorithm = kind.__new__(kind)
        algorithm.context = Context(config, nodes, self._hosting.rho, features, self.clock, self._evaluate)
        kind.__init__(algorithm, models, Gossip(self.channels, row_width(kind, shape[1])), **options)
        self.state, self.models = AlgorithmState(algorithm, shape), algorithm.models
        is_private = config.privacy.epsilon is not None
        scoring = self.models, self._loss, config.loss.l2, outputs, config.data.batch
        self.scorer = make_scorer(*scoring, config.privacy.clip if is_private else None)
        self.stages: list[Stage] = []
        self._round = Round(algorithm.share, self.scorer.score, algorithm.learn)
        self.has_scaled_models = False
        if is_private:
            self.add_stage(Noise(self.scorer.gradient, config.privacy, config.data.batch))
        if domain:
            self.add_stage(Projection(self.models, domain))
        if self.channels.faults and config.faults.node_downtime:
            self.add_stage(Downtime(self.state, self.channels.faults, nodes, self.clock))
        if config.scoring == "after-update":
            self.add_stage(Rescoring(make_scorer(*scoring), self.clock))

    def add_stage(self, stage: Stage) -> None:
        self.stages.append(stage)
        self._round = stage.around(self._round)

    @property
    def takes_factored_gradient(self) -> bool:
        return getattr(self.algorithm.learn, "takes_factored_gradient", False) and not self.stages

    def load(self, block: Block | SparseBlock, rounds: int) -> Outcomes:
        losses, qualities = np.empty((2, rounds, len(self.models)))
        outcomes = Outcomes(losses, qualities, np.zeros((*block.labels.shape, self._shape[0])))
        self.scorer.load(block, *outcomes)
        for stage in self.stages:
            stage.load(block, outcomes)
        self._factored = None
        if self.scorer.can_factor and self.takes_factored_gradient:
            self._factored = self._round._replace(score=self.scorer.score_factored)
        return outcomes

    def play(self, steps: list[float], timer: Timer, factored: bool = True) -> None:
        """The loaded block's rounds. Unless `factored`, the last gradient is then in `scorer.gradient`."""
        if factored and self._factored:
            (share, score, learn), gradient = self._factored, self.scorer.factored
        else:
            (share, score, learn), gradient = self._round, self.scorer.gradient  # type: ignore[assignment]
        for index, step in enumerate(self.clock.rounds(steps, timer)):
            share()
            score(index)
            learn(gradient, step)
        if self.algorithm.models is not self.models:
            self.channels.refuse("it must update self.models in place, as in `self.models[:] = ...`")
        self.channels.check_mixed()

    def _evaluate(self, points: Array, losses: Array, gradient: Array) -> None:
        if not self.clock.is_in_round or self.scorer.scored != self.clock.round:
            self.channels.refuse("only learn may call context.evaluate, once the round's models have been played")
        if self._config.privacy.epsilon is not None:
            self.channels.refuse("under privacy.epsilon it may not call context.evaluate, whose results have no noise")
        if points.shape[:: points.ndim - 1 or 1] != self.models.shape or points.ndim > 3:
            nodes, parameters = self.models.shape
            self.channels.refuse(
                f"evaluate takes the shape ({nodes}, {parameters}) or ({nodes}, k, {parameters}), not {points.shape}"
            )
        self.scorer.evaluate(self.clock.index, points, losses, gradient)

    def current_models(self) -> Array:
        """On sparse data, `models` may still lack the penalty's decay."""
        return self.models * self.scorer.scales[:, None] if self.has_scaled_models else self.models

    def node_columns(self) -> dict[str, Array]:
        columns = {name: np.asarray(column, dtype=float) for name, column in self.algorithm.node_columns().items()}
        if wrong := [name for name, column in columns.items() if column.shape != (len(self.models),)]:
            raise ContractError(
                f"{self.chosen.kind.__name__}.node_columns must give {wrong[0]!r} one number for each node"
            )
        return columns

    def seek(self, round: int) -> None:
        """Go on after this round."""
        self.clock.round = self.scorer.scored = round

    def save(self) -> dict[str, Array]:
        """All that carries over between rounds: arrays with one row for each node, and numbers."""
        scaled = {"scales": self.scorer.scales, "squares": self.scorer.squares} if self.has_scaled_models else {}
        return prefixed("algorithm.", self.state.arrays()) | prefixed("channel.", self.channels.save()) | scaled

    def restore(self, saved: dict[str, Array]) -> None:
        """All ranks call it together."""
        self.state.restore(under("algorithm.", saved))
        self.scorer.scales[:] = saved.get("scales", 1)
        if self.has_scaled_models and "squares" in saved:
            self.scorer.squares[:] = saved["squares"]
        else:
            self.scorer.apply_scales()
        self.channels.restore(under("channel.", saved))
