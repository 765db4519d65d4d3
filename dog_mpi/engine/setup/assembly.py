"""A run's parts on one rank, put together from the config."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config import ResolvedConfig
from dog_mpi.config.keys import with_chosen
from dog_mpi.data.columns.timeline import label_delay
from dog_mpi.engine.round.footprint import inner_bytes
from dog_mpi.engine.round.from_config import default_step_for, round_loop_for, steps_for
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.round.stopwatch import Stopwatch
from dog_mpi.engine.setup.beginning import Beginning
from dog_mpi.engine.setup.class_weights import class_frequencies, weighted
from dog_mpi.engine.setup.coverage import Coverage
from dog_mpi.engine.setup.distribution import distribute, needs_model_size
from dog_mpi.engine.setup.initial_values import agree_on_initial_values
from dog_mpi.engine.setup.model_doubt import model_doubt
from dog_mpi.engine.setup.node_sets import Honest, NodeSet
from dog_mpi.engine.setup.privacy import Privacy
from dog_mpi.engine.setup.sources import open_dataset
from dog_mpi.engine.setup.sources.opening import Opening
from dog_mpi.engine.setup.sources.site_faults import spreads_faults
from dog_mpi.engine.setup.step_choice import StepChoice
from dog_mpi.errors import DivergedError, InputError
from dog_mpi.graphs.layout import Hosting, Layout
from dog_mpi.learning.algorithms.ad_ftgl import block_doubt
from dog_mpi.learning.losses import Loss, make_loss
from dog_mpi.learning.models import family_for
from dog_mpi.support.kept_state.fingerprints import SharedState
from dog_mpi.support.memory import require_memory
from dog_mpi.support.plugins import is_plugin, load_plugin

if TYPE_CHECKING:
    from dog_mpi.engine.setup.start_from.growth import GrownModels
    from dog_mpi.results.earlier_run import EarlierRun

SAMPLE_COPIES = 3  # A round's samples, their scores, and the work of making them.
WATCHED = ("rule", "attack")  # The user's classes that must keep no state outside their objects.


def _earlier_run(team: Team, folder: str) -> "EarlierRun":
    """Like all the code of `start_from`, its module is imported only by a run that needs it."""
    from dog_mpi.results.earlier_run import EarlierRun

    return team.on_all(partial(EarlierRun, folder))


class BaseRun:
    """The parts that a user's own loop has too. Other code drives them, and recorders read them."""

    team: Team
    config: ResolvedConfig
    folder: Path
    stopwatch: Stopwatch
    masked: MaskedSum
    hosting: Hosting
    layout: Layout | None  # None but on rank 0.
    honest: Honest
    loop: RoundLoop
    earlier_rounds = 0  # Those of the run that it starts from. The clock counts on from them.

    @property
    def done(self) -> int:
        """This run's own rounds so far, with the one in play."""
        return self.loop.clock.round - self.earlier_rounds

    @property
    def scored_every(self) -> int | None:
        """The k for which every k-th round may get held-out scores, so that curves must keep it."""
        return self.config.output.test_every


