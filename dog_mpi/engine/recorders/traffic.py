"""What the algorithm's channels have sent, as their counters say."""

import numpy as np

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.channels import Counts
from dog_mpi.comm.ledger import PURPOSES, Entry
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.results.findings import Columns, Findings, Table, whole_numbers

COLUMNS = ("model_messages", "model_bytes", "mpi_model_bytes")  # In the order of a Meter's log.


class Traffic(Recorder):
    needs_reported_losses = False

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._team, self._channels = run.team, run.loop.channels
        self._curve = self.add_curve("traffic", *COLUMNS)
        self._counts: list[Counts] = []  # Each rank's, on rank 0.
        self._earlier = np.zeros((len(self._channels.meters), 2), dtype=np.int64)  # From before a checkpoint.
        self._lost_earlier = 0

    def begin_block(self, done: int, rounds: int) -> None:
        self._done, self._log = done, np.zeros((rounds, len(COLUMNS)), dtype=np.int64)

    def before(self, chunk: Chunk) -> bool:
        for meter in self._channels.meters:
            meter.load(self._log[chunk.done - self._done :])
        return False

    def end_block(self, reducer: Reducer) -> None:
        reducer.post_sum(self._log, self._extend)

    def _extend(self, log: Array) -> None:
        columns = zip(COLUMNS, log.T, strict=True)
        self._curve.extend(len(log), **{name: self._curve[name] + counts.cumsum() for name, counts in columns})

    def flush(self) -> None:
        with self._team.counting("reports"):
            self._counts = self._team.gather(self._channels.counts())

    def _ledger(self) -> list[Entry]:
        return self._team.ledger.entries(self._team.hosts, (own.sent for own in self._counts))

    def _by_channel(self) -> list[list[int]]:
        return (self._earlier + np.sum([own.by_channel for own in self._counts], axis=0)).tolist()

    def _lost(self) -> int:
        return self._lost_earlier + sum(own.lost_messages for own in self._counts)

    def save(self, snapshot: Snapshot) -> None:
        if self._team.is_root:
            snapshot.root.update(ledger=self._ledger(), channels=self._by_channel(), lost_messages=self._lost())

    def restore(self, snapshot: Snapshot) -> None:
        if snapshot.root:
            self._team.ledger.earlier = [Entry(*entry) for entry in snapshot.root["ledger"]]
            kept = snapshot.root["channels"][: len(self._earlier)]  # Code that was changed may open other channels.
            self._earlier[: len(kept)], self._lost_earlier = kept, snapshot.root["lost_messages"]

    def findings(self, values: Columns) -> Findings:
        ledger, table, opened = self._ledger(), self._curve.table(), self._channels.opened
        names = [one.name for one in opened] + ["mean"]
        channels = [
            {"name": name, "messages": messages, "bytes": size}
            for name, (messages, size) in zip(names, self._by_channel(), strict=False)
        ]
        messages, size = int(self._curve["model_messages"]), int(self._curve["model_bytes"])
        mpi = {purpose: _totals([entry for entry in ledger if entry.purpose == purpose]) for purpose in PURPOSES}
        facts = {
            "model_bytes": size,
            "model_messages": messages,
            "mpi_model_bytes": mpi["models"]["bytes"],
            "header_bytes": mpi["headers"]["bytes"],
            "lost_messages": self._lost(),
            "bytes_per_message": round(size / messages) if messages else opened[0].row_bytes,
            "channels": channels,
            "mpi": mpi,
        }
        columns = {name: whole_numbers(table[name]) for name in ("model_bytes", "model_messages", "mpi_model_bytes")}
        columns |= {name: values[name] for name in ("report_bytes", "evaluation_bytes")}
        provenance = {"persistent_collectives": any(one.routes.is_persistent for one in opened)}
        notes = self._channels.notes()
        tables = {results.TRAFFIC: Table(Entry._fields, ledger)}
        return Findings({"communication": facts, "provenance": provenance}, columns, notes=notes, tables=tables)


def _totals(entries: list[Entry]) -> dict[str, int]:
    return {
        "bytes": sum(entry.bytes for entry in entries),
        "messages": sum(entry.messages for entry in entries),
        "bytes_within_hosts": sum(entry.bytes for entry in entries if entry.within_host),
        "bytes_between_hosts": sum(entry.bytes for entry in entries if not entry.within_host),
    }
