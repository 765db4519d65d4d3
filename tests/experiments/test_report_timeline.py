"""The timeline's figure, from a trace whose moments are known. test_sweep.py draws a real one."""

import json

import pandas as pd
import pytest

from dog_mpi import InputError
from dog_mpi.experiments.report.figures.timeline import timeline_figures
from dog_mpi.experiments.report.reading import read_studies

LENGTHS = [50, 10, 10, 10, 10, 12, 10, 30]  # Of rounds 1 to 8. The stretches of five last 90, 52, 52 and 72.


def ring_events(ranks, reach):
    """In each round, a rank sends after 1 us to the next `reach` ranks, which have waited for that after 6."""
    for rank in range(ranks):
        lane, began = {"pid": 1 + rank // 2, "tid": 1 + rank}, 0
        yield {"ph": "M", "name": "process_name", "pid": lane["pid"], "args": {"name": rf"$\host{rank // 2}$"}}
        yield {"ph": "M", "name": "thread_name", **lane, "args": {"name": f"rank {rank}"}}
        for round, length in enumerate(LENGTHS, 1):
            yield {"ph": "X", "name": "round", **lane, "ts": began, "dur": length, "args": {"round": round}}
            yield {"ph": "X", "name": "wait", **lane, "ts": began + 2, "dur": 4}
            for step in range(1, reach + 1):
                arrow = {"name": "models", "pid": 1, "id": (round * ranks + rank) * reach + step}
                yield arrow | {"ph": "s", "tid": 1 + rank, "ts": began + 1, "args": {"bytes": 80}}
                yield arrow | {"ph": "f", "tid": 1 + (rank + step) % ranks, "ts": began + 6}
            began += length


@pytest.fixture
def draw(run):
    folder = run("rounds=2", "regret.static=false").folder

    def draw(text):
        (folder / "trace.json").write_text(text)
        (study,) = read_studies([folder])
        (drawn,) = timeline_figures(study, study.groups[0])
        return drawn, pd.DataFrame(drawn.data)

    return draw


def test_the_stretch_of_median_length_with_all_its_arrows(draw):
    drawn, rows = draw(json.dumps({"traceEvents": list(ring_events(3, 1))}, indent=1))
    assert "rounds 3 to 7. Of all such stretches in rounds 1 to 8" in drawn.caption and "leaves" not in drawn.caption
    messages = rows[(rows.what == "message") & (rows["rank"] == 2)]
    assert messages[["from (µs)", "to (µs)", "receiver", "bytes"]].to_numpy().tolist() == [
        [began + 1, began + 6, 0, 80] for began in (0, 10, 20, 30, 42)
    ]
    assert (rows.what == "wait").sum() == 15 and drawn.figure.axes[0].get_xlim() == (0, 52)
    assert drawn.figure.axes[0].get_yticklabels()[2].get_text() == r"\$\host1\$: 2"


def test_it_says_which_ranks_and_arrows_it_leaves_out(draw):
    drawn, rows = draw(json.dumps({"traceEvents": list(ring_events(40, 2))}))
    assert "leaves out ranks 32 to 39" in drawn.caption and "Only ranks 0, 3, 6 and so on" in drawn.caption
    assert rows["rank"].max() == 31 and set(rows[rows.what == "message"]["rank"]) == set(range(0, 31, 3))


def test_a_damaged_trace_is_named(draw):
    with pytest.raises(InputError, match=r"cannot read the timeline .*trace\.json"):
        draw('{"traceEvents": [{"ph": "X", ')
