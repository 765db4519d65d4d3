"""Makes the parts of a round from a config, and hands each of them only its own keys."""

from collections.abc import Callable
from functools import partial

from dog_mpi.arrays import Array
from dog_mpi.comm.channels import Channels
from dog_mpi.comm.gossip import Gossip
from dog_mpi.comm.routes.mixing_rule import ChannelFacts, MixingRule
from dog_mpi.comm.team import Team
from dog_mpi.comm.transcript import Transcript
from dog_mpi.comm.wiring import Wiring
from dog_mpi.config import Config, ResolvedConfig
from dog_mpi.engine.round.footprint import WEIGHT_BYTES, family_bytes, loop_bytes
from dog_mpi.engine.round.liars import Liars
from dog_mpi.engine.round.optimizers import optimizer_for
from dog_mpi.engine.round.own_changes import own_changes
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.round.stages import Downtime, LateLabels, Noise, Projection, Rescoring, Stage
from dog_mpi.engine.round.statistics import mixed_statistics
from dog_mpi.errors import InputError, on_every_rank
from dog_mpi.graphs.layout import Hosting
from dog_mpi.kernels.check import check_kernels
from dog_mpi.kernels.threefry import Purpose
from dog_mpi.learning.algorithms import algorithm_class, find_algorithm, step_share
from dog_mpi.learning.context import Context, NodeContext
from dog_mpi.learning.default_step import DefaultStep
from dog_mpi.learning.domains import make_domain
from dog_mpi.learning.losses import Loss
from dog_mpi.learning.models.base import ModelFamily
from dog_mpi.learning.noise import make_mechanism
from dog_mpi.learning.rules import make_rule
from dog_mpi.learning.rules.own import RuleContext
from dog_mpi.learning.steps import Steps, follows_theory, rho_of_a_round, steps_of_size, theory_size
from dog_mpi.support.plugins import is_plugin
from dog_mpi.support.units import counted

# Each row gives its stage, or None if the run has no use for it. A stage wraps those above it, and checkpoints hold its
# state under the row's name.
STAGES: dict[str, Callable[[ResolvedConfig, RoundLoop], Stage | None]] = {
    "own_changes": lambda config, loop: own_changes(loop),
    "noise": lambda config, loop: loop.mechanism and Noise(loop.scorer.gradient, loop.mechanism, config.data.batch),
    "late_labels": lambda config, loop: LateLabels(loop.observer(loop.clip)) if config.data.label_delay else None,
    "optimizer": lambda config, loop: (
        optimizer_for(config.step, loop.models.rows, config.data.batch, loop.clock)
        if loop.chosen.kind.uses_step
        else None
    ),
    "statistics": lambda config, loop: mixed_statistics(config.gossip, loop) if config.model.mix_statistics else None,
    "projection": lambda config, loop: Projection(loop.models.rows, loop.domain) if loop.domain else None,
    "downtime": lambda config, loop: (
        Downtime(loop.node_state, loop.channels.faults, loop.hosting.nodes, loop.clock)
        if loop.channels.faults and config.faults.node_downtime
        else None
    ),
    "rescoring": lambda config, loop: (
        Rescoring(loop.observer(clip=None), loop.clock) if config.scoring == "after-update" else None
    ),
}


def step_size_for(config: Config, rho: float | None) -> float | None:
    """None if the default is yet to be chosen."""
    if not follows_theory(config.step):
        return config.step.size
    rho, domain = rho_of_a_round(config.gossip, rho), make_domain(config.domain)
    return theory_size(config.step, config.nodes or 1, config.rounds, rho, domain, config.regret.budgets)


def steps_for(team: Team, config: Config, rho: float | None, earlier_rounds: int = 0) -> Steps:
    """All ranks call it together."""

    def make() -> Steps:
        kind = algorithm_class(name := config.algorithm.name)
        steps = steps_of_size(config.step, step_size_for(config, rho), earlier_rounds, config.rounds)
        if kind.step_scales_sum and steps.fade():
            raise InputError(
                f"algorithm.name={name} cannot go with step.schedule={config.step.schedule}: its step multiplies the "
                "sum of all gradients so far, so a step that falls towards 0 would lead it back to its first model"
            )
        return steps

    steps = team.on_all(make)
    if is_plugin(config.step.schedule) and team.differs(hash(team.on_all(steps.tried))):
        raise on_every_rank(InputError(f"step.schedule: {config.step.schedule} must give the same on every rank"))
    return steps


