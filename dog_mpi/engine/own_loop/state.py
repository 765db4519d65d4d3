"""What a node of a user's own loop puts into the script's checkpoint."""

from typing import Any

from dog_mpi.engine.outer_loops.snapshots import loop_state, with_curves
from dog_mpi.engine.own_loop.rounds import Rounds
from dog_mpi.engine.own_loop.run import OwnRun
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.errors import InputError
from dog_mpi.learning.models.torch_module.own_loop.state import as_arrays, as_tensors

FORMAT_VERSION = 1


class NodeState:
    """All ranks call each method together, at a meeting. `settings` are what a state must have been saved with."""

    def __init__(self, run: OwnRun, rounds: Rounds, settings: dict[str, str]) -> None:
        self._run, self._team, self._rounds = run, run.team, rounds
        self._settings = settings | {"module": run.family.layout}
        self._parts = with_curves(rounds.recorders)

    def save(self, name: str) -> dict[str, Any]:
        """`name` tells the run from others."""
        run = self._run
        run.family.read(run.loop.buffers[0])
        snapshot = Snapshot(run.done, loop_state(run))
        for recorder in self._rounds.recorders:
            recorder.flush()
        for part in self._parts:
            part.save(snapshot)
        header = {"format_version": FORMAT_VERSION, "run": name, "node": self._team.rank, "round": run.done}
        header |= {"start": run.start_checksum, "frozen": run.family.frozen_checksum()}
        parts = {"own": snapshot.nodes, "root": snapshot.root if self._team.is_root else {}, "ledger": snapshot.ledger}
        return header | {"settings": dict(self._settings), "buffers": run.family.save_buffers()} | as_tensors(parts)

    def restore(self, state: Any) -> str:
        """Returns the run's name."""
        run, team = self._run, self._team
        team.on_all(lambda: self._check(state))
        first = team.broadcast((state["run"], state["round"]))
        team.on_all(lambda: _refuse_other_moment(first, (state["run"], state["round"]), team.rank))
        own, root, ledger = (as_arrays(state[part]) for part in ("own", "root", "ledger"))
        snapshot = Snapshot(state["round"], own, root, ledger=ledger)
        for part in self._parts:
            part.restore(snapshot)
        run.loop.restore(snapshot.nodes)
        run.loop.clock.round, run.start_checksum = snapshot.round, state["start"]
        run.family.write()
        run.family.restore_buffers(state["buffers"])
        self._rounds.go_on_from_state()
        return state["run"]

    def _check(self, state: Any) -> None:
        if self._run.done:
            raise InputError("a node can load a state only before its first round, which a forward pass may begin")
        if not (isinstance(state, dict) and state.keys() >= {"format_version", "run", "node"}):
            raise InputError("load_state_dict takes what a node's state_dict has returned")
        if state["format_version"] > FORMAT_VERSION:
            raise InputError(f"the state has format version {state['format_version']}; upgrade dog_mpi to read it")
        for name in sorted(state["settings"].keys() | self._settings.keys()):
            before, now = (settings.get(name, "the default") for settings in (state["settings"], self._settings))
            if before != now:
                raise InputError(f"the state was saved with {before} as its {name}, not with {now}")
        if state["node"] != self._team.rank:
            raise InputError(
                f"rank {self._team.rank} was given the state of node {state['node']}; each rank has its own model, "
                "so each must save and load its own file"
            )
        if state["frozen"] != self._run.family.frozen_checksum():
            raise InputError(
                "the module's frozen parameters have other values than when the state was saved, and a state holds "
                "none; load them first, as by module.load_state_dict"
            )


def _refuse_other_moment(first: tuple[str, int], own: tuple[str, int], rank: int) -> None:
    if own != first:
        what = "different runs" if own[0] != first[0] else f"rounds {first[1]:,} and {own[1]:,}"
        raise InputError(f"the states of ranks 0 and {rank} are from {what}")
