import os
import sys
from importlib.util import find_spec

import pytest

from helpers.launch import TESTS, has_monitor, is_open_mpi, mpirun, on_one_core

pytestmark = [pytest.mark.launcher, pytest.mark.timeout(500)]
# One job, since loading their libraries takes longer than their tests.
ON_THREE = (
    "private_rows privacy sites held_out_anew curious_root late_rows seconds scaling bench time_on_ranks transports"
)
OWN_LOOP = (
    "module_own_loop module_own_loop_meetings module_own_loop_scripts module_own_loop_folder module_own_loop_stored"
)
# All that CI repeats of those on a second MPI library. The others make no further kind of MPI call.
MEETINGS = "uneven_loaders or only_one_rank or honest_nodes_mean or totals_of_an_unbroken_run"
ON_GPU = "module_gpu module_own_loop_scripts", "module_own_loop", "module_own_loop_meetings module_own_loop_folder"
# CI makes all resumes on the Open MPI wheel, and on other libraries those that differ in their MPI calls.
RESUMES = "test_hosts or other_ways or relay-sum or power-gossip or cog-none"
NEEDS_TORCH = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")


@pytest.mark.parametrize(
    ("names", "ranks"),
    [
        ("layouts shared_work", 6),
        pytest.param(ON_THREE, 3, id="three"),
        ("private_learner", 2),
        pytest.param("reference", 5, marks=pytest.mark.slow),
        pytest.param("hosts resumes", 6, marks=pytest.mark.slow),
        pytest.param("row_orders", 3, marks=pytest.mark.slow),
        pytest.param("any_model", 4, marks=pytest.mark.slow),
        pytest.param(OWN_LOOP, 4, marks=[pytest.mark.slow, NEEDS_TORCH], id="own_loop"),
        *(pytest.param(names, 4, marks=pytest.mark.slow, id=f"gpu {names.split()[0]}") for names in ON_GPU),
    ],
)
def test_on_ranks(names, ranks, request, tmp_path):
    environment = {
        "DOG_MPI_ON_RANKS": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_DEBUG_TEMPROOT": str(tmp_path),
    }
    if names in ("reference", "any_model"):
        environment["DOG_MPI_TEST_DATA"] = str(request.getfixturevalue("shared"))
    if names in ON_GPU:
        request.getfixturevalue("gpu")
        environment["DOG_MPI_TEST_DEVICE"] = "cuda"
    words = sys.executable, "-m", "pytest", "--with-mpi", "-q", "-s"
    words += "-p", "no:cacheprovider", "-p", "pytest_mpi", "-p", "pytest_timeout"
    words += () if find_spec("torch") else ("-k", "not module")
    words += ("-k", MEETINGS) if names == OWN_LOOP and os.getenv("CI") and is_open_mpi() else ()
    words += ("-k", RESUMES) if names == "hosts resumes" and os.getenv("CI") and not has_monitor() else ()
    files = (TESTS / f"ranks/test_{name}.py" for name in names.split())
    job = mpirun(ranks, *words, *files, env=environment, timeout=480, **(on_one_core() if ranks > 2 else {}))
    assert job.stdout.count(" passed") == ranks and "skipped" not in job.stdout
