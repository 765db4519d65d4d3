"""The round loop, for runs and for `Learner`: the loop scores, then the algorithm learns."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dog_mpi.arrays import Array, prefixed, under
from dog_mpi.comm.channels import Channels
from dog_mpi.comm.gossip import Gossip
from dog_mpi.comm.routes.mixing_rule import ChannelFacts, MixingRule
from dog_mpi.comm.team import Team
from dog_mpi.comm.trace import Trace
from dog_mpi.config import ResolvedConfig
from dog_mpi.data.samples import Samples, SparseSamples
from dog_mpi.engine.round.algorithm_state import AlgorithmState
from dog_mpi.engine.round.footprint import WEIGHT_BYTES, family_bytes, loop_bytes, undeclared_bytes, writing_bytes
from dog_mpi.engine.round.hosted_models import HostedModels, ScaledModels
from dog_mpi.engine.round.liars import Liars
from dog_mpi.engine.round.own_changes import OwnChanges, objection_to_changes
from dog_mpi.engine.round.stages import Downtime, LateLabels, Noise, Outcomes, Projection, Rescoring, RoundCalls, Stage
from dog_mpi.engine.round.statistics import MixedStatistics
from dog_mpi.errors import ContractError, InputError
from dog_mpi.graphs.layout import Hosting
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import Scorer
from dog_mpi.kernels.check import check_kernels
from dog_mpi.learning.algorithms import find_algorithm
from dog_mpi.learning.context import Context
from dog_mpi.learning.domains import make_domain
from dog_mpi.learning.losses import Loss
from dog_mpi.learning.models.base import HostedNodes, ModelFamily
from dog_mpi.learning.noise import make_mechanism
from dog_mpi.learning.rules import make_rule, rule_class
from dog_mpi.support.units import counted

Timer = Callable[[float, float], int]  # See Clock.rounds.


class RoundLoop:
    """All ranks make it together. `load` the samples of some rounds, then `play` those rounds.

    `clock.round` is the only count of the rounds: all else that needs the round reads it there.
    """

    def __init__(
        self,
        team: Team,
        config: ResolvedConfig,
        hosting: Hosting,
        family: ModelFamily,
        loss: Loss,
        first_models: Array | None = None,
    ) -> None:
        self._family, self._mechanism, self.clock = family, make_mechanism(config.privacy), team.clock
        self.notes: list[str] = []  # For the summary.
        self.chosen = team.on_all(lambda: find_algorithm(config))
        audience, owner = self.chosen.audience, self.chosen.kind.__name__
        graphs = hosting.graphs if audience.uses_graph else []
        trace = Trace(self.clock, self._has_scored) if config.network.is_simulated else None
        liars = partial(Liars, config, hosting.nodes, self.clock, loss.labels, family.outputs)
        self._liars = team.on_all(liars) if config.liars.nodes else None
        lie = self._liars.as_sent if self._liars and self._liars.change_rows else None
        rule = partial(self._make_rule, config, graphs, first_models)
        self.channels = Channels(team, config, hosting.nodes, graphs, owner, audience.takes_mean, trace, rule, lie)
        gossip = team.on_all(lambda: self._open(config, hosting))
        self.channels.build(lambda: self._build(config, hosting, loss, gossip, first_models))

    def _make_rule(
        self, config: ResolvedConfig, graphs: list[Links], first_models: Array | None, width: int
    ) -> MixingRule:
        budget, start = self.channels.budget, self._family.start()
        channel = ChannelFacts(config, graphs, width, self.clock, budget, start, first_models, self._losses_at)
        return make_rule(channel)

    def _open(self, config: ResolvedConfig, hosting: Hosting) -> Gossip:
        hosted, parameters = len(hosting.nodes), self._family.parameters
        if (reason := self.chosen.kind.needs_convex_model) and not self._family.is_convex:
            raise InputError(
                f"algorithm.name={config.algorithm.name} needs a convex model, such as linear or fourier: {reason}"
            )
        check_kernels()
        needed = loop_bytes(config, self.chosen.kind, hosted, parameters) + family_bytes(self._family, hosted)
        needed += WEIGHT_BYTES * sum(len(links.weights) for links in hosting.graphs)
        self.channels.budget.add(needed, f"{counted(hosted, 'node')} of {parameters:,} parameters on one rank")
        return Gossip(self.channels, self.chosen.row_width(parameters))

    def _build(
        self, config: ResolvedConfig, hosting: Hosting, loss: Loss, gossip: Gossip, first_models: Array | None
    ) -> None:
        family, mechanism, domain = self._family, self._mechanism, make_domain(config.domain)
        hosted, parameters = len(hosting.nodes), family.parameters
        kind, overlap = self.chosen.kind, self.channels.overlap
        models = np.zeros((hosted, parameters)) if first_models is None else first_models
        if first_models is None and (start := family.start()).any():  # Zeros that are never written take no memory.
            models[:] = start
        if domain:
            domain.project(models)
        context = Context(
            config, hosting.nodes, hosting.rho, family.features, family.start(), self.clock, self._evaluate
        )
        if getattr(kind.learn, "takes_factored_gradient", False):
            overlap.rule_out("takes_factored_gradient, which lets the loop scale the models in silent rounds")
        overlap.begin(starts_at_zero=first_models is None and not models[0].any(), every_counts=kind.every_counts)
        self.algorithm = overlap.algorithm = algorithm = self.chosen.build(models, gossip, context)
        self.state = AlgorithmState(algorithm, (hosted, parameters))
        self.models = HostedModels(algorithm.models, 0 if family.inputs == family.features else family.inputs)
        self.buffers = np.tile(family.initial.buffers, (hosted, 1))
        further = undeclared_bytes(algorithm) + writing_bytes(self.state.arrays())
        self.channels.budget.add(further, f"the arrays of {kind.__name__} on one rank")
        scoring = algorithm.models, loss, config.loss.l2, config.data.batch
        nodes = HostedNodes(hosting.nodes, self.buffers, config.seed, self.clock)
        self.scorer = family.scorer(*scoring, clip := mechanism.clip if mechanism else None, nodes)
        self.stages: list[Stage] = []
        self._calls = RoundCalls(algorithm.share, self.scorer.score, algorithm.learn)
        if family.changed_parameter and not objection_to_changes(config, self.chosen):
            self.add_stage(OwnChanges(self.scorer, algorithm, self.channels))
        if mechanism:
            self.add_stage(Noise(self.scorer.gradient, mechanism.deviation, config.data.batch))
        self._late_labels = None
        if config.data.label_delay:
            self._late_labels = LateLabels(family.scorer(*scoring, clip, nodes._replace(learns=False)))
            self.add_stage(self._late_labels)
        if self._mixes_statistics(config):
            self.add_stage(MixedStatistics(config, family, self.buffers, self.channels, hosting.is_directed))
        if domain:
            self.add_stage(Projection(algorithm.models, domain))
        if self.channels.faults and config.faults.node_downtime:
            self.add_stage(Downtime(self._node_state, self.channels.faults, hosting.nodes, self.clock))
        if config.scoring == "after-update":
            self.add_stage(Rescoring(family.scorer(*scoring, None, nodes._replace(learns=False)), self.clock))

    def _mixes_statistics(self, config: ResolvedConfig) -> bool:
        if not (config.model.mix_statistics and len(self._family.statistics) and self.channels.talks_every):
            return False
        if judges_models := rule_class(config.gossip.rule).keeps_records and self.chosen.audience.uses_graph:
            self.notes.append(f"gossip.rule={config.gossip.rule} judges only models, so each node kept its statistics")
        return not judges_models

    def add_stage(self, stage: Stage) -> None:
        self.stages.append(stage)
        self._calls = stage.around(self._calls)

    def suit_sparse_samples(self) -> None:
        """Give the models the form in which silent rounds are cheap, if it can serve. Add no stage afterwards."""
        every = self.channels.talks_every
        if every != 1 and self.scorer.steps_sparsely and self._takes_factored_gradient:
            self.models = ScaledModels(self.models.rows, self.scorer, every)

    @property
    def _takes_factored_gradient(self) -> bool:
        return getattr(self.algorithm.learn, "takes_factored_gradient", False) and not self.stages

    def load(self, samples: Samples | SparseSamples, rounds: int, late: Samples | None = None) -> Outcomes:
        """Under late labels, these rounds score `samples` and learn from `late`."""
        learnt, outcomes = self._load_into(self.scorer, late or samples, rounds)
        for stage in self.stages:
            stage.load(learnt, outcomes)
        self._factored_calls = None
        if self.scorer.can_factor and self._takes_factored_gradient:
            self._factored_calls = self._calls._replace(score=self.scorer.score_factored)
        return self._load_into(self._late_labels.scorer, samples, rounds)[1] if self._late_labels else outcomes

    def _load_into(
        self, scorer: Scorer, samples: Samples | SparseSamples, rounds: int
    ) -> tuple[Samples | SparseSamples, Outcomes]:
        samples = self._liars.as_learnt(samples) if self._liars else samples
        losses, qualities = np.empty((2, rounds, len(samples.counts)))
        outcomes = Outcomes(losses, qualities, np.zeros((*samples.labels.shape, self._family.outputs)))
        scorer.load(samples, *outcomes)
        return samples, outcomes

    def play(self, steps: list[float], timer: Timer, factored: bool = True) -> None:
        """The loaded rounds. Unless `factored`, the last gradient is then in `scorer.gradient`."""
        scorer = self.scorer
        if factored and self._factored_calls:
            (share, score, learn), gradient = self._factored_calls, scorer.factored
        else:
            (share, score, learn), gradient = self._calls, scorer.gradient  # type: ignore[assignment]
        scorer.scored_index = -1
        for index, step in enumerate(self.clock.rounds(steps, timer)):
            share()
            score(index)
            learn(gradient, step)
        if self.algorithm.models is not self.models.rows:
            self.channels.refuse("it must update self.models in place, as in `self.models[:] = ...`")
        self.channels.check_mixed()

    def _has_scored(self) -> bool:
        """Whether a round is in play, and its samples have been scored."""
        return self.clock.is_in_round and self.scorer.scored_index == self.clock.index

    def _evaluate(self, points: Array, losses: Array, gradient: Array) -> None:
        if not self._has_scored():
            self.channels.refuse("only learn may call context.evaluate, once the round's models have been played")
        if self._mechanism:
            self.channels.refuse("under privacy.epsilon it may not call context.evaluate, whose results have no noise")
        nodes, parameters = self.models.rows.shape
        if points.shape[:: points.ndim - 1 or 1] != (nodes, parameters) or points.ndim > 3:
            self.channels.refuse(
                f"evaluate takes the shape ({nodes}, {parameters}) or ({nodes}, k, {parameters}), not {points.shape}"
            )
        self.scorer.evaluate(self.clock.index, points, losses, gradient)

    def _losses_at(self, points: Array, starts: Array) -> Array:
        if not self._has_scored():
            self.channels.refuse("this gossip.rule judges rows by the round's samples, so only learn may mix")
        return self.scorer.losses_at(self.clock.index, points, starts)

    def node_columns(self) -> dict[str, Array]:
        columns = {name: np.asarray(column, dtype=float) for name, column in self.algorithm.node_columns().items()}
        if wrong := [name for name, column in columns.items() if column.shape != (len(self.models.rows),)]:
            raise ContractError(
                f"{self.chosen.kind.__name__}.node_columns must give {wrong[0]!r} one number for each node"
            )
        return columns

    def save(self) -> dict[str, Array]:
        """All that carries over between rounds: arrays with one row for each node, and numbers."""
        return self._node_state() | prefixed("channel.", self.channels.save()) | self.models.save()

    def _node_state(self) -> dict[str, Array]:
        return prefixed("algorithm.", self.state.arrays()) | ({"buffers": self.buffers} if self.buffers.size else {})

    def restore_buffers(self, saved: dict[str, Array]) -> None:
        if self.buffers.size:
            self.buffers[:] = saved["buffers"]

    def restore(self, saved: dict[str, Array]) -> None:
        """All ranks call it together."""
        self.state.restore(under("algorithm.", saved))
        self.models.restore(saved)
        self.restore_buffers(saved)
        self.channels.restore(under("channel.", saved))
