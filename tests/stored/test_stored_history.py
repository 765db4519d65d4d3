"""Results of format 1 had a file of history for each block, and checkpoints of format 4 had the ledger in the manifest.

The archives come from stored/checkpoints/make-history.sh.
"""

import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle
from helpers.launch import TESTS

_, PLAYED = oracle.learn(oracle.synthetic(6, 20), [oracle.metropolis(nx.cycle_graph(6))])


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("rounds", [6, 12])
def test_a_stopped_run_goes_on_with_its_history_and_its_ledger(version, rounds):
    shutil.unpack_archive(TESTS / f"stored/checkpoints/{version}-history.zip")
    np.testing.assert_allclose(list(dog_mpi.load("stopped").history.values()), PLAYED[2:13:2], atol=1e-12)
    if rounds == 6:  # As after a kill, the history goes beyond the checkpoint.
        shutil.rmtree(max(Path("stopped/checkpoints").iterdir()))
    stopped = dog_mpi.resume("stopped", progress=False)
    assert list(stopped.history) == list(range(2, rounds + 7, 2))
    result = dog_mpi.resume("stopped", "checkpoint.wall_seconds=null", progress=False)
    np.testing.assert_allclose(list(result.history.values()), PLAYED[2::2], atol=1e-12)
    # On a ring, each of the 3 ranks sent one model of 80 bytes to each other rank in a round.
    models = {name: column[result.traffic["purpose"] == "models"].tolist() for name, column in result.traffic.items()}
    assert (models["sender"], models["receiver"]) == ([0, 0, 1, 1, 2, 2], [1, 2, 0, 2, 0, 1])
    assert models["bytes"] == [80 * rounds] * 6 and models["messages"] == [rounds] * 6
    assert result.rounds["report_bytes"][-1] == result.summary["communication"]["mpi"]["reports"]["bytes"] > 0
