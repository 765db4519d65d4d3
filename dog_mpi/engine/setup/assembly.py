"""A run's parts on one rank, put together from the config."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config import ResolvedConfig
from dog_mpi.data.columns.timeline import label_delay
from dog_mpi.engine.round.footprint import inner_bytes
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.round.stopwatch import Stopwatch
from dog_mpi.engine.setup.class_weights import class_frequencies, weighted
from dog_mpi.engine.setup.coverage import Coverage
from dog_mpi.engine.setup.distribution import distribute, needs_model_size
from dog_mpi.engine.setup.earlier_run import EarlierRun
from dog_mpi.engine.setup.growth import GrownModels, with_earlier_width
from dog_mpi.engine.setup.initial_values import agree_on_initial_values
from dog_mpi.engine.setup.learnt_rows import refuse_learnt_rows
from dog_mpi.engine.setup.model_doubt import model_doubt
from dog_mpi.engine.setup.node_sets import Honest, NodeSet
from dog_mpi.engine.setup.sources import open_dataset
from dog_mpi.engine.setup.step_choice import StepChoice
from dog_mpi.engine.storage.identity import Beginning
from dog_mpi.engine.storage.privacy_account import AccountFile
from dog_mpi.errors import DivergedError, InputError
from dog_mpi.learning.algorithms.ad_ftgl import block_doubt
from dog_mpi.learning.losses import Loss, make_loss
from dog_mpi.learning.models import make_family
from dog_mpi.learning.steps import make_steps
from dog_mpi.support.memory import require_memory

SAMPLE_COPIES = 3  # A round's samples, their scores, and the work of making them.


class Run:
    """All ranks make it together. It only holds the parts: the outer loops drive them, and recorders read them."""

    def __init__(
        self,
        team: Team,
        config: ResolvedConfig,
        folder: Path,
        is_resumed: bool,
        beginning: Beginning,
        check: Callable[["Run"], None],
    ) -> None:
        """`check` may refuse the run once its data is open, and before its models take any memory."""
        self.team, self.folder, self.is_resumed, self.stopwatch = team, folder, is_resumed, Stopwatch()
        self.hosting, self.layout = distribute(team, config, beginning)  # The layout is None but on rank 0.
        self.masked, nodes = MaskedSum(team), self.hosting.nodes
        self.honest = Honest(config.nodes, config.liars.nodes, nodes)
        loss = team.on_all(lambda: make_loss(config.loss))
        hides_rows = config.privacy.epsilon is not None and team.from_root(lambda: AccountFile.read(folder).hides_rows)
        opening = loss.labels, nodes, hides_rows, beginning.is_guarded
        self.dataset = dataset = open_dataset(team, self.masked, config, *opening)
        self.coverage = Coverage(team, self.masked, config, dataset.stream, self.honest)
        self.covered: NodeSet = self.honest  # The nodes of which the results tell; settled after the last round.
        self.samples = np.zeros(len(nodes), dtype=np.int64)  # Each hosted node's so far.
        self.config = config = team.on_all(partial(self._with_rounds, config))
        self.loss = self._with_class_weights(loss)
        shape = dataset.stream.width, dataset.labels.outputs, dataset.scaling.intercept
        growth = dataset.growth
        self.config = config = with_earlier_width(team, config, growth)
        grown = team.on_all(lambda: GrownModels(config, growth, *shape)) if growth.changes_models else None
        self.family = family = team.on_all(lambda: make_family(config, *shape))
        team.on_all(partial(check, self))
        if needs_model_size(config):
            self.hosting, self.layout = distribute(team, config, beginning, family.parameters)
        if beginning.is_now:
            team.on_all(self._refuse_doubts)
            refuse_learnt_rows(team, self.masked, config, dataset)
        if grown:
            grown.agree_on_initial_values(team, family, folder)
        else:
            agree_on_initial_values(team, config, family, folder)
        choice = StepChoice(team, self.masked, config, dataset, family, self.loss)
        self.config = config = choice.completed(beginning.is_now)
        rho = self.hosting.rho if beginning.rho is None else beginning.rho
        self.steps = team.on_all(lambda: make_steps(config, config.nodes, config.rounds, rho))
        self.is_owner_only = config.data.is_per_site or team.from_root(
            lambda: bool(config.start_from and results.is_owner_only(Path(config.start_from)))
        )
        self.earlier = earlier = None
        if config.start_from:
            self.earlier = earlier = EarlierRun(
                team, self.masked, config, self.hosting, self.layout, family, grown, dataset.groups, self.steps
            )
        if not beginning.is_guarded:
            config = replace(config, model=replace(config.model, mix_statistics=False))
        self.loop = RoundLoop(team, config, self.hosting, family, self.loss, earlier.models if earlier else None)
        if earlier:
            earlier.hand_over(self.loop)

    @property
    def earlier_rounds(self) -> int:
        """Those of the runs that this one starts from. The clock counts on from them."""
        return self.earlier.plan.rounds if self.earlier else 0

    @property
    def done(self) -> int:
        """This run's own rounds so far, with the one in play."""
        return self.loop.clock.round - self.earlier_rounds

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

    def _with_rounds(self, config: ResolvedConfig) -> ResolvedConfig:
        stream, most = self.dataset.stream, self.dataset.rounds
        values = len(stream.nodes) * stream.largest_round * stream.width
        needed = 8 * SAMPLE_COPIES * values + inner_bytes(config, len(stream.nodes), stream.largest_round)
        require_memory(needed, "a round's samples on one rank", "lower data.batch, or use more hosts")
        if most is not None and (config.rounds or most) > most:
            raise InputError(f"rounds={config.rounds}, but the data lasts for {most} rounds on {config.nodes} nodes")
        if config.rounds or most is None:
            return config
        return replace(config, rounds=most, chosen=config.chosen | {"rounds": most})

    def _refuse_doubts(self) -> None:
        """Only of a new run: one that has begun can no longer set the keys that would settle them."""
        doubt = self.dataset.doubt or block_doubt(self.config, self.hosting.rho)
        doubt = doubt or model_doubt(self.config, self.family, self.dataset.scaling.centre is not None)
        delay, rounds = label_delay(self.config.data), self.config.rounds
        if rounds and rounds <= delay and "rounds" not in self.config.chosen and not self.config.start_from:
            doubt = f"with data.label_delay at {delay:,} rounds, no label would be learnt in rounds={rounds}"
        if self.layout and self.layout.notes and self.config.topology.path:  # A doubtful graph has a note.
            from dog_mpi.graphs.from_files import graph_doubt  # Workers are spared SciPy.

            doubt = graph_doubt(self.config) or doubt
        if doubt:
            raise InputError(doubt)

    def _with_class_weights(self, loss: Loss) -> Loss:
        keys, data, counts = self.config.loss, self.dataset, None
        if keys.class_weights == "balanced" and data.schema and data.rounds and data.labels.kind != "numbers":
            counts = class_frequencies(data.stream, data.rounds, data.labels, partial(self.masked, what="counts"))
        return self.team.on_all(lambda: weighted(loss, keys, data.labels, counts))
