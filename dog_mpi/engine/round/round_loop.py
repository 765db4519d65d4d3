"""The round loop, for runs, `Learner` and a user's own loop: the loop scores, then the algorithm learns."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from dog_mpi.arrays import Array, prefixed, under
from dog_mpi.comm.channels import Channels
from dog_mpi.comm.gossip import Gossip
from dog_mpi.data.samples import Samples, SparseSamples
from dog_mpi.engine.round.algorithm_state import AlgorithmState
from dog_mpi.engine.round.footprint import undeclared_bytes, writing_bytes
from dog_mpi.engine.round.hosted_models import HostedModels, ScaledModels
from dog_mpi.engine.round.liars import Liars
from dog_mpi.engine.round.stages import LateLabels, Outcomes, RoundCalls, Stage
from dog_mpi.errors import ContractError
from dog_mpi.graphs.layout import Hosting
from dog_mpi.kernels import Clock, FactoredGradient, Scorer
from dog_mpi.learning.algorithms import ChosenAlgorithm
from dog_mpi.learning.context import Context
from dog_mpi.learning.domains import Domain
from dog_mpi.learning.losses import Loss
from dog_mpi.learning.models.base import HostedNodes, ModelFamily
from dog_mpi.learning.noise import GaussianMechanism
from dog_mpi.support.state import DeclaredState

Timer = Callable[[float], int]  # See Clock.rounds.


class RoundLoop:
    """`round_loop_for` builds one. `load` the samples of some rounds, then `play` those rounds.

    `clock.round` is the only count of the rounds: all else that needs the round reads it there.
    """

    def __init__(
        self,
        clock: Clock,
        hosting: Hosting,
        chosen: ChosenAlgorithm,
        family: ModelFamily,
        domain: Domain | None,
        mechanism: GaussianMechanism | None,
        liars: Liars | None,
        make_channels: Callable[["RoundLoop"], Channels],
    ) -> None:
        self.clock, self.hosting, self.chosen, self.family = clock, hosting, chosen, family
        self.domain, self.mechanism, self.liars = domain, mechanism, liars
        self.clip = mechanism.clip if mechanism else None
        self.notes: list[str] = []  # For the summary.
        self.has_evaluated = False
        self.stages: list[Stage] = []
        self._stage_states: dict[str, DeclaredState] = {}  # By their prefixes in a checkpoint.
        self._late_labels: LateLabels | None = None
        self.channels = make_channels(self)

    def build_algorithm(self, gossip: Gossip, context: Context, first_models: Array | None) -> None:
        family, domain = self.family, self.domain
        hosted, parameters = len(self.hosting.nodes), family.parameters
        kind = self.chosen.kind
        models = np.zeros((hosted, parameters), family.row_type) if first_models is None else first_models
        if first_models is None and (start := family.start()).any():  # Zeros that are never written take no memory.
            models[:] = start
        if domain:
            domain.project(models)
        self.algorithm = algorithm = self.chosen.build(models.astype(family.row_type, copy=False), gossip, context)
        self.state = AlgorithmState(algorithm, (hosted, parameters), family.row_type)
        self.models = HostedModels(algorithm.models, 0 if family.inputs == family.features else family.inputs)
        self.buffers = np.tile(family.initial.buffers, (hosted, 1))
        further = undeclared_bytes(algorithm) + writing_bytes(self.state.arrays())
        self.channels.budget.add(further, f"the arrays of {kind.__name__} on one rank")

    def build_scorer(self, loss: Loss, l2: float, batch: int, seed: int) -> None:
        """Once the algorithm has its models."""
        self._make_scorer = partial(self.family.scorer, self.models.rows, loss, l2, batch)
        self._nodes = HostedNodes(self.hosting.nodes, self.buffers, seed, self.clock)
        self.scorer = self._make_scorer(self.clip, self._nodes)
        self._calls = self._bare_calls = RoundCalls(self.algorithm.share, self.scorer.score, self.algorithm.learn)

    def observer(self, clip: float | None) -> Scorer:
        """A further scorer of the models, from which nothing is learnt."""
        return self._make_scorer(clip, self._nodes._replace(learns=False))

    def add_stage(self, stage: Stage, name: str = "", inside: type[Stage] | tuple[()] = ()) -> None:
        """It wraps the others, up to any of the class `inside`. Checkpoints hold its state under that name."""
        place = next((at for at, other in enumerate(self.stages) if isinstance(other, inside)), len(self.stages))
        self.stages.insert(place, stage)
        self._calls = reduce(lambda calls, outer: outer.around(calls), self.stages, self._bare_calls)
        if isinstance(stage, LateLabels):
            self._late_labels = stage
        if stage.state:
            name, state = name or type(stage).__name__, DeclaredState(stage, len(self.hosting.nodes))
            self._stage_states[f"stage.{name}."] = state
            self.channels.budget.add(sum(one.nbytes for one in state.arrays().values()), f"the {name} on one rank")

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
        self._written_out = self._quickest = self._as_played(self._calls, self.scorer.gradient)
        if self.scorer.can_factor and self._takes_factored_gradient:
            factored = self._calls._replace(score=self.scorer.score_factored)
            self._quickest = self._as_played(factored, self.scorer.factored)
        return self._load_into(self._late_labels.scorer, samples, rounds)[1] if self._late_labels else outcomes

    def _as_played(self, calls: RoundCalls, gradient: Array | FactoredGradient) -> tuple[Any, ...]:
        """A plain tuple, which is quicker to unpack: a Learner does so for each sample."""
        return *self._timed(calls), gradient

    def _load_into(
        self, scorer: Scorer, samples: Samples | SparseSamples, rounds: int
    ) -> tuple[Samples | SparseSamples, Outcomes]:
        samples = self.liars.as_learnt(samples) if self.liars else samples
        losses, qualities = np.empty((2, rounds, len(samples.counts)))
        outcomes = Outcomes(losses, qualities, np.zeros((*samples.labels.shape, self.family.outputs)))
        scorer.load(samples, *outcomes)
        return samples, outcomes

    def play(self, steps: list[float], timer: Timer, factored: bool = True) -> None:
        """The loaded rounds. Unless `factored`, the last gradient is then in `scorer.gradient`."""
        share, score, learn, gradient = self._quickest if factored else self._written_out
        self.scorer.scored_index = -1
        for index, step in enumerate(self.clock.rounds(steps, timer)):
            share()
            score(index)
            learn(gradient, step)
        self._check_rules()

    def begin_round(self, timer: Timer) -> None:
        """For a user's own loop, which scores by itself between this and `end_round`."""
        self.scorer.scored_index = -1
        self._one_round = self.clock.rounds([1.0], timer)
        next(self._one_round)
        self._timed(self._calls).share()
        self._shared_at = self.clock.now()

    def end_round(self, gradient: Any) -> None:
        """The step is 1."""
        clock, self.scorer.scored_index = self.clock, 0
        if clock.spans is not None:
            clock.spans.append(("score", self._shared_at, clock.now(), clock.round))
        self._timed(self._calls).learn(gradient, 1.0)
        next(self._one_round, None)
        self._check_rules()

    def _check_rules(self) -> None:
        if self.algorithm.models is not self.models.rows:
            self.channels.refuse("it must update self.models in place, as in `self.models[:] = ...`")
        self.channels.check_mixed()

    def _timed(self, calls: RoundCalls) -> RoundCalls:
        """While a timeline is recorded, each call adds a span to it, whose detail is the round."""
        if (spans := (clock := self.clock).spans) is None:
            return calls

        def spanned(name: str, call: Callable[..., object], *arguments: object) -> None:
            began = clock.now()
            call(*arguments)
            spans.append((name, began, clock.now(), clock.round))

        return RoundCalls(*(partial(spanned, name, call) for name, call in calls._asdict().items()))

    def has_scored(self) -> bool:
        """Whether a round is in play, and its samples have been scored."""
        return self.clock.is_in_round and self.scorer.scored_index == self.clock.index

    def evaluate(self, points: Array, losses: Array, gradient: Array) -> None:
        if not self.has_scored():
            self.channels.refuse("only learn may call context.evaluate, once the round's models have been played")
        if self.mechanism:
            self.channels.refuse("under privacy.epsilon it may not call context.evaluate, whose results have no noise")
        nodes, parameters = self.models.rows.shape
        if points.shape[:: points.ndim - 1 or 1] != (nodes, parameters) or points.ndim > 3:
            self.channels.refuse(
                f"evaluate takes the shape ({nodes}, {parameters}) or ({nodes}, k, {parameters}), not {points.shape}"
            )
        self.has_evaluated = True
        self.scorer.evaluate(self.clock.index, points, losses, gradient)

    def losses_at(self, points: Array, starts: Array) -> Array:
        if not self.has_scored():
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
        """All that carries over between rounds: arrays with rows for the hosted nodes, and numbers."""
        saved = self.node_state() | prefixed("channel.", self.channels.save()) | self.models.save()
        return saved | prefixed("attack.", self.liars.save() if self.liars else {})

    def node_state(self) -> dict[str, Array]:
        """What the nodes themselves keep, and no copies."""
        arrays = prefixed("algorithm.", self.state.arrays()) | ({"buffers": self.buffers} if self.buffers.size else {})
        for prefix, state in self._stage_states.items():
            arrays |= prefixed(prefix, state.arrays())
        return arrays

    def restore(self, saved: dict[str, Array]) -> None:
        """All ranks call it together."""
        self.state.restore(under("algorithm.", saved))
        self.models.restore(saved)
        self.restore_buffers(saved)
        self.restore_stages(saved)
        if self.liars:
            self.liars.restore(under("attack.", saved))
        self.channels.restore(under("channel.", saved))

    def restore_buffers(self, saved: dict[str, Array]) -> None:
        if self.buffers.size:
            self.buffers[:] = saved["buffers"]

    def restore_stages(self, saved: dict[str, Array]) -> None:
        """One that an earlier run did not have, or had with another state, begins anew."""
        for prefix, state in self._stage_states.items():
            if (own := under(prefix, saved)).keys() == (present := state.arrays()).keys():
                rows = {name: own[name].astype(one.dtype, copy=False) for name, one in present.items() if one.ndim}
                state.restore(own | rows)  # An earlier run's models may have had another type.