def default_step_for(config: Config, family: ModelFamily, loss: Loss, is_learner: bool = False) -> DefaultStep:
    share, mechanism = step_share(config), make_mechanism(config.privacy)
    return DefaultStep(config.step, family, loss, config.loss.l2, config.data.batch, mechanism, share, is_learner)


def round_loop_for(
    team: Team,
    config: ResolvedConfig,
    hosting: Hosting,
    family: ModelFamily,
    loss: Loss,
    first_models: Array | None = None,
) -> RoundLoop:
    """All ranks call it together. `first_models` are those of an earlier run."""
    mechanism, chosen = make_mechanism(config.privacy), team.on_all(lambda: find_algorithm(config))
    liars = team.on_all(lambda: _liars(team, config, hosting, family, loss)) if config.liars.nodes else None
    channels = partial(_channels, team, config, first_models)
    domain = team.on_all(lambda: make_domain(config.domain))
    loop = RoundLoop(team.clock, hosting, chosen, family, domain, mechanism, liars, channels)
    gossip = team.on_all(lambda: _gossip(config, loop))

    def build() -> None:
        of_loop = loop.clock, loop.evaluate, family.row_type, family.layer_shapes, loop.channels.edges
        context = Context(config, hosting.nodes, hosting.rho, family.features, family.start(), *of_loop)
        loop.build_algorithm(gossip, context, first_models)
        loop.build_scorer(loss, config.loss.l2, config.data.batch, config.seed)
        for name, row in STAGES.items():
            if stage := row(config, loop):
                loop.add_stage(stage, name)

    loop.channels.build(build)
    return loop


def _liars(team: Team, config: ResolvedConfig, hosting: Hosting, family: ModelFamily, loss: Loss) -> Liars:
    context_of = partial(NodeContext, config.nodes, config.seed, team.clock, Purpose.ATTACK)
    classes = family.outputs if loss.labels == "classes" else None
    return Liars(config.liars, config.nodes, hosting.nodes, context_of, classes)


def _channels(team: Team, config: ResolvedConfig, first_models: Array | None, loop: RoundLoop) -> Channels:
    hosting, audience, owner = loop.hosting, loop.chosen.audience, loop.chosen.kind.__name__
    graphs = hosting.graphs if audience.uses_graph else []
    transcript = Transcript(loop.clock, loop.has_scored) if config.network.is_simulated else None
    lie = partial(loop.liars.make_lie, graphs, owner) if loop.liars and loop.liars.change_rows else None
    row_type = loop.family.row_type

    def rule(width: int) -> MixingRule:
        of_loop = loop.clock, loop.channels.budget, loop.family.start(), first_models, loop.losses_at
        of_nodes = partial(RuleContext, config.nodes, config.seed, loop.clock, Purpose.RULE), hosting.nodes, row_type
        return make_rule(ChannelFacts(config.gossip, config.algorithm.name, graphs, width, *of_loop, *of_nodes))

    edges = None
    if audience.uses_edges:
        from dog_mpi.graphs.edges import HostedEdges

        edges = HostedEdges(hosting.nodes, config.nodes, graphs)
    wiring = Wiring.of(config)._replace(splits_means=loop.chosen.splits_means(row_type))
    return Channels(
        team, wiring, hosting.nodes, graphs, owner, audience.takes_mean, transcript, rule, lie, row_type, edges
    )


def _gossip(config: ResolvedConfig, loop: RoundLoop) -> Gossip:
    """Opens the first channel, unless the algorithm does not suit the model or the loop would not fit in memory."""
    kind, family, hosted = loop.chosen.kind, loop.family, len(loop.hosting.nodes)
    if (reason := kind.needs_convex_model) and not family.is_convex:
        raise InputError(
            f"algorithm.name={config.algorithm.name} needs a convex model, such as linear or fourier: {reason}"
        )
    check_kernels()
    needed = loop_bytes(config, kind, hosted, family.parameters, family.row_type, loop.mechanism)
    needed += family_bytes(family, hosted) + WEIGHT_BYTES * sum(len(links.weights) for links in loop.hosting.graphs)
    loop.channels.budget.add(needed, f"{counted(hosted, 'node')} of {family.parameters:,} parameters on one rank")
    return Gossip(loop.channels, loop.chosen.row_width(family.parameters))
