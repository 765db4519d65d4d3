"""Under privacy, each pass is a look."""

import shutil

import pytest
from test_privacy_account import PRIVATE, day, epsilon, epsilon_of

import dog_mpi
from dog_mpi import InputError

ALLOWED = *PRIVATE, "privacy.allow_repeats=true"


def test_passes_must_be_allowed_and_are_counted_along_a_chain(run):
    monday = day("monday", range(10), range(10, 20))
    with pytest.raises(InputError, match=r"data.passes=2.*epsilon would be 1.465.*allow_repeats"):
        run(*PRIVATE, monday, "data.passes=2")
    first = run(*ALLOWED, monday, "data.passes=3", "data.validation=0.5")
    assert epsilon(first) == epsilon_of(1, 1, 1) and first.summary["privacy"]["looks"] == 3
    tuesday = day("tuesday", range(20, 30), range(30, 40))
    second = run(*ALLOWED, tuesday, "data.passes=2", f"start_from={first.folder}")
    assert epsilon(second) == epsilon_of(1, 1)
    shutil.rmtree(first.folder)
    third = run(*ALLOWED, monday, "data.passes=2", "privacy.epsilon=2", f"start_from={second.folder}")
    assert epsilon(third) == epsilon_of(1, 1, 1, 2, 2) and third.summary["privacy"]["looks"] == 5


@pytest.mark.slow
def test_a_resume_costs_nothing_unless_it_repeats_rounds(run):
    words = day("monday", range(5), range(5, 10)), "checkpoint.wall_seconds=1e-9", "output.block_rounds=7"
    folder = run(*ALLOWED, *words, "data.passes=4").folder
    shutil.rmtree(shutil.copytree(folder, "lost") + "/checkpoints")
    careful = "checkpoint.wall_seconds=null", "privacy.allow_repeats=false"
    assert epsilon(dog_mpi.resume(folder, *careful, progress=False)) == epsilon_of(*[1] * 4)
    assert epsilon(dog_mpi.resume("lost", careful[0], progress=False)) == epsilon_of(*[1] * 8)


def test_the_equal_dirichlet_split_is_refused(run, write):
    path = write("a.csv", "x,label\n1,0\n2,1\n")
    with pytest.raises(InputError, match="dirichlet-equal, by which one row moves others"):
        run(*PRIVATE, f"data.path={path}", "data.split=dirichlet-equal")
