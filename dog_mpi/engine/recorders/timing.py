"""What the ranks' stopwatches say."""

import numpy as np

from dog_mpi import results
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.round.stopwatch import LEARNING, LOOP, Part, percentiles
from dog_mpi.engine.setup.assembly import BaseRun
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.results.findings import Columns, Findings, Table

TOTALS: dict[str, tuple[Part, ...]] = {"learning": LEARNING, "loop": LOOP, "test": ("test",)}


class Timing(Recorder[BaseRun]):
    """The run's totals are rank 0's, over all its jobs. The ranks' parts are of this job alone."""

    needs_reported_losses = False

    def __init__(self, run: BaseRun) -> None:
        super().__init__(run)
        self._from_round = 1
        self._curve = self.add_curve("time", "learning")
        self._earlier = dict.fromkeys(TOTALS, 0.0)  # The seconds of earlier jobs.
        self._readings: dict[int, float] = {}  # The seconds of learning after some of the block's rounds.

    def _total(self, name: str) -> float:
        return self._earlier[name] + self.run.stopwatch.seconds(*TOTALS[name])

    def restore(self, snapshot: Snapshot) -> None:
        self._from_round, self._earlier = snapshot.round + 1, snapshot.root.get("seconds", self._earlier)

    def after(self, chunk: Chunk) -> None:
        if self.run.team.is_root:
            self._readings[self.run.done] = self._total("learning")

    def end_block(self, reducer: Reducer) -> None:
        if self.run.team.is_root:  # Within a chunk, time is spread evenly over the rounds.
            first, last = int(self._curve["round"]), self.run.done
            known = {first: self._curve["learning"], **self._readings, last: self._total("learning")}
            seconds = np.interp(np.arange(first + 1, last + 1), [*known], [*known.values()])
            self._curve.extend(last - first, learning=seconds)
            self._readings.clear()

    def save(self, snapshot: Snapshot) -> None:
        snapshot.root["seconds"] = {name: self._total(name) for name in TOTALS}

    def root_values(self) -> Columns:
        return {"test_seconds": np.array([self._total("test")])}

    def node_values(self) -> Columns:
        """Each node's share of its rank's work in a round, from which `network.compute` is suggested."""
        run = self.run
        self._gather()
        hosted, rounds = len(run.hosting.nodes), run.done - self._from_round + 1
        if not (run.config.output.measure_links and rounds):
            return {}
        return {"work_seconds": np.full(hosted, run.stopwatch.seconds("data", "computing") / hosted / rounds)}

    def _gather(self) -> None:
        team, watch = self.run.team, self.run.stopwatch
        self._round_counts = np.array(watch.rounds.counts, dtype=float)
        with team.counting("reports"):
            team.sum_on_root(self._round_counts)
            self._by_rank = np.array(team.gather([watch.seconds(part) for part in LOOP]))

    def findings(self, values: Columns) -> Findings:
        team, watch = self.run.team, self.run.stopwatch
        parts = dict(zip(LOOP, self._by_rank.T, strict=True))
        timing = {
            "oversubscribed": team.oversubscribed,
            "from_round": self._from_round,
            "mean_seconds": {part: float(seconds.mean()) for part, seconds in parts.items()},
            "slowest_rank": int((parts["data"] + parts["computing"]).argmax()),
            "round_seconds": percentiles(self._round_counts),
        }
        totals = {name: self._total(name) for name in ("loop", "learning")}
        seconds = {"startup": watch.startup_seconds, **totals, "regret": watch.evaluation_seconds}
        so_far = self._curve.table()["learning"].copy()
        so_far[-1:] = totals["learning"]  # With the wait for the last rank to end.
        rows = ([rank, team.hosts[rank], *own] for rank, own in enumerate(self._by_rank.tolist()))
        ranks = Table(["rank", "host", *(f"{part}_seconds" for part in LOOP)], rows)
        return Findings({"timing": timing, "seconds": seconds}, {"seconds": so_far}, tables={results.RANKS: ranks})
