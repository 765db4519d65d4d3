"""Hands the models and the algorithm's state that an earlier run ended with to the run that starts from it."""

from functools import partial
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from dog_mpi import results
from dog_mpi.arrays import Array, under
from dog_mpi.comm.joining import take_neighbours_models
from dog_mpi.comm.sums.agreement import counts_on_root
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config import Config, ResolvedConfig
from dog_mpi.config.keys import KEYS, Trait, significant, value_of
from dog_mpi.engine.round.optimizers import takes_over
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.setup.node_sets import Honest
from dog_mpi.engine.setup.sources.roster import NEW, find_succession
from dog_mpi.engine.setup.start_from.growth import GrownModels
from dog_mpi.engine.storage.checkpoints import Checkpoints, read_rows
from dog_mpi.engine.storage.migration import upgraded_models
from dog_mpi.errors import InputError
from dog_mpi.graphs.layout import Hosting, Layout
from dog_mpi.graphs.links import Links
from dog_mpi.learning.algorithms import algorithm_class, audience_of
from dog_mpi.learning.models.base import ModelFamily
from dog_mpi.learning.rules import rule_class
from dog_mpi.learning.steps import Steps
from dog_mpi.results.earlier_run import EarlierRun
from dog_mpi.support.files import digest
from dog_mpi.support.plugins import code_checksum, is_plugin
from dog_mpi.support.units import counted

# The keys of `gossip` on which no channel's state depends.
STATELESS_KEYS = dict.fromkeys(["transport", "persistent", "tolerate", "options"])


class Plan(NamedTuple):
    """Rank 0's finding."""

    owners: Array  # The rank that wrote each earlier node's file.
    origins: Array  # As in `Succession`.
    keeps_state: bool  # Otherwise only the models are taken.
    keeps_channels: bool
    keeps_attack: bool
    every: int
    liars: list[int]  # Those of the earlier run, by their present numbers.


