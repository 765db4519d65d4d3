"""`start_from`: the models and the algorithm's state that an earlier run ended with."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from dog_mpi import results
from dog_mpi.arrays import Array, under
from dog_mpi.comm.overlap import needs_last_send
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config import Config, ResolvedConfig
from dog_mpi.config.keys import KEYS, Trait, significant, value_of
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.setup.node_sets import Honest
from dog_mpi.engine.storage.checkpoints import Checkpoints, read_rows
from dog_mpi.errors import InputError
from dog_mpi.graphs.layout import Layout
from dog_mpi.learning.algorithms import algorithm_class, audience_of
from dog_mpi.learning.rules import rule_class
from dog_mpi.learning.steps import Steps
from dog_mpi.support.files import digest, read_versioned
from dog_mpi.support.plugins import is_plugin

# The keys of `gossip` on which no channel's state depends.
STATELESS_KEYS = dict.fromkeys(["persistent", "tolerate", "options"])


class Plan(NamedTuple):
    """Rank 0's finding."""

    owners: Array  # The rank that wrote each node's file.
    rounds: int  # Of all earlier runs together.
    keeps_state: bool  # Otherwise only the models are taken.
    keeps_channels: bool
    every: int
    fingerprint: str
    liars: list[int]


class EarlierRun:
    """All ranks make it together."""

    def __init__(
        self,
        team: Team,
        masked: MaskedSum,
        config: ResolvedConfig,
        folder: Path,
        nodes: Array,
        parameters: int,
        layout: Layout | None,
        steps: Steps,
    ) -> None:
        self._team, self._folder, self._nodes = team, folder, nodes
        self.notes: list[str] = []
        self.plan: Plan = team.broadcast(team.on_root_with(layout, partial(self._plan, config, parameters, steps)))
        self._saved = team.on_all(self._read)
        self.models = self._saved["models"]
        if not self.plan.keeps_state and audience_of(algorithm_class(config.algorithm.name)).takes_mean:
            honest = Honest(config.nodes, self.plan.liars, nodes)
            self.models[:] = masked(honest.zeroed(self.models), "the sums of the earlier models") / honest.count
            self.notes.append(f"all nodes share one model, which began as the mean of the models of {self._folder}")
        if former_liars := set(self.plan.liars) - set(config.liars.nodes):
            team.on_all(partial(self._check_finite, former_liars))

    def _check_finite(self, former_liars: set[int]) -> None:
        if broken := former_liars.intersection(self._nodes[~np.isfinite(self.models).all(axis=1)].tolist()):
            raise InputError(
                f"start_from: node {min(broken)} lied in {self._folder}, and its model is not finite; "
                "keep it in liars.nodes"
            )

    def _plan(self, config: ResolvedConfig, parameters: int, steps: Steps, layout: Layout) -> Plan:
        from dog_mpi.results.reading import Result

        earlier = Result(self._folder)
        for noun, now in (("nodes", config.nodes), ("parameters", parameters)):
            if earlier.summary[noun] != now:
                raise InputError(
                    f"start_from: {self._folder} has {earlier.summary[noun]:,} {noun}, and this run has {now:,}"
                )
        before, graph = earlier.config, read_versioned(self._folder / results.IDENTITY, results.FORMAT_VERSION)["graph"]
        keeps_state = before.algorithm.name == config.algorithm.name
        wires = [significant(keys.gossip, Trait.METHOD) | STATELESS_KEYS for keys in (before, config)]
        keeps_channels = keeps_state and graph == digest(layout.fingerprint) and wires[0] == wires[1]
        if not keeps_state:
            self.notes.append(f"{self._folder} ran {before.algorithm.name}, so only its models were taken")
        elif not keeps_channels and "changing graph" not in algorithm_class(config.algorithm.name).sound_with:
            self.notes.append(_other_gossip(self._folder))
            keeps_state = False
        earlier_steps = Steps(earlier.summary["step_size"], decays=before.step.schedule == "inverse-sqrt")
        keeps_state = keeps_state and self._suits_state(config, before, earlier_steps == steps)
        has_records = before.gossip.rule == config.gossip.rule and rule_class(config.gossip.rule).keeps_records
        if has_records and keeps_state and not keeps_channels:
            self.notes.append(
                f"{self._folder} had another graph or other gossip keys, so the nodes judged their neighbours anew"
            )
        if config.privacy.epsilon is not None and before.privacy.epsilon is None:
            self.notes.append(
                f"{self._folder} ran without privacy.epsilon, so the guarantee does not cover its samples, "
                "which its models, state and scaling may disclose"
            )
        marks, rounds = fingerprint_of(earlier.summary), results.rounds_before(config.start_from)
        return Plan(
            earlier.nodes["rank"], rounds, keeps_state, keeps_channels, before.gossip.every, marks, before.liars.nodes
        )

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
        try:
            return read_rows(self._folder / results.MODELS, self.plan.owners[self._nodes], self._nodes)
        except (OSError, ValueError, KeyError, BadZipFile) as error:
            raise InputError(f"start_from: cannot read the models of {self._folder}: {error}") from error

    def hand_over(self, loop: RoundLoop) -> None:
        """To a loop that was made with `models`."""
        saved, plan = self._saved, self.plan
        loop.clock.round = plan.rounds
        loop.restore_buffers(saved)
        if "channel.0.exchanges" not in saved:  # Format 1 kept further state only in the checkpoints of a stopped run.
            stopped = Checkpoints(self._team, self._folder, self._nodes).restore()
            saved = saved | (stopped.nodes if stopped.round == plan.rounds else {})
            saved["channel.0.exchanges"] = np.array(plan.rounds // plan.every)
        state = under("algorithm.", saved) | {"models": self.models}
        missing = [name for name in loop.state.names if name not in state]
        if plan.keeps_state and missing:
            self.notes.append(f"{self._folder} did not store {', '.join(missing)}, so only its models were taken")
        elif plan.keeps_state and not plan.keeps_channels and needs_last_send(under("channel.overlap.", saved)):
            self.notes.append(_other_gossip(self._folder))
        elif plan.keeps_state:
            loop.state.restore(state)
            loop.channels.restore(under("channel.", saved) if plan.keeps_channels else {})


def fingerprint_of(summary: dict[str, Any]) -> str:
    """Tells a run from another that its folder may hold later."""
    return digest([summary["rounds"], summary["total_loss"], summary["provenance"]["began"]])


def _other_gossip(folder: Path) -> str:
    return f"{folder} had another graph or other gossip keys, so only its models were taken"
