"""How long the run would take on the network that the `network` keys describe."""

from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from dog_mpi.arrays import prefixed, under
from dog_mpi.comm.faults import Faults
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.comm.transcript import Event, Send, Transcript
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.engine.setup.assembly import BaseRun
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.graphs.layout import Layout
from dog_mpi.kernels.definitions.simulated_time import OF_SLOWEST, Cost
from dog_mpi.results.findings import Columns, Findings
from dog_mpi.support.units import in_seconds

if TYPE_CHECKING:
    from dog_mpi.simulated_time.replay import Replay

PREFIX = "simulation."


class SimulatedTime(Recorder[BaseRun]):
    """After each block, rank 0 replays its own transcript. It serves for all ranks, which make the same exchanges."""

    needs_reported_losses = False

    @classmethod
    def for_run(cls, run: BaseRun) -> Self | None:
        return cls(run, transcript) if (transcript := run.loop.channels.transcript) else None

    def __init__(self, run: BaseRun, transcript: Transcript) -> None:
        super().__init__(run)
        self._transcript, self._curve = transcript, self.add_curve("simulated", "seconds")
        self._replay = None  # Only rank 0 has one.
        if run.layout and (overlay := run.layout.overlay):
            from dog_mpi.simulated_time.link_state import graph_links, server_links
            from dog_mpi.simulated_time.replay import Replay

            config, channels = run.config, run.loop.channels
            replay = partial(Replay, config.network, config.nodes, config.seed, Faults(config.faults, config.seed))
            for_means = server_links(overlay, config.network.server or 0) if channels.takes_mean else None
            if for_means and channels.takes_only_means:
                self._replay = replay(for_means, None)
            else:
                self._replay = replay(graph_links(overlay), for_means)
            if window := config.output.trace:
                self._replay.watched = range(run.earlier_rounds + window[0], run.earlier_rounds + window[1] + 1)

    def restore(self, snapshot: Snapshot) -> None:
        if snapshot.round:
            self._transcript.take()  # The checkpoint supersedes the means that the algorithm has taken in `__init__`.
            if self._replay:
                self._replay.restore(under(PREFIX, snapshot.root))

    def begin_block(self, done: int, rounds: int) -> None:
        self._first = self.run.earlier_rounds + done + 1

    def end_block(self, reducer: Reducer) -> None:
        with self.run.stopwatch.all_ranks_pause():
            events = self._transcript.take()
            if self.run.loop.channels.has_partial_channel:
                self._gather_senders(events)
            if self._replay:
                rounds = range(self._first, self.run.loop.clock.round + 1)
                self._curve.extend(len(rounds), seconds=self._replay.play(events, rounds))

    def _gather_senders(self, events: list[Event]) -> None:
        """Which nodes sent on a partial channel is all that rank 0 cannot know. Its events get those of all nodes."""
        team, layout = self.run.team, self.run.layout
        sends = {
            place: action
            for place, (_, _, action) in enumerate(events)
            if isinstance(action, Send) and action.senders is not None
        }
        with team.counting("simulation"):
            by_rank = team.gather(np.array([send.senders for send in sends.values()]))
        if any(len(own) != len(sends) for own in by_rank):
            self.run.loop.channels.refuse("lockstep")
        if layout and sends:
            in_node_order = np.hstack(by_rank)[:, layout.gathered_places()]
            for (place, send), senders in zip(sends.items(), in_node_order, strict=True):
                events[place] = events[place]._replace(action=send._replace(senders=senders))

    def progress(self) -> str:
        return f"simulated {in_seconds(self._curve['seconds'])}"

    def save(self, snapshot: Snapshot) -> None:
        if self._replay:
            snapshot.root.update(prefixed(PREFIX, self._replay.save()))

    def root_values(self) -> Columns:
        """For a timeline: the nodes' times at its start and after each step, and what the steps were."""
        if not (self._replay and self._replay.steps):
            return {}
        rounds, is_computing, times = map(np.array, zip(*self._replay.steps, strict=True))
        own_rounds = rounds[1:] - self.run.earlier_rounds
        return {"replayed_times": times, "replayed_rounds": own_rounds, "replayed_is_computing": is_computing[1:]}

    def findings(self, values: Columns) -> Findings:
        if not ((replay := self._replay) and self.run.layout):
            return Findings()
        waiting = replay.times - replay.computing
        return Findings(
            {"seconds": {"simulated": self._curve["seconds"]}, "network": _critical_path(replay, self.run.layout)},
            {"simulated_seconds": self._curve.table()["seconds"]},
            {"simulated_computing_seconds": replay.computing, "simulated_waiting_seconds": waiting},
        )


def _critical_path(replay: "Replay", layout: Layout) -> dict[str, Any]:
    """That of the node that ends last."""
    path, bottlenecks = replay.paths[replay.times.argmax()].tolist(), []
    for cost in sorted(Cost, key=lambda cost: -path[OF_SLOWEST + cost]):
        if seconds := path[OF_SLOWEST + cost]:
            nodes = replay.slowest[cost]
            names = [layout.node_names[node] if layout.node_names else str(node) for node in nodes]
            bottlenecks.append({"kind": cost.name.lower(), "nodes": nodes, "names": names, "seconds": seconds})
    return {"critical_path_seconds": {cost.name.lower(): path[cost] for cost in Cost}, "bottlenecks": bottlenecks}
