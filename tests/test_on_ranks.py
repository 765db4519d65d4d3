import sys
from importlib.util import find_spec

import pytest

from launch import TESTS, mpirun

pytestmark = [pytest.mark.launcher, pytest.mark.timeout(500)]


@pytest.mark.parametrize(
    ("name", "ranks"),
    [
        ("layouts", 6),
        ("privacy", 3),
        ("private_learner", 2),
        ("private_rows", 3),
        ("sites", 3),
        ("reference", 5),
        ("time_on_ranks", 3),
        pytest.param("resumes", 6, marks=pytest.mark.slow),
        pytest.param("row_orders", 3, marks=pytest.mark.slow),
        pytest.param("any_model", 4, marks=pytest.mark.slow),
    ],
)
def test_on_ranks(name, ranks, request, tmp_path):
    environment = {"DOG_MPI_ON_RANKS": "1"}
    if name in ("reference", "time_on_ranks", "any_model"):
        environment["DOG_MPI_TEST_DATA"] = str(request.getfixturevalue("shared"))
    words = sys.executable, "-m", "pytest", "--with-mpi", "-q", "-s", "-p", "no:cacheprovider", "-p", "no:xdist"
    words += () if find_spec("torch") else ("-k", "not module")
    job = mpirun(ranks, *words, TESTS / f"ranks/test_{name}.py", env=environment, timeout=480)
    assert job.stdout.count(" passed") == ranks and "skipped" not in job.stdout
