"""A run on one rank: its data, its round loop and its recorders, put together from the config."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace

from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.engine.outer_loops.chunk_loop import Feeder, stays_sparse
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.engine.recorders.global_loss import GlobalLoss
from dog_mpi.engine.recorders.held_out import HeldOutScores
from dog_mpi.engine.recorders.history import History
from dog_mpi.engine.recorders.losses import Losses
from dog_mpi.engine.recorders.metrics import AUC_NODES, ClassMetrics, Metrics, NumberMetrics
from dog_mpi.engine.recorders.predictions import Predictions
from dog_mpi.engine.recorders.probes import Probes
from dog_mpi.engine.recorders.regret import check_regret
from dog_mpi.engine.recorders.timing import Timing
from dog_mpi.engine.recorders.tracking_error import TrackingError
from dog_mpi.engine.recorders.traffic import Traffic
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.setup.class_weights import class_frequencies, weighted
from dog_mpi.engine.setup.distribution import distribute
from dog_mpi.engine.setup.earlier_run import EarlierRun
from dog_mpi.engine.setup.sources import open_source
from dog_mpi.errors import InputError
from dog_mpi.learning.domains import make_domain
from dog_mpi.learning.losses import Loss, make_loss
from dog_mpi.learning.steps import make_steps
from dog_mpi.regret.objective import Problem
from dog_mpi.support.memory import require_memory

SAMPLE_COPIES = 3  # A round's samples, their scores, and the work of making them.


class Run:
    """All ranks make it together. It only holds the parts: `job` drives them, and each keeps its own state."""

    def __init__(self, team: Team, config: Config, folder: Path, resume: bool, known_rho: float | None) -> None:
        self.team, self.folder = team, folder
        self.hosting, self.layout = distribute(team, config, known_rho)
        self.masked, nodes = MaskedSum(team), self.hosting.nodes
        loss = team.on_all(lambda: make_loss(config.loss))
        self.source = open_source(team, self.masked, config, loss, nodes)
        self.config = config = team.on_all(lambda: self._with_rounds(config))
        self.loss = self._with_class_weights(loss)
        problem = self.problem(config.rounds or 1)
        team.on_all(lambda: check_regret(config, problem, team))
        self.steps = team.on_all(lambda: make_steps(config, problem.nodes, config.rounds, self.hosting.rho))
        self.earlier = None
        if config.start_from:
            self.earlier = EarlierRun(team, self.masked, config, nodes, problem.parameters, self.layout)
        shape = problem.outputs, self.source.stream.width
        self.loop = loop = RoundLoop(
            team, config, self.hosting, self.loss, shape, self.earlier.models if self.earlier else None
        )
        if self.earlier:
            self.earlier.hand_over(loop)
        loop.has_scaled_models = stays_sparse(config, self.source.stream, loop, self.loss)
        if loop.has_scaled_models:
            loop.scorer.apply_scales()
        self.losses = Losses(team, self.masked, config, len(nodes), self.loss.quality_name)
        self.probes = Probes(team, self.masked, config, loop, lambda: self.losses.curve.table()["round"].astype(int))
        self.traffic, self.timing = Traffic(team, loop.channels, config.rounds), Timing(team)
        self.global_loss = None
        if config.regret.global_loss:
            self.global_loss = GlobalLoss(team, self.masked, problem, config.rounds, self.layout and self.layout.owners)
        self.predictions = team.on_all(partial(self._predictions, resume))
        self.recorders = team.on_all(partial(self._recorders, problem))
        self.feeder = Feeder(loop, self.source.stream, self.steps, self.recorders, self.timing, config.gossip.every)

    def problem(self, rounds: int) -> Problem:
        source, config = self.source, self.config
        assert config.nodes is not None
        domain = make_domain(config.domain)
        return Problem(source.stream, self.loss, config.loss.l2, source.labels.outputs, config.nodes, rounds, domain)

    def _with_rounds(self, config: Config) -> Config:
        stream, most = self.source.stream, self.source.rounds
        values = len(stream.nodes) * stream.largest_round * stream.width
        require_memory(
            8 * SAMPLE_COPIES * values, "a round's samples on one rank", "lower data.batch, or use more hosts"
        )
        if most is not None and (config.rounds or most) > most:
            raise InputError(f"rounds={config.rounds}, but the data lasts for {most} rounds on {config.nodes} nodes")
        return replace(config, rounds=config.rounds or most)

    def _with_class_weights(self, loss: Loss) -> Loss:
        keys, source, counts = self.config.loss, self.source, None
        if keys.class_weights == "balanced" and source.schema and source.rounds and source.labels.kind != "numbers":
            counts = class_frequencies(source.stream, source.rounds, source.labels, partial(self.masked, what="counts"))
        return self.team.on_all(lambda: weighted(loss, keys, source.labels, counts))

    def _predictions(self, resume: bool) -> Predictions | None:
        if (pattern := self.config.output.predictions) is None:
            return None
        return Predictions(pattern, self.hosting.nodes, self.source.labels, self.loss, self.config.data.batch, resume)

    def _recorders(self, problem: Problem) -> list[Recorder]:
        """In the order of their columns."""
        config, stream, held_out = self.config, self.source.stream, self.source.held_out
        measuring: list[Recorder | None] = []
        if config.privacy.report_losses:
            measuring = [
                HeldOutScores(self.team, self.masked, held_out, self.loop, problem) if held_out else None,
                self._metrics(problem),
                self.probes,
                None if stream.true_path(0, 1) is None else TrackingError(stream, problem.nodes, config.rounds),
            ]
        every = config.output.models_every
        history = History(self.folder, self.team.rank, self.hosting.nodes, self.loop, every) if every else None
        others = [self.traffic, self.global_loss, history, self.predictions, self.timing]
        return [recorder for recorder in (self.losses, *measuring, *others) if recorder]

    def _metrics(self, problem: Problem) -> Metrics:
        config, labels = self.config, self.source.labels
        advice = "see whether the features say anything about the label"
        if self.loop.chosen.kind.uses_step:
            advice = f"lower step.size from {self.steps.size:g}, or use algorithm.name=auto, which needs no step"
        if labels.kind == "numbers":
            return NumberMetrics(self.loss, advice, self.source.stream, is_stored=config.data.source != "python")
        with_auc = problem.nodes <= AUC_NODES if config.output.auc is None else config.output.auc
        return ClassMetrics(self.loss, advice, labels, len(self.hosting.nodes), with_auc)
