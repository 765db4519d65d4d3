"""Has the ranks agree on the first and last tick of a run with data.tick. No row's own time is sent."""

from typing import NamedTuple, get_args

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.sums.agreement import masked_counts, masked_maxima
from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.data.columns.timeline import LAST_TICK, MICROSECONDS, Tick, TimeKind, Timeline, label_delay
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.streams.timed import RowTicks
from dog_mpi.engine.setup.sources.opening import Opening
from dog_mpi.engine.setup.sources.staged_rows import StagedRows
from dog_mpi.errors import InputError, on_every_rank
from dog_mpi.results.earlier_run import EarlierRun

# More rounds than both of these come from a mistyped year, or a wrong tick.
MOST_ROUNDS = 100_000
MOST_ROUNDS_PER_ROW = 100
HOUR, DAY = 3600 * MICROSECONDS, 86_400 * MICROSECONDS
EARLIEST_DATE_SECONDS = 1e8  # Smaller numbers are no dates in seconds since 1970.


class AgreedTimeline(NamedTuple):
    timeline: Timeline
    rows: RowTicks
    rounds: int
    scored_from: int | None  # Set if rows lie before this tick, up to which the earlier run's models knew too much.
    usual_batch: int
    begins: float  # The start of the tick that holds the earliest row.
    notes: list[str]


def agree_on_timeline(opening: Opening, tick: Tick, staged: StagedRows) -> AgreedTimeline:
    team, masked, earlier = opening.team, opening.masked, opening.earlier
    kind = _common_kind(masked, staged.shards)

    def own_ticks() -> RowTicks:
        rows = RowTicks(staged.shards, staged.places, tick.stored_length(kind))
        if kind == "numbers":
            tick.check_seconds(rows.times)
        return rows

    rows = team.on_all(own_ticks)
    own = [-int(rows.ticks.min(initial=LAST_TICK)), int(rows.ticks.max(initial=-LAST_TICK))]
    minus_first, last = masked_maxima(masked, own, -LAST_TICK, LAST_TICK)
    first, notes, delay = -minus_first, [], label_delay(opening.keys)
    timeline = Timeline(kind, tick.stored_length(kind), first)
    if kind == "numbers" and tick.in_seconds:
        notes.append("the numbers in data.time were taken for seconds")
    scored_from = None
    if earlier and (schema := earlier.preparation.schema) and schema.clock:
        timeline, awaited = _continued(timeline, schema.clock, earlier, delay), earlier.label_delay
        if delay and first < (honest := timeline.first + max(delay - awaited, 0)):
            scored_from = honest
            notes.append(
                f"rows before {timeline.start_of(honest)} were predicted and learnt, but not scored, since "
                f"{earlier} has learnt labels that came later than they did"
            )
        elif first < timeline.first:
            notes.append(f"rows from the last tick of {earlier} were played in round 1")
    due = last + delay  # The tick in which the last label comes.
    if delay and staged.unlabelled_rows:
        own = [int(rows.ticks[~np.isnan(staged.shards.labels[rows.rows])].max(initial=-LAST_TICK))]
        due = masked_maxima(masked, own, -LAST_TICK, LAST_TICK)[0] + delay
    rounds = max(last - timeline.first + 1, 1)
    own = [len(rows.ticks), len(rows.batch_sizes()), _shifted_days(rows, timeline)]
    total, batches, shifted_days = masked_counts(masked, own)
    span = f"the clock runs from {timeline.start_of(timeline.first)} to {timeline.start_of(last + 1)}"
    if opening.rounds is None and rounds > max(MOST_ROUNDS, MOST_ROUNDS_PER_ROW * total):
        (early,) = masked_counts(masked, [int(np.sum(rows.ticks <= (timeline.first + last) // 2))])
        stray = np.flatnonzero(rows.ticks == (first if 0 < 2 * early < total else last))
        problem = (
            f"{span}, which is {rounds:,} rounds for {total:,} rows; look for a wrong time stamp, such as this "
            f"row's, lengthen data.tick, or set rounds={rounds} if it is meant"
        )
        team.on_all(lambda: _blame(staged, rows.rows[stray], problem))
    if rounds > 2 * batches:
        notes.append(f"{span}; in most of those {rounds:,} rounds no node has a row, and all only gossip")
    if first == last and total > batches:
        notes.append(_on_one_tick(opening, tick, timeline, first))
    if shifted_days:
        notes.append(
            "ticks follow UTC, so where summer time begins or ends, two days' rows share a tick or a tick is empty; "
            "to go by local days, leave the offsets out of the time stamps"
        )
    if due > last and staged.unlabelled_rows and opening.rounds is None:
        notes.append(
            "the run went on after its last row, so the next can take no row from before "
            f"{timeline.start_of(due + 1 - delay)}; if such rows still await their labels, set rounds={rounds}, "
            f"and repeat all rows of the last {delay} ticks"
        )
    rounds = max(rounds, due - timeline.first + 1)
    return AgreedTimeline(timeline, rows, rounds, scored_from, -(-total // batches), first * timeline.tick, notes)


def _blame(staged: StagedRows, rows: Array, problem: str) -> None:
    """Only a rank that has such a row says where it is."""
    if len(rows):
        raise InputError(f"{staged.source_of(rows[0])}: {problem}")


def _on_one_tick(opening: Opening, tick: Tick, timeline: Timeline, first: int) -> str:
    """A day's file may well be one round, but small numbers in one tick are more likely times such as 10.30."""
    remark = f"all rows fall in one tick of data.tick={opening.keys.tick}"
    are_small = timeline.kind == "numbers" and (first + 1) * timeline.tick < EARLIEST_DATE_SECONDS
    if tick.in_seconds and are_small and opening.rounds is None and not opening.earlier:
        raise _refusal(
            f"{remark}, since the numbers in data.time are taken for seconds; if they are not, set data.time_format, "
            "to %H.%M say, or else set rounds=1"
        )
    return f"{remark}, so each node took all of its rows as one batch"


def _shifted_days(rows: RowTicks, timeline: Timeline) -> int:
    """How often a node's next row comes an hour off a whole day, and lands in the wrong day's tick."""
    if timeline.kind != "dates with a zone" or timeline.tick % DAY:
        return 0
    is_shifted = (np.abs(np.diff(rows.times) - timeline.tick) == HOUR) & (np.diff(rows.ticks) != 1)
    return int(np.count_nonzero(is_shifted))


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


def _continued(own: Timeline, before: Timeline, earlier: EarlierRun, delay: int) -> Timeline:
    """The clock that goes on where the earlier run's stopped. That run has not learnt the labels it still awaited."""
    if own.kind != before.kind:
        raise _refusal(f"start_from: data.time has {own.kind}, but {earlier} had {before.kind}")
    if own.tick != before.tick:
        raise _refusal(f"start_from: data.tick differs from that of {earlier}, whose clock this run continues")
    first, awaited = before.first + earlier.summary["rounds"], earlier.label_delay
    if own.first < first - (min(awaited, delay) or 1):  # Without a delay, two files may share a tick.
        late = f"; with data.label_delay={awaited}, they may begin at {own.start_of(first - awaited)}" * bool(awaited)
        raise _refusal(
            f"start_from: {earlier} ran until {own.start_of(first)}, but the data begins at "
            f"{own.start_of(own.first)}; give only the later rows, or `resume` a run that was stopped{late}"
        )
    return Timeline(own.kind, own.tick, first)
