"""What the algorithm's channels have sent, as their counters say, and the ledger of all that the ranks have sent."""

from collections import Counter

import numpy as np

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.ledger import NO_ENTRIES, PURPOSES, keepers, merged, totals
from dog_mpi.comm.sums.reducer import Reducer
from dog_mpi.engine.recorders.base import Chunk, Recorder
from dog_mpi.engine.recorders.curve import counts_up_to
from dog_mpi.engine.setup.assembly import BaseRun
from dog_mpi.engine.storage.checkpoints import Snapshot
from dog_mpi.engine.storage.teamwork import write_joined
from dog_mpi.results.findings import ROWS_AT_ONCE, Columns, Findings, whole_numbers

COLUMNS = ("model_messages", "model_bytes", "mpi_model_bytes")  # In the order of a Meter's log.
HEADER = b"purpose,sender,receiver,within_host,bytes,messages\n"


class Traffic(Recorder[BaseRun]):
    needs_reported_losses = False

    def __init__(self, run: BaseRun) -> None:
        super().__init__(run)
        self._team, self._channels = run.team, run.loop.channels
        self._curve = self.add_curve("traffic", *COLUMNS)
        self._hosts = np.empty(0)  # A number for each rank's host, from the first flush on.
        # From before a resume: this rank's entries of the ledger and, on rank 0, all ranks' counts.
        self._earlier_entries, self._lost_earlier = NO_ENTRIES, 0
        self._earlier_by_channel = np.zeros((len(self._channels.meters), 2), dtype=np.int64)

    def begin_block(self, done: int, rounds: int) -> None:
        self._done, self._log = done, np.zeros((rounds, len(COLUMNS)), dtype=np.int64)

    def before(self, chunk: Chunk) -> bool:
        for meter in self._channels.meters:
            meter.load(self._log[chunk.done - self._done :])
        return False

    def end_block(self, reducer: Reducer) -> None:
        reducer.post_counts(self._log[: self.run.done - self._done], self._extend)

    def _extend(self, log: Array) -> None:
        curve, places = self._curve, self._curve.next_places(len(log))
        columns = zip(COLUMNS, counts_up_to(places, log).T, strict=True)
        curve.extend_at(places, **{name: curve[name] + counts for name, counts in columns})

    def flush(self) -> None:
        """Rank 0 gets only totals. It adds its own entries later, since it goes on counting."""
        team, self._counts = self._team, self._channels.counts()
        if not len(self._hosts):
            self._hosts = team.broadcast(np.unique(team.hosts, return_inverse=True)[1].astype(np.int32))
        self._entries = NO_ENTRIES if team.is_root else self._entries_now()
        parts = [self._counts.lost_messages], self._counts.by_channel, totals(self._entries)
        sums = np.concatenate([np.ravel(part) for part in parts], dtype=np.int64)
        with team.counting("reports"):
            team.sum_on_root(sums)
        lost, by_channel, others = np.split(sums, [1, 1 + self._earlier_by_channel.size])
        self._lost = self._lost_earlier + int(lost[0])
        self._by_channel = (self._earlier_by_channel + by_channel.reshape(-1, 2)).tolist()
        self._others_totals = others.reshape(-1, 2, 2)

    def _entries_now(self) -> Array:
        team = self._team
        return merged(self._earlier_entries, team.ledger.entries(team.rank, self._hosts, self._counts.sent))

    def save(self, snapshot: Snapshot) -> None:
        team, entries = self._team, self._entries_now()
        is_own = keepers(entries, team.size) == team.rank  # Only rank 0 counts for others.
        snapshot.ledger = entries[is_own]
        snapshot.root.update(ledger=entries[~is_own], rooted_bytes=dict(team.ledger.rooted_bytes))
        snapshot.root.update(channels=self._by_channel, lost_messages=self._lost)

    def restore(self, snapshot: Snapshot) -> None:
        self._earlier_entries = np.vstack([snapshot.ledger, snapshot.root.get("ledger", NO_ENTRIES)])
        if snapshot.root:
            self._team.ledger.rooted_bytes += Counter(snapshot.root["rooted_bytes"])
            kept = snapshot.root["channels"][: len(self._earlier_by_channel)]  # Changed code may open other channels.
            self._earlier_by_channel[: len(kept)], self._lost_earlier = kept, snapshot.root["lost_messages"]

    def findings(self, values: Columns) -> Findings:
        self._entries = self._entries_now()  # The ledger ends here, so that traffic.csv adds up to the summary.
        table, opened = self._curve.table(), self._channels.opened
        names = [one.name for one in opened] + ["mean"]
        channels = [
            {"name": name, "messages": messages, "bytes": size}
            for name, (messages, size) in zip(names, self._by_channel, strict=False)
        ]
        messages, size = int(self._curve["model_messages"]), int(self._curve["model_bytes"])
        mpi = dict(zip(PURPOSES, map(_named, self._others_totals + totals(self._entries)), strict=True))
        facts = {
            "model_bytes": size,
            "model_messages": messages,
            "mpi_model_bytes": mpi["models"]["bytes"],
            "header_bytes": mpi["headers"]["bytes"],
            "lost_messages": self._lost,
            "bytes_per_message": round(size / messages) if messages else opened[0].row_bytes,
            "channels": channels,
            "mpi": mpi,
        }
        columns = {name: whole_numbers(table[name]) for name in ("model_bytes", "model_messages", "mpi_model_bytes")}
        columns |= {name: values[name] for name in ("report_bytes", "evaluation_bytes")}
        provenance = self._channels.provenance()
        notes = self._channels.notes()
        return Findings({"communication": facts, "provenance": provenance}, columns, notes=notes)

    def write(self) -> None:
        """Rank 0 hands each rank the entries that it has counted for it, and each rank spells out its own."""
        team = self._team
        handed = team.scatter(_by_keeper(self._entries, team.size) if team.is_root else None)
        entries = merged(handed, NO_ENTRIES if team.is_root else self._entries)
        pieces = (_lines(entries[start : start + ROWS_AT_ONCE]) for start in range(0, len(entries), ROWS_AT_ONCE))
        write_joined(team, self.run.folder / results.TRAFFIC, b"".join([HEADER * team.is_root, *pieces]))


def _named(sums: Array) -> dict[str, int]:
    (bytes_between, messages_between), (bytes_within, messages_within) = sums.tolist()
    return {
        "bytes": bytes_between + bytes_within,
        "messages": messages_between + messages_within,
        "bytes_within_hosts": bytes_within,
        "bytes_between_hosts": bytes_between,
    }


def _by_keeper(entries: Array, ranks: int) -> list[Array]:
    keeper = keepers(entries, ranks)
    return np.split(entries[np.argsort(keeper)], np.bincount(keeper, minlength=ranks).cumsum()[:-1])


def _lines(entries: Array) -> bytes:
    return "".join(
        f"{PURPOSES[purpose]},{sender},{receiver},{bool(within_host)},{size},{messages}\n"
        for sender, purpose, receiver, within_host, size, messages in entries.tolist()
    ).encode()
