"""Runs of 0.6.0 on files that are now refused or read otherwise. The archive comes from stored/networks/make.sh."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import dog_mpi
from dog_mpi import results
from helpers.launch import TESTS

NAMES = (
    "no-unit",
    "no-unit-matrix",
    "capitals",
    "measured-pairs",
    "places",
    "further-columns",
    "mistyped",
    "named",
    "graph",
)


@pytest.fixture(autouse=True)
def unpacked(own_folder):
    shutil.unpack_archive(TESTS / "stored/networks/0.6.0.zip")


def resumed(folder):
    for path in Path(folder, results.CONFIG), Path(folder, results.IDENTITY):  # A resume takes no other topology.path.
        path.write_text(path.read_text().replace("/mnt", str(Path.cwd())))
    return dog_mpi.resume(folder, "checkpoint.wall_seconds=null", progress=False)


@pytest.mark.parametrize("name", NAMES)
def test_a_stopped_run_ends_on_the_network_that_it_began_with(name):
    found, whole = resumed(f"runs/{name}/stopped"), dog_mpi.load(f"runs/{name}/finished")
    assert found.summary["timing"]["from_round"] > 1
    np.testing.assert_allclose(found.models, whole.models, atol=1e-12)
    np.testing.assert_allclose(found.rounds["simulated_seconds"], whole.rounds["simulated_seconds"], rtol=1e-12)


def test_the_access_lines_of_a_stopped_run_catch_up_with_their_bytes():
    assert dog_mpi.load("access/finished").summary["seconds"]["simulated"] == pytest.approx(3.92)
    assert resumed("access/stopped").summary["seconds"]["simulated"] == pytest.approx(196 * 80 / 1000)
