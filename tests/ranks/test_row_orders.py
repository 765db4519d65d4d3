"""Passes and a validation share are the same on any ranks, and through a resume."""

import numpy as np
import pytest
from comparing import assert_same

from oracle.rows import Files

pytestmark = pytest.mark.mpi(min_size=3)


UNSCALED = "data.standardize=false data.intercept=false step.size=0.001"  # A lone node's rows would need no copy.


@pytest.mark.parametrize(
    ("lengths", "sparse", "passes", "keys"),
    [
        (None, False, 1, UNSCALED),
        (None, False, 3, UNSCALED),
        (None, False, 4, "data.split=dirichlet-equal data.batch=2"),
        ([13, 2, 7], False, 4, "data.batch=3"),
        ([13, 2, 7], True, 3, "data.standardize=false gossip.every=3"),
    ],
)
def test_any_ranks_and_a_resume(run_on, write, lengths, sparse, passes, keys):
    files = Files(lengths, sparse)
    for name, text in files.texts.items():
        write(name, text)
    words = *files.words, *keys.split(), f"data.passes={passes}", "data.validation=0.2"
    words += f"output.block_rounds={2 * passes - 1}", "regret.allow_disclosure=true"
    results = [run_on(ranks, *words) for ranks in (1, 3)]
    stopped = run_on(3, *words, "checkpoint.wall_seconds=1e-9")
    assert 0 < stopped.summary["rounds"] < results[0].summary["rounds"]
    results.append(run_on(2, "checkpoint.wall_seconds=null", resume=stopped.folder))
    assert_same(results)
    for other in results[1:]:
        np.testing.assert_allclose(other.nodes["test_loss"], results[0].nodes["test_loss"], rtol=1e-12)
        assert other.summary["test"]["rows"] == results[0].summary["test"]["rows"]
