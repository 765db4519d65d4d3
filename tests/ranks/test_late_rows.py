"""Late and missing labels give the same models and predictions on any ranks, also through a resume."""

from pathlib import Path

import numpy as np
import pytest

import oracle

pytestmark = pytest.mark.mpi(min_size=3)
SITES = "data.path=site-{node}.csv"


@pytest.mark.parametrize(
    "words",
    [
        [SITES],
        [SITES, "data.time=x0", "data.tick=0.02", "model=mlp"],
        ["data.stream=streams_for_tests:stream", "data.options.gaps=true"],
    ],
    ids=["files", "clock", "stream"],
)
def test_only_one_site_lacks_labels(run_on, write, words):
    for site in range(3):
        features, labels = oracle.table(30, seed=site)
        labels[:: 3 if site == 1 else 99] = np.nan if site == 1 else labels[0]
        write(f"site-{site}.csv", oracle.csv_text(features, labels))
    words = *words, "nodes=3", "data.label_delay=4", "output.block_rounds=3"
    whole = run_on(1, *words, "output.predictions=whole-{node}.csv")
    stopped = run_on(3, *words, "output.predictions=parts-{node}.csv", "checkpoint.wall_seconds=1e-9")
    assert stopped.summary["status"] == "stopped"
    for other in (run_on(3, *words), run_on(2, "checkpoint.wall_seconds=null", resume=stopped.folder)):
        assert np.array_equal(other.models, whole.models) and other.summary["samples"] == whole.summary["samples"]
    assert Path("parts-1.csv").read_text() == Path("whole-1.csv").read_text()
