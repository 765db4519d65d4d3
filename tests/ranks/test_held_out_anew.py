"""Whether an earlier run has learnt the held-out rows: the same verdict on any ranks, and no row on the wire."""

import pytest
from mpi4py import MPI
from tap import Tap

import dog_mpi
import oracle
import oracle.rows
from conftest import meet

pytestmark = pytest.mark.mpi(min_size=3)
WORLD = MPI.COMM_WORLD
KEYS = "nodes=3", "step.size=0.1", "regret.static=false"
FEATURES, LABELS = oracle.table(rows=120)


def test_one_old_row_at_the_last_site(run_on, write):
    def day(name, rows_of_nodes):
        for node, rows in enumerate(rows_of_nodes):
            write(f"{name}-{node}.csv", oracle.csv_text(FEATURES[rows], LABELS[rows]))
        return f"data.path={name}-{{node}}.csv"

    old, new = ([list(range(first + node, first + 60, 3)) for node in range(3)] for first in (0, 60))
    words = *KEYS, "data.validation=0.25", f"start_from={run_on(2, *KEYS, day('monday', old)).folder}"
    log = []
    dog_mpi.run(None, *words, day("tuesday", new), comm=Tap(WORLD, log), out="new", progress=False)
    new[2][new[2].index(oracle.rows.divided(new, 0.25, 0)[1][2][0])] = old[2][7]
    for name, comm in ((f"alone-{WORLD.rank}", MPI.COMM_SELF), ("together", Tap(WORLD, log))):
        with pytest.raises(dog_mpi.InputError, match="had 1 of the 15 held-out rows"):
            dog_mpi.run(None, *words, day("mixed", new), comm=comm, out=name, progress=False)
        meet()
    assert not any(value.tobytes() in message for message in log for value in FEATURES[:, 0])
