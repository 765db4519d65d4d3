"""What the ranks' stopwatches say."""

import numpy as np

from dog_mpi import results
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.engine.round.stopwatch import percentiles
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.results.findings import Columns, Findings, Table

PARTS = ("data", "computing", "waiting")


class Timing(Recorder):
    needs_reported_losses = False

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._from_round = 1

    def restore(self, snapshot: Snapshot) -> None:
        self._from_round = snapshot.round + 1

    def node_values(self) -> Columns:
        """Each node's share of its rank's work in a round, from which `network.compute` is suggested."""
        run, watch = self.run, self.run.stopwatch
        hosted, rounds = len(run.hosting.nodes), run.done - self._from_round + 1
        if not (run.config.output.measure_links and rounds):
            return {}
        working = watch.data_seconds + watch.round_seconds - watch.waiting_seconds
        return {"work_seconds": np.full(hosted, working / hosted / rounds)}

    def flush(self) -> None:
        team, watch = self.run.team, self.run.stopwatch
        self._latencies, waiting = np.array(watch.latencies, dtype=float), watch.waiting_seconds
        with team.counting("reports"):
            team.sum_on_root(self._latencies)
            own = watch.data_seconds, watch.round_seconds - waiting, waiting + watch.report_seconds
            self._by_rank = np.array(team.gather(own))  # On rank 0: each rank's seconds for each of PARTS.

    def findings(self, values: Columns) -> Findings:
        team, watch = self.run.team, self.run.stopwatch
        in_loop = values["seconds"] - values.get("held_out_seconds", 0)
        timing = {
            "oversubscribed": team.oversubscribed,
            "from_round": self._from_round,
            "mean_seconds": dict(zip(PARTS, self._by_rank.mean(axis=0).tolist(), strict=True)),
            "slowest_rank": int(self._by_rank[:, :2].sum(axis=1).argmax()),
            "round_seconds": percentiles(self._latencies),
        }
        loop = float(in_loop.max(initial=0))  # A run may have had no round.
        seconds = {"startup": watch.startup_seconds, "loop": loop, "learning": loop, "regret": watch.evaluation_seconds}
        rows = ([rank, team.hosts[rank], *own] for rank, own in enumerate(self._by_rank.tolist()))
        ranks = Table(["rank", "host", *(f"{part}_seconds" for part in PARTS)], rows)
        return Findings({"timing": timing, "seconds": seconds}, {"seconds": in_loop}, tables={results.RANKS: ranks})
