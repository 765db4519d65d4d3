"""Has the ranks agree on the first and last tick of a run with data.tick. No row's own time is sent."""

from typing import NamedTuple, get_args

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.agreement import masked_counts, masked_maxima
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.data.columns.preparation import Preparation
from dog_mpi.data.columns.timeline import LAST_TICK, Tick, TimeKind, Timeline
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.streams.timed import RowTicks
from dog_mpi.errors import InputError, on_every_rank

# More rounds than both of these come from a mistyped year, or a wrong tick.
MOST_ROUNDS = 100_000
MOST_ROUNDS_PER_ROW = 100


class AgreedTimeline(NamedTuple):
    timeline: Timeline
    rows: RowTicks
    rounds: int
    usual_batch: int
    notes: list[str]


def agree_on_timeline(
    team: Team,
    masked: MaskedSum,
    config: Config,
    tick: Tick,
    shards: Shards,
    places: Array,
    earlier: Preparation | None,
) -> AgreedTimeline:
    """`places` are the hosted nodes' numbers within the shards."""
    kind = _common_kind(masked, shards)

    def own_ticks() -> RowTicks:
        rows = RowTicks(shards, places, tick.stored_length(kind))
        if kind == "numbers":
            tick.check_seconds(rows.times)
        return rows

    rows = team.on_all(own_ticks)
    own = [-int(rows.ticks.min(initial=LAST_TICK)), int(rows.ticks.max(initial=-LAST_TICK))]
    minus_first, last = masked_maxima(masked, own, -LAST_TICK, LAST_TICK)
    timeline = Timeline(kind, tick.stored_length(kind), -minus_first)
    notes: list[str] = []
    if kind == "numbers" and tick.in_seconds:
        notes.append("the numbers in data.time were taken for seconds")
    if earlier and earlier.schema and earlier.schema.clock:
        timeline = _continued(timeline, earlier.schema.clock, earlier, notes)
    rounds = max(last - timeline.first + 1, 1)
    total, batches = masked_counts(masked, [len(rows.ticks), len(rows.batch_sizes())])
    span = f"the clock runs from {timeline.start_of(timeline.first)} to {timeline.start_of(last + 1)}"
    if config.rounds is None and rounds > max(MOST_ROUNDS, MOST_ROUNDS_PER_ROW * total):
        raise _refusal(
            f"{span}, which is {rounds:,} rounds for {total:,} rows; look for a wrong time stamp, lengthen data.tick, "
            f"or set rounds={rounds} if it is meant"
        )
    if rounds > 2 * batches:
        notes.append(f"{span}; in most of those {rounds:,} rounds no node has a row, and all only gossip")
    return AgreedTimeline(timeline, rows, rounds, -(-total // batches), notes)


def _refusal(message: str) -> Exception:
    return on_every_rank(InputError(message))


def _common_kind(masked: MaskedSum, shards: Shards) -> TimeKind:
    kinds: tuple[TimeKind, ...] = get_args(TimeKind)
    counts = masked_counts(masked, [shards.manifest.time_kind == kind for kind in kinds])
    found = [kinds[place] for place in np.flatnonzero(counts)]
    if not found:
        raise _refusal("data.tick needs rows with times; shards have those only if `split` was given data.time")
    if len(found) > 1:
        raise _refusal(f"data.time: some sites have {found[0]} and others {found[1]}, which cannot share a clock")
    return found[0]


def _continued(own: Timeline, before: Timeline, earlier: Preparation, notes: list[str]) -> Timeline:
    """The clock that goes on where the earlier run's stopped."""
    if own.kind != before.kind:
        raise _refusal(f"start_from: data.time has {own.kind}, but {earlier.folder} had {before.kind}")
    if own.tick != before.tick:
        raise _refusal(f"start_from: data.tick differs from that of {earlier.folder}, whose clock this run continues")
    first = before.first + earlier.rounds
    if own.first < first - 1:
        raise _refusal(
            f"start_from: {earlier.folder} ran until {own.start_of(first)}, but the data begins at "
            f"{own.start_of(own.first)}; give only the later rows, or `resume` a run that was stopped"
        )
    if own.first < first:
        notes.append(f"rows from the last tick of {earlier.folder} were played in round 1")
    return Timeline(own.kind, own.tick, first)