class Run(BaseRun):
    """A run whose samples the engine scores. All ranks make it together."""

    def __init__(
        self, team: Team, config: ResolvedConfig, folder: Path, is_resumed: bool, check: Callable[["Run"], None]
    ) -> None:
        """`check` may refuse the run once its data is open, and before its models take any memory."""
        self.team, self.config, self.folder, self.is_resumed = team, config, folder, is_resumed
        self.stopwatch, self.masked = Stopwatch(team), MaskedSum(team)
        beginning = team.from_root(lambda: Beginning.of(folder))
        self.privacy = Privacy.of(team, config.privacy, folder)
        self.earlier = earlier = _earlier_run(team, config.start_from) if config.start_from else None
        self.earlier_rounds = earlier.rounds_so_far if earlier else 0
        self.is_owner_only = config.data.is_per_site or bool(earlier and team.broadcast(earlier.is_owner_only))
        self.hosting, self.layout = distribute(team, config, beginning)
        self._open_data(beginning)
        grown = self._make_family(beginning)
        team.on_all(partial(check, self))
        if needs_model_size(config):
            size = self.family.parameters, self.family.row_type
            self.hosting, self.layout = distribute(team, self.config, beginning, *size)
        if beginning.is_now:
            team.on_all(self._refuse_doubts)
        if beginning.is_now and earlier:
            from dog_mpi.engine.setup.start_from.learnt_rows import refuse_learnt_rows

            refuse_learnt_rows(self.opening, self.dataset)
        if grown:
            grown.agree_on_initial_values(team, self.family, folder)
        else:
            allows_changes = config.checkpoint.allow_changed_code
            agree_on_initial_values(team, config.model, self.family, folder, earlier, allows_changes)
        self._make_steps(beginning)
        self._make_loop(beginning, grown)

    def _open_data(self, beginning: Beginning) -> None:
        team, config, nodes = self.team, self.config, self.hosting.nodes
        loss = team.on_all(lambda: make_loss(config.loss))
        self.opening = Opening(
            team=team,
            masked=self.masked,
            keys=config.data,
            nodes=config.nodes,
            hosted=nodes,
            rounds=config.rounds,
            seed=config.seed,
            label_kind=loss.labels,
            l2=config.loss.l2,
            privacy=self.privacy,
            earlier=self.earlier,
            topology=config.topology,
            network=config.network,
            goes_by_names=True,
            shields_samples=config.shields_samples,
            has_counted_sites="nodes" in config.chosen,
            spreads_faults=bool(config.data.has_node_files and team.on_root(partial(spreads_faults, config))),
        )
        self.dataset = open_dataset(beginning.opening(self.opening))
        self.honest = Honest(config.nodes, config.liars.nodes, nodes)
        self.coverage = Coverage(team, self.masked, self.dataset.stream, self.honest, config.shields_samples)
        self.covered: NodeSet = self.honest  # The nodes of which the results tell; settled after the last round.
        self.samples = np.zeros(len(nodes), dtype=np.int64)  # Each hosted node's so far.
        team.on_all(self._settle_rounds)
        self.loss = self._with_class_weights(loss)

    def _make_family(self, beginning: Beginning) -> "GrownModels | None":
        """If the data has classes or categories that the earlier run lacked, it returns that run's models, grown."""
        team, dataset, earlier, grown = self.team, self.dataset, self.earlier, None
        shape = dataset.stream.width, dataset.labels.outputs, dataset.scaling.intercept
        if earlier:
            from dog_mpi.engine.setup.start_from.growth import GrownModels, earlier_width

            if width := earlier_width(team, self.config.model, earlier, dataset.growth):
                self.config = with_chosen(self.config, "model.width", width)
            if dataset.growth.changes_models:
                grown = team.on_all(partial(GrownModels, self.config, earlier, dataset.growth, *shape))
        self.family = team.on_all(lambda: family_for(self.config, *shape))
        if beginning.row_type is not None:
            self.family.row_type = beginning.row_type
        return grown

    def _make_steps(self, beginning: Beginning) -> None:
        config = self.config
        rule = self.team.on_all(lambda: default_step_for(config, self.family, self.loss))
        choice = StepChoice(self.opening, self.dataset, rule, config.output.block_rounds)
        if beginning.is_now and config.model.name == "fourier" and not (config.model.width or self.earlier):
            choice.check_default_width()
        if config.step.size is None:
            self.config = config = with_chosen(config, "step.size", choice.size())
        rho = self.hosting.rho if beginning.rho is None else beginning.rho
        self.steps = steps_for(self.team, config, rho, self.earlier_rounds)

    def _make_loop(self, beginning: Beginning, grown: "GrownModels | None") -> None:
        team, config, handover = self.team, self.config, None
        if self.earlier:
            from dog_mpi.engine.setup.start_from.handover import Handover

            parts = self.hosting, self.layout, self.family, grown, self.dataset.groups, self.steps
            handover = Handover(team, self.masked, config, self.earlier, *parts)
        config = replace(config, model=beginning.model(config.model))
        self.loop = round_loop_for(
            team, config, self.hosting, self.family, self.loss, handover.models if handover else None
        )
        if handover:
            handover.hand_over(self.loop)
        self.handover_notes = handover.notes if handover else []
        own = [(key, name) for key in WATCHED if is_plugin(name := config.code_names[key]) and beginning.is_guarded]
        self._shared_states = [SharedState(load_plugin(name, key)) for key, name in own]

    def check_shared_state(self) -> None:
        """Between blocks. All ranks call it together."""
        for state in self._shared_states:
            with self.team.counting("reports"), self.stopwatch.timing("waiting"):
                self.team.on_all(state.check)

    @property
    def hint_at_liars(self) -> str:
        """For a message on a bad result. It is empty unless lies could have caused that."""
        hear_lies = self.config.liars.nodes and self.loop.channels.talks_every
        return f"perhaps gossip.rule={self.config.gossip.rule} did not withstand the liars" if hear_lies else ""

    @property
    def may_tell(self) -> Array:
        """Flags the hosted nodes whose own figures may leave this rank. A liar's are no secret."""
        return self.covered.flags | ~self.honest.flags

    def divergence(self, what: str, round: int) -> DivergedError:
        """With advice, and with the notes on faulty sites, since no summary will show those."""
        step = self.steps.between(self.earlier_rounds + round - 1, self.earlier_rounds + round)[0]
        advice = f", at step size {step:g}; lower step.size" if self.loop.chosen.kind.uses_step else ""
        advice += self.hint_at_liars and f"; {self.hint_at_liars}"
        advice += "; float16 also overflows at 65,504" if self.config.gossip.codec == "float16" else ""
        return DivergedError(what + advice + "".join(f". Note: {note}" for note in self.dataset.site_notes))

    def _settle_rounds(self) -> None:
        config, stream, most = self.config, self.dataset.stream, self.dataset.rounds
        values = len(stream.nodes) * stream.largest_round * stream.width
        needed = 8 * SAMPLE_COPIES * values + inner_bytes(config.model, len(stream.nodes), stream.largest_round)
        require_memory(needed, "a round's samples on one rank", "lower data.batch, or use more hosts")
        if most is not None and (config.rounds or most) > most:
            raise InputError(f"rounds={config.rounds}, but the data lasts for {most} rounds on {config.nodes} nodes")
        if most is not None and not config.rounds:
            self.config = with_chosen(config, "rounds", most)

    def _refuse_doubts(self) -> None:
        """Only of a new run: one that has begun can no longer set the keys that would settle them."""
        config, doubt = self.config, self.dataset.doubt
        if not self.earlier:
            doubt = doubt or block_doubt(config.algorithm, config.nodes, config.rounds, self.hosting.rho)
        doubt = doubt or model_doubt(config, self.family, self.dataset.scaling.centre is not None)
        delay, rounds = label_delay(config.data), config.rounds
        if rounds and rounds <= delay and "rounds" not in config.chosen and not self.earlier:
            doubt = f"with data.label_delay at {delay:,} rounds, no label would be learnt in rounds={rounds}"
        if self.layout and self.layout.notes and config.topology.path:  # A doubtful graph has a note.
            from dog_mpi.graphs.from_files import graph_doubt  # Workers are spared SciPy.

            doubt = graph_doubt(config.topology, config.nodes, config.algorithm.name) or doubt
        if doubt:
            raise InputError(doubt)

    def _with_class_weights(self, loss: Loss) -> Loss:
        keys, data, counts = self.config.loss, self.dataset, None
        if keys.class_weights == "balanced" and data.schema and data.rounds and data.labels.kind != "numbers":
            counts = class_frequencies(data.stream, data.rounds, data.labels, partial(self.masked, what="counts"))
        return self.team.on_all(lambda: weighted(loss, keys, data.labels, counts))
