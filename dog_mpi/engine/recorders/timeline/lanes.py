"""Each rank's spans as arrays, and the arrows that join one rank's sends to another's receives."""

from typing import NamedTuple, Self

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.ledger import PURPOSES
from dog_mpi.engine.round.stopwatch import PARTS
from dog_mpi.kernels.definitions.timing import Span

NAMES = ("round", "share", "score", "learn", "send", "wait", "receive", *PARTS)
MARGIN = 2  # Nanoseconds. An arrow's end lies this far inside its span, since a viewer gives it to the span around it.


class Lane(NamedTuple):
    """A rank's spans, and its messages in the order in which their exchanges began."""

    names: Array  # Places in NAMES.
    moments: Array  # Each span's beginning and end.
    rounds: Array  # 0 for a span that is no round.
    sent: Array  # Rows of a send's span, the receiver, the bytes, and the place of their purpose in PURPOSES.
    received: Array  # Rows of a receive's span and the sender.

    @classmethod
    def of(cls, spans: list[Span], earlier_rounds: int) -> Self:
        """It adds a span around each round, and a short `receive` at the end of each wait for messages.

        Perfetto turns an arrow round if its target begins before its source, as a long wait does.
        """
        cargoes = {place: cargo for place, (name, _, _, cargo) in enumerate(spans) if name == "send"}
        waits_end = {start: ended for name, _, ended, start in spans if name == "wait"}
        sent = [(at, *one, PURPOSES.index(cargo.purpose)) for at, cargo in cargoes.items() for one in cargo.sent]
        spans, received = spans.copy(), []
        for at, cargo in cargoes.items():
            if cargo.sources:
                received += [(len(spans), rank) for rank in cargo.sources]
                spans.append(("receive", waits_end[at] - 3 * MARGIN, waits_end[at] - MARGIN, None))
        shares, learns = ([span for span in spans if span[0] == name] for name in ("share", "learn"))
        rounds = [
            ("round", began - MARGIN, ended + MARGIN, round - earlier_rounds)
            for (_, began, _, round), (_, _, ended, _) in zip(shares, learns, strict=True)
        ]
        return cls(
            np.array([NAMES.index(span[0]) for span in spans + rounds], dtype=np.uint8),
            np.array([span[1:3] for span in spans + rounds], dtype=np.int64),
            np.array([0] * len(spans) + [span[3] for span in rounds], dtype=np.int64),
            np.array(sent, dtype=np.int64).reshape(-1, 4),
            np.array(received, dtype=np.int64).reshape(-1, 2),
        )


class Arrows(NamedTuple):
    """The messages between ranks."""

    senders: Array
    receivers: Array
    bytes: Array
    purposes: Array
    departures: Array  # When the sender began to hand it to MPI,
    arrivals: Array  # and when the receiver had done waiting for it.

    @classmethod
    def between(cls, lanes: list[Lane]) -> Self:
        """Ranks begin their exchanges in one order, so the k-th message sent to a rank is the k-th that it gets."""
        ranks = np.arange(len(lanes))
        senders = np.repeat(ranks, [len(lane.sent) for lane in lanes])
        _, receivers, sizes, purposes = np.vstack([lane.sent for lane in lanes]).T
        departures = np.concatenate([lane.moments[lane.sent[:, 0], 0] + MARGIN for lane in lanes])
        hearers = np.repeat(ranks, [len(lane.received) for lane in lanes])
        sources = np.concatenate([lane.received[:, 1] for lane in lanes])
        ends = np.concatenate([lane.moments[lane.received[:, 0], 1] - MARGIN for lane in lanes])
        arrivals = np.empty_like(ends)
        arrivals[np.lexsort((receivers, senders))] = ends[np.lexsort((hearers, sources))]
        return cls(senders, receivers, sizes, purposes, departures, arrivals)


def in_causal_order(lanes: list[Lane]) -> list[Lane]:
    """The lanes with their waits lengthened by the least that lets no message arrive before it left.

    A message may be quicker than the clocks' error. All that follows a longer wait is later too, so another pass must
    see to the messages that this delays. No chain of them is longer than there are spans.
    """
    for _ in range(sum(len(lane.names) for lane in lanes)):
        arrows = Arrows.between(lanes)
        lacking = arrows.departures - arrows.arrivals
        if not len(early := np.flatnonzero(lacking > 0)):
            break
        lanes = lanes.copy()
        for rank in np.unique(arrows.receivers[early]).tolist():
            own = early[arrows.receivers[early] == rank]
            lanes[rank] = _delayed(lanes[rank], arrows.arrivals[own] - MARGIN, lacking[own])
    return lanes


def _delayed(lane: Lane, since: Array, delays: Array) -> Lane:
    """From each of some moments on, it is later by at least that moment's delay."""
    order = since.argsort()
    shifts = np.maximum.accumulate(np.append(0, delays[order]))
    return lane._replace(moments=lane.moments + shifts[np.searchsorted(since[order], lane.moments, side="right")])
