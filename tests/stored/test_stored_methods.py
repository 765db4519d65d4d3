"""Stopped runs of the newer methods go on as if they had not stopped. The archive comes from stored/methods/make.sh."""

import shutil
import sys
from pathlib import Path

import numpy as np

import dog_mpi
from helpers.launch import TESTS


def test_the_state_of_edges_optimizers_rules_and_attacks_is_taken_up(own_folder, monkeypatch):
    shutil.unpack_archive(TESTS / "stored/methods/0.7.0.zip")
    monkeypatch.syspath_prepend(Path.cwd())
    for name in ("power-gossip", "relay-sum", "quasi-global", "noloco", "own"):
        whole = dog_mpi.run(f"{name}/config.yaml", "checkpoint.wall_seconds=null", progress=False)
        resumed = dog_mpi.resume(name, "checkpoint.wall_seconds=null", progress=False)
        assert resumed.summary["timing"]["from_round"] == 7
        np.testing.assert_allclose(resumed.models, whole.models, rtol=0, atol=1e-12, err_msg=name)
    del sys.modules["keeping"]
