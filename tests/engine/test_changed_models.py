"""A run's parameters are used with other code only if the user allows it."""

import numpy as np
import pytest

import dog_mpi
from dog_mpi import InputError

SMALL = "nodes=2", "rounds=6", "data.features=3", "step.size=0.1"
OWN = """
import dog_mpi, numpy as np
class Net(dog_mpi.Model):
    def start(self, random): return random.normal(size=self.features)
    def inputs(self, rows): return {}
    def scores(self, parameters, rows): return self.inputs(rows) @ parameters[:, None]
    def pullback(self, parameters, rows, slopes): return slopes[:, 0] @ self.inputs(rows)
"""
MODULE = """
import torch
class Net(torch.nn.Linear):
    def forward(self, rows): return super().forward({})
"""


@pytest.fixture(params=[OWN, MODULE], ids=["own", "module"])
def edit(request, write):
    if request.param is MODULE:
        pytest.importorskip("torch")
    return lambda inputs: write("net.py", request.param.format(inputs))


@pytest.mark.parametrize("inputs", ["2 * rows", "abs(rows)", "rows.clip(-3, 3)"])
def test_edited_code_neither_predicts_nor_goes_on_unless_allowed(run, edit, inputs):
    edit("rows")
    first, rows = run(*SMALL, "model=net.py:Net"), np.full((1, 3), -5.0)
    scores, next_day = first.scores(rows), (*SMALL, "model=net.py:Net", f"start_from={first.folder}")
    edit("rows + 0")
    assert dog_mpi.load(first.folder).scores(rows) == scores and run(*next_day).summary["status"] == "done"
    edit(inputs)
    with pytest.raises(InputError, match=r"gives other scores.*load\(folder, allow_changed_code=True\)"):
        dog_mpi.load(first.folder).predict(rows)
    with pytest.raises(InputError, match=r"gives other scores.*checkpoint\.allow_changed_code=true"):
        run(*next_day)
    assert dog_mpi.load(first.folder).buffers.shape == (2, 0)
    assert dog_mpi.load(first.folder, allow_changed_code=True).scores(rows) != scores
    assert run(*next_day, "checkpoint.allow_changed_code=true").predict(rows).shape == (1,)


def test_a_run_that_was_resumed_with_edited_code_predicts_with_that(run, edit):
    edit("rows")
    folder = run(*SMALL, "model=net.py:Net", "checkpoint.wall_seconds=1e-9", "output.block_rounds=2").folder
    edit("2 * rows")
    dog_mpi.resume(folder, "checkpoint={wall_seconds: null, allow_changed_code: true}").predict(np.ones((1, 3)))
    edit("rows")
    with pytest.raises(InputError, match="gives other scores"):
        dog_mpi.load(folder).predict(np.ones((1, 3)))
