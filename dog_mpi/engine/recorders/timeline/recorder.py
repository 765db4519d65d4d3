"""Has the clock keep spans during the rounds of `output.trace`, and writes them out when the job ends."""

from itertools import chain
from typing import Self

from dog_mpi import results
from dog_mpi.comm.common_clock import Comparison, compare_clocks, on_common_clock
from dog_mpi.comm.sums.reducer import NEVER, Reducer
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.setup.assembly import BaseRun
from dog_mpi.errors import InputError
from dog_mpi.kernels.definitions.timing import Span
from dog_mpi.results.findings import Columns, Findings
from dog_mpi.support.files import writing

MOST_EVENTS = 10_000_000  # They take over a gigabyte, and a browser opens no more.


class Timeline(Recorder[BaseRun]):
    needs_reported_losses = False

    @classmethod
    def check(cls, run: BaseRun) -> None:
        config = run.config
        if not config.output.trace:
            return
        first, last = config.output.trace
        if first > (config.rounds or first):
            raise InputError(f"output.trace begins in round {first:,}, but the run has {config.rounds:,} rounds")
        peers = max(min(links.most_far, run.team.size - 1) or len(links.destinations) for links in run.hosting.graphs)
        # A round and its three parts; for each exchange, three spans and both ends of its arrows.
        each_round = run.team.size * (4 + config.gossip.steps * (3 + 2 * peers))
        each_round += config.network.is_simulated * config.nodes * (1 + config.gossip.steps)
        if (most := max(1, MOST_EVENTS // each_round)) < min(last, config.rounds or last) - first + 1:
            raise InputError(
                f"output.trace would be too large for a viewer; at this size, choose at most {most:,} rounds"
            )

    @classmethod
    def for_run(cls, run: BaseRun) -> Self | None:
        return cls(run, *window) if (window := run.config.output.trace) else None

    def __init__(self, run: BaseRun, first: int, last: int) -> None:
        super().__init__(run)
        self._first, self._last = first, last
        self._spans: list[Span] = []
        self._comparisons: list[Comparison | None] = []  # Of the clocks, before the spans and after them.

    def _compare_clocks(self) -> None:
        with self.run.stopwatch.all_ranks_pause(), self.run.team.counting("reports"):
            self._comparisons.append(compare_clocks(self.run.team))

    def _record_if_next(self, done: int) -> None:
        self.run.loop.clock.spans = self._spans if self._first <= done + 1 <= self._last else None

    def begin_block(self, done: int, rounds: int) -> None:
        if not self._comparisons and done < self._last and done + rounds >= self._first:
            self._compare_clocks()
        self._record_if_next(done)

    def chunk_end(self, done: int) -> int:
        return self._first - 1 if done < self._first - 1 else self._last if done < self._last else NEVER

    def after(self, chunk: Chunk) -> None:
        if self._comparisons:
            self._record_if_next(chunk.end)

    def end_block(self, reducer: Reducer) -> None:
        if len(self._comparisons) == 1 and self.run.done >= self._last:
            self._compare_clocks()

    def end_rounds(self, finished: bool) -> None:
        self.run.loop.clock.spans = None
        if not any(name == "share" for name, *_ in self._spans):  # The block ended before the first round to record.
            self._comparisons.clear()
        if len(self._comparisons) == 1:
            self._compare_clocks()

    def node_values(self) -> Columns:
        """Only now have all delayed exchanges been waited for."""
        if self._comparisons:
            from dog_mpi.engine.recorders.timeline.lanes import Lane  # A run without a timeline is spared these.

            with self.run.team.counting("reports"):
                self._lanes = self.run.team.gather(Lane.of(self._spans, self.run.earlier_rounds))
        return {}

    def findings(self, values: Columns) -> Findings:
        path, hosts = self.run.folder / results.TRACE, self.run.team.hosts
        if not self._comparisons:
            is_past = self.run.done >= self._first or self.run.config.rounds is None
            return Findings(notes=["this job wrote no timeline, since it played no round of output.trace"] * is_past)
        from dog_mpi.engine.recorders.timeline.chrome import rank_events, simulated_events, write_trace
        from dog_mpi.engine.recorders.timeline.lanes import in_causal_order

        before, after = filter(None, self._comparisons)
        lanes = [
            lane._replace(moments=on_common_clock(lane.moments, rank, before, after))
            for rank, lane in enumerate(self._lanes)
        ]
        rounds = lanes[0].rounds[lanes[0].rounds > 0].tolist()
        if path.exists():  # An earlier job's.
            path = path.with_stem(f"{path.stem}-{rounds[0]}-{rounds[-1]}")
        error = max(before.errors.max(), after.errors.max()) / 1e9
        facts = {"file": path.name, "rounds": [rounds[0], rounds[-1]], "clock_error_seconds": float(error)}
        events = [rank_events(in_causal_order(lanes), hosts)]
        if "replayed_times" in values:
            steps = values["replayed_times"], values["replayed_rounds"], values["replayed_is_computing"]
            events.append(simulated_events(*steps, ranks=len(hosts)))
        with writing(f"the timeline {path}"):
            write_trace(path, chain(*events), facts)
        return Findings({"trace": facts})
