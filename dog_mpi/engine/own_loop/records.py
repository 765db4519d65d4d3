"""The losses and held-out scores that the user's script records. They stay on their rank until the end."""

import math
from array import array
from collections import defaultdict

import numpy as np

from dog_mpi.arrays import Array, prefixed, under
from dog_mpi.comm.sums.masked import WIDE
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.engine.own_loop.run import OwnRun
from dog_mpi.engine.recorders.base import Recorder, ratio
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.errors import listing
from dog_mpi.results.findings import Columns, Findings, whole_numbers

SCORES = ("loss", "accuracy", "mean_squared_error")
OF_MEAN_MODEL = "mean_model_"
PREFIX = "records."


class Records(Recorder[OwnRun]):
    """A record is a round, a value times its number of samples, and that number. Its name is that of its column."""

    def __init__(self, run: OwnRun) -> None:
        super().__init__(run)
        self._records: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._curve = self.add_curve("ledger", "report_bytes", "evaluation_bytes")
        self.steps = 0  # The rounds that the script has ended, and not a meeting.

    def add(self, name: str, round: int, value: float, samples: float) -> None:
        self._records[name].extend((round, value * samples, samples))

    def end_block(self, reducer: Reducer) -> None:
        run, sent = self.run, self.run.team.ledger.bytes_for
        if run.team.is_root:
            rounds = run.done - int(self._curve["round"])
            self._curve.extend(rounds, report_bytes=sent("reports"), evaluation_bytes=sent("evaluation"))

    def save(self, snapshot: Snapshot) -> None:
        snapshot.nodes |= prefixed(PREFIX, {name: np.array(own) for name, own in self._records.items()})
        snapshot.nodes["steps"] = np.array(self.steps)

    def restore(self, snapshot: Snapshot) -> None:
        self._records.clear()
        self._records |= {name: array("d", own.tobytes()) for name, own in under(PREFIX, snapshot.nodes).items()}
        self.steps = int(snapshot.nodes["steps"])

    def root_values(self) -> Columns:
        return {name: column.astype(np.int64) for name, column in self._curve.table().items()}

    def node_values(self) -> Columns:
        """A liar's records do not count."""
        run, team = self.run, self.run.team
        own = {name: _by_round(np.reshape(one, (-1, 3))) for name, one in self._records.items() if run.honest.flags[0]}
        rounds, *sums = own.pop("loss", np.empty((3, 0)))
        places = np.clip(rounds, 1, run.done).astype(int) - 1
        losses, counts = (np.bincount(places, one, run.done) for one in sums)
        is_wild = ~(np.abs(losses) < WIDE.limit / team.size)
        terms = np.concatenate([np.where(is_wild, 0, losses), counts, is_wild])
        with team.counting("reports"):
            self._totals = run.masked.rows_on_root(terms[None]).reshape(3, -1)
        with team.counting("evaluation"):
            self._scores = team.gather(own)
        samples = np.array([counts.sum()], dtype=int)
        return {"steps": np.array([self.steps]), "samples": samples, "average_loss": ratio(losses.sum(), samples)}

    def findings(self, values: Columns) -> Findings:
        losses, samples, wild = self._totals
        losses = np.where(wild, math.nan, losses)
        so_far, samples_so_far = losses.cumsum(), samples.cumsum()
        total, averages = so_far[-1] if samples.any() else math.nan, ratio(so_far, samples_so_far)
        found = Findings(
            {"samples": int(samples_so_far[-1]), "total_loss": total, "average_loss": averages[-1], "accuracy": None},
            {"round": values["round"], "loss": ratio(losses, samples), "average_loss": averages},
            {name: values[name] for name in ("steps", "samples", "average_loss")},
        )
        found.rounds["samples"] = whole_numbers(samples_so_far)
        if wild.any():
            found.notes.append(f"the loss has no average, since one was not finite in round {wild.nonzero()[0][0] + 1}")
        if (fewest := values["steps"].min()) < values["steps"].max():
            found.notes.append(
                f"a node took only {fewest:,} steps in {len(losses):,} rounds, and only gossiped in the rest"
            )
        if any(own[0, -1] for scores in self._scores for own in scores.values()):
            facts = {"source": "recorded", "fingerprint": None, "rows": None}
            found.facts["test"] = facts | {whose: {} for whose in ("mean_model", "mean_of_nodes", "worst_node")}
            found.facts["seconds"] = {"test": float(values["test_seconds"][0])}
            for score in SCORES:
                self._add_mean_models(found, score)
                self._add_nodes(found, score)
        return found

    def _add_mean_models(self, found: Findings, score: str) -> None:
        """All ranks score one model, perhaps each on a part of the rows."""
        name = f"{OF_MEAN_MODEL}test_{score}"
        if parts := [own[name].T for own in self._scores if name in own]:
            rounds, totals, samples = _by_round(np.vstack(parts))
            found.rounds[name] = self._column(rounds, totals / samples)
            found.facts["test"]["mean_model"][score] = totals[-1] / samples[-1]

    def _add_nodes(self, found: Findings, score: str) -> None:
        """Nodes may score in different rounds, so a point has each one's latest score."""
        name, worst = f"test_{score}", np.min if score == "accuracy" else np.max
        by_node = {node: own[name] for node, own in enumerate(self._scores) if name in own and own[name][0, -1]}
        if not by_node:
            return
        rounds = _rounds_of_points([own[0] for own in by_node.values()])
        scores = np.array(
            [(totals / samples)[own.searchsorted(rounds, "right") - 1] for own, totals, samples in by_node.values()]
        )
        for column, whose, over_nodes in ((name, "mean_of_nodes", np.mean), (f"{name}_worst", "worst_node", worst)):
            found.rounds[column] = self._column(rounds, points := over_nodes(scores, axis=0))
            found.facts["test"][whose][score] = points[-1]
        found.nodes[name] = np.full(len(self._scores), math.nan)
        found.nodes[name][list(by_node)] = scores[:, -1]
        if len(by_node) < self.run.honest.count:
            found.notes.append(f"only {len(by_node)} of {self.run.honest.count} nodes recorded {name}")
        if early := [node for node, own in by_node.items() if len(rounds) > 1 and own[0, -1] <= rounds[-2]]:
            found.notes.append(
                f"node {listing(early)} stopped recording {name} early, so later points have its last one"
            )

    def _column(self, rounds: Array, values: Array) -> Array:
        """Scores from before the first round have no row."""
        column = np.full(1 + self.run.done, math.nan)
        column[rounds.astype(int)] = values
        return column[1:]


def _rounds_of_points(scored_in: list[Array]) -> Array:
    """A point is due once every node that will score again has done so."""
    rounds = [0.0]
    while later := [own[own.searchsorted(rounds[-1], "right")] for own in scored_in if own[-1] > rounds[-1]]:
        rounds.append(max(later))
    return np.array(rounds[1:])


def _by_round(records: Array) -> Array:
    """Three rows: the rounds that have records, and the sums of those."""
    rounds, places = np.unique(records[:, 0], return_inverse=True)
    return np.array([rounds, *(np.bincount(places, column) for column in records.T[1:])])