class Handover:
    """All ranks make it together."""

    def __init__(
        self,
        team: Team,
        masked: MaskedSum,
        config: ResolvedConfig,
        earlier: EarlierRun,
        hosting: Hosting,
        layout: Layout | None,
        family: ModelFamily,
        grown: GrownModels | None,
        groups: list[str] | None,
        steps: Steps,
    ) -> None:
        """`groups` are the nodes' values of a split column."""
        self._team, self._masked, self._config, self._family, self._grown = team, masked, config, family, grown
        self._earlier, self._folder, self._nodes = earlier, earlier.folder, hosting.nodes
        self.notes: list[str] = []
        self.plan: Plan = team.broadcast(team.on_root_with(layout, partial(self._plan, config, groups, steps)))
        self._saved = team.on_all(self._read)
        self.models = self._saved["models"]
        is_new = self.plan.origins == NEW
        if not self.plan.keeps_state and audience_of(algorithm_class(config.algorithm.name)).shares_one_model:
            self.models[:] = self._mean_model(self.plan.liars)
            self.notes.append(f"all nodes share one model, which began as the mean of the models of {self._folder}")
        elif is_new.any():
            self._give_models(hosting.graphs, is_new[self._nodes])
        if former_liars := set(self.plan.liars) - set(config.liars.nodes):
            team.on_all(partial(self._check_finite, former_liars))

    def _mean_model(self, liars: list[int]) -> Array:
        """Of the other nodes that go on, or the initial model if there are none."""
        left_out = sorted({*liars, *np.flatnonzero(self.plan.origins == NEW).tolist()})
        if not (others := Honest(self._config.nodes, left_out, self._nodes)).count:
            return self._family.start()
        return self._masked(others.zeroed(self.models), "the sums of the earlier models") / others.count

    def _give_models(self, graphs: list[Links], is_new: Array) -> None:
        """To the nodes that have joined. A liar's stored model is not what it would send, so it gives none."""
        liars = [*self.plan.liars, *self._config.liars.nodes]
        if graphs[0].of_exchange:  # Any node may become a neighbour.
            self.models[is_new] = self._mean_model(liars)
            return
        lacks = take_neighbours_models(self._team, graphs, self.models, is_new, ~np.isin(self._nodes, liars))
        (count,) = counts_on_root(self._masked, [lacks.sum()])
        if count:
            self.notes.append(
                f"{counted(count, 'new node')} could hear no earlier one, and began with the initial model"
            )

    def _check_finite(self, former_liars: set[int]) -> None:
        if broken := former_liars.intersection(self._nodes[~np.isfinite(self.models).all(axis=1)].tolist()):
            raise InputError(
                f"start_from: node {min(broken)} lied in {self._folder}, and its model is not finite; "
                "keep it in liars.nodes"
            )

    def _plan(self, config: ResolvedConfig, groups: list[str] | None, steps: Steps, layout: Layout) -> Plan:
        earlier, parameters = self._earlier, (self._grown.earlier if self._grown else self._family).parameters
        if (stored := earlier.summary["parameters"]) != parameters:
            raise InputError(f"start_from: {self._folder} has {stored:,} parameters, and this run has {parameters:,}")
        origins, changes = find_succession(earlier, config.data, config.topology, config.nodes, groups)
        self.notes += changes
        before, graph = earlier.result.config, earlier.identity["graph"]
        keeps_state, kind = before.algorithm.name == config.algorithm.name, algorithm_class(config.algorithm.name)
        wires = [significant(keys.gossip, Trait.METHOD) | STATELESS_KEYS for keys in (before, config)]
        keeps_channels = keeps_state and graph == digest(layout.fingerprint) and wires[0] == wires[1]
        if keeps_channels and is_plugin(config.gossip.codec):  # The rows in flight are in the earlier code's bytes.
            keeps_channels = earlier.identity["code"]["codec"] == code_checksum(config.gossip.codec)
        if not keeps_state:
            self.notes.append(f"{self._folder} ran {before.algorithm.name}, so only its models were taken")
        elif changes or self._grown:  # A state rests on its shape, and may balance the other nodes'.
            others = "other nodes" if changes else "fewer classes or categories"
            self.notes.append(f"{self._folder} had {others}, so only its models were taken")
            keeps_state = keeps_channels = False
        elif not keeps_channels and (kind.edge_state or "changing graph" not in kind.sound_with):
            self.notes.append(f"{self._folder} had another graph or other gossip keys, so only its models were taken")
            keeps_state = False
        keeps_state = keeps_state and self._suits_state(
            config, before, steps.go_on_from(before.step, earlier.step_size)
        )
        if (
            keeps_state
            and not takes_over(config.step, before.step)
            and algorithm_class(config.algorithm.name).uses_step
        ):
            self.notes.append(f"{self._folder} had step.optimizer={before.step.optimizer}, so the optimizer began anew")
        has_records = before.gossip.rule == config.gossip.rule and rule_class(config.gossip.rule).keeps_records
        if has_records and keeps_state and not keeps_channels:
            self.notes.append(
                f"{self._folder} had another graph or other gossip keys, so the nodes judged their neighbours anew"
            )
        if config.privacy.epsilon is not None and not earlier.is_private:
            self.notes.append(
                f"{self._folder} ran without privacy.epsilon, so the guarantee does not cover its samples, "
                "which its models, state and scaling may disclose"
            )
        owners, liars = earlier.result.nodes["rank"], np.flatnonzero(np.isin(origins, before.liars.nodes)).tolist()
        keeps_attack = keeps_channels and before.liars == config.liars
        return Plan(owners, origins, keeps_state, keeps_channels, keeps_attack, before.gossip.every, liars)

    def _suits_state(self, config: Config, before: Config, has_same_steps: bool) -> bool:
        """Whether the algorithm's state still stands for the same models under this run's keys."""
        kind = algorithm_class(config.algorithm.name)
        changed = [
            name for name in kind.state_assumes if name in KEYS and value_of(config, name) != value_of(before, name)
        ]
        changed += ["step size"] * ("step" in kind.state_assumes and not has_same_steps)
        if changed:
            self.notes.append(f"{self._folder} had another {changed[0]}, so only its models were taken")
        elif (
            is_plugin(config.algorithm.name) and kind.uses_step and not has_same_steps and set(kind.state) - {"models"}
        ):
            self.notes.append(
                f"{self._folder} had another step size, and the algorithm's state was taken all the same; "
                "if it depends on the step, say so in the class's state_assumes"
            )
        return not changed

    def _read(self) -> dict[str, Array]:
        """A node that has joined gets the initial values."""
        origins = self.plan.origins[self._nodes]
        stays = origins != NEW
        try:
            saved = read_rows(self._folder / results.MODELS, self.plan.owners[origins[stays]], origins[stays])
        except (OSError, ValueError, KeyError, BadZipFile) as error:
            raise InputError(f"start_from: cannot read the models of {self._folder}: {error}") from error
        if self._grown and stays.any():
            saved["models"] = self._grown.of(saved["models"])
        if stays.all():
            return saved
        initial = {"models": self._family.start(), "buffers": self._family.initial.buffers}
        rows = {name: np.tile(values, (len(stays), 1)) for name, values in initial.items()}
        for name in rows.keys() & saved.keys():
            rows[name][stays] = saved[name]
        return rows

    def hand_over(self, loop: RoundLoop) -> None:
        """To a loop that was made with `models`."""
        saved, plan, rounds = self._saved, self.plan, self._earlier.rounds_so_far
        loop.clock.round = rounds
        loop.restore_buffers(saved)
        if not plan.keeps_state:
            return
        saved = upgraded_models(saved, Checkpoints(self._team, self._folder, self._nodes), rounds, plan.every)
        state = under("algorithm.", saved) | {"models": self.models}
        missing = [name for name in loop.state.arrays() if name not in state]
        if missing:
            self.notes.append(f"{self._folder} did not store {', '.join(missing)}, so only its models were taken")
        else:
            loop.state.restore(state)
            loop.restore_stages(saved)
            loop.channels.restore(under("channel.", saved) if plan.keeps_channels else {})
            if loop.liars and plan.keeps_attack:
                loop.liars.restore(under("attack.", saved))
