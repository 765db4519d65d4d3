import os
import sys
from importlib.util import find_spec

import pytest

from helpers.launch import TESTS, is_open_mpi, mpirun

pytestmark = [pytest.mark.launcher, pytest.mark.timeout(500)]
OWN_LOOP = (
    "module_own_loop module_own_loop_meetings module_own_loop_scripts module_own_loop_folder module_own_loop_stored"
)
# All that CI repeats of those on a second MPI library. The others make no further kind of MPI call.
MEETINGS = "uneven_loaders or only_one_rank or honest_nodes_mean or totals_of_an_unbroken_run"
ON_GPU = "module_gpu module_own_loop_scripts", "module_own_loop", "module_own_loop_meetings module_own_loop_folder"
NEEDS_TORCH = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")


@pytest.mark.parametrize(
    ("names", "ranks"),
    [
        ("layouts shared_work", 6),
        (
            "private_rows privacy sites held_out_anew curious_root late_rows seconds scaling bench",
            3,
        ),  # One job, since loading their libraries takes longer than their tests.
        ("private_learner", 2),
        ("reference", 5),
        ("time_on_ranks transports", 3),
        pytest.param("hosts resumes", 6, marks=pytest.mark.slow),
        pytest.param("row_orders", 3, marks=pytest.mark.slow),
        pytest.param("any_model", 4, marks=pytest.mark.slow),
        pytest.param(OWN_LOOP, 4, marks=[pytest.mark.slow, NEEDS_TORCH], id="own_loop"),
        *(pytest.param(names, 4, marks=pytest.mark.slow, id=f"gpu {names.split()[0]}") for names in ON_GPU),
    ],
)
def test_on_ranks(names, ranks, request, tmp_path):
    environment = {"DOG_MPI_ON_RANKS": "1"}
    if names in ("reference", "time_on_ranks transports", "any_model"):
        environment["DOG_MPI_TEST_DATA"] = str(request.getfixturevalue("shared"))
    if names in ON_GPU:
        request.getfixturevalue("gpu")
        environment["DOG_MPI_TEST_DEVICE"] = "cuda"
    words = sys.executable, "-m", "pytest", "--with-mpi", "-q", "-s"
    words += "-p", "no:cacheprovider", "-p", "no:xdist", "-p", "no:hypothesispytest"
    words += () if find_spec("torch") else ("-k", "not module")
    words += ("-k", MEETINGS) if names == OWN_LOOP and os.getenv("CI") and is_open_mpi() else ()
    files = (TESTS / f"ranks/test_{name}.py" for name in names.split())
    job = mpirun(ranks, *words, *files, env=environment, timeout=480)
    assert job.stdout.count(" passed") == ranks and "skipped" not in job.stdout
