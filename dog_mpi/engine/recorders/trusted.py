"""Whom each node trusted, under gossip.rule=trust."""

from typing import Self

import numpy as np

from dog_mpi import results
from dog_mpi.arrays import Array, ragged
from dog_mpi.engine.recorders.base import Recorder, ratio
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.learning.rules.trust import EdgeRecords, Trust
from dog_mpi.results.findings import Columns, Findings, Table

DISTRUSTED_SHARE = 0.5  # The summary names the nodes of whose rows less than this was trusted,
MOST_NAMED = 1000  # up to so many.


class Trusted(Recorder):
    @classmethod
    def for_run(cls, run: Run) -> Self | None:
        rules = [one.routes.rule for one in run.loop.channels.opened]
        edges = [own for rule in rules if isinstance(rule, Trust) for own in rule.edges]
        return cls(run, edges) if edges else None

    def __init__(self, run: Run, edges: list[EdgeRecords]) -> None:
        super().__init__(run)
        self._edges = edges  # Of each channel in each graph.
        self._by_rank: list[Array] = []

    def save(self, snapshot: Snapshot) -> None:
        for place, edges in enumerate(self._edges):
            snapshot.nodes |= ragged(f"trusted.{place}", edges.counts.T, edges.links.starts)

    def restore(self, snapshot: Snapshot) -> None:
        for place, edges in enumerate(self._edges):
            edges.counts.T[:] = snapshot.nodes.get(f"trusted.{place}", 0)

    def node_values(self) -> Columns:
        """It has none, but gathers a row for each edge that was heard: its node, its neighbour and its counts."""
        may_tell = self.run.may_tell
        rows = [
            np.vstack([ends.receivers, ends.senders, edges.counts]).T[(edges.counts[0] > 0) & may_tell[edges.owners]]
            for edges in self._edges
            if (ends := edges.links.ends)
        ]
        with self.run.team.counting("reports"):
            self._by_rank = self.run.team.gather(np.vstack(rows))
        return {}

    def findings(self, values: Columns) -> Findings:
        rows, config = np.vstack(self._by_rank), self.run.config
        pairs, places = np.unique(rows[:, 0] * config.nodes + rows[:, 1], return_inverse=True)
        nodes, neighbours = np.divmod(pairs, config.nodes)
        heard, trusted = (np.bincount(places, counts, len(pairs)) for counts in rows[:, 2:].T)
        ends = {"node": nodes, "neighbour": neighbours}
        table = Table.of(ends | {"heard": heard.astype(np.int64), "trusted_share": trusted / heard})
        # For each node: how many of its rows the honest nodes heard, and how many of those they trusted.
        is_honest, is_liar = ~np.isin(nodes, config.liars.nodes), np.isin(np.arange(config.nodes), config.liars.nodes)
        heard, trusted = (np.bincount(neighbours, counts * is_honest, config.nodes) for counts in (heard, trusted))
        shares = ratio(trusted, heard)
        distrusted = np.flatnonzero(shares < DISTRUSTED_SHARE).tolist()
        facts = {
            "share": float(ratio(trusted[~is_liar].sum(), heard[~is_liar].sum())),
            "share_of_liars": float(ratio(trusted[is_liar].sum(), heard[is_liar].sum())),
            "distrusted": distrusted[:MOST_NAMED],
            "distrusted_count": len(distrusted),
        }
        return Findings({"trust": facts}, nodes={"trusted_share": shares}, tables={results.TRUST: table})
