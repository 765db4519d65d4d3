"""A Learner goes on from what each version of its format stored. The archives come from stored/learners/make.sh."""

import shutil

import numpy as np
import pandas as pd
import pytest

import dog_mpi
import oracle
from dog_mpi.comm.startup import world
from helpers.launch import TESTS

FEATURES, LABELS = oracle.dealt(*oracle.table(), nodes=4)[0]
TWICE = oracle.learn([(np.tile(FEATURES, (2, 1)), np.tile(LABELS, 2))], [np.eye(1)])[1][:, 0]
SAVED, FINAL = TWICE[len(LABELS)], TWICE[-1]


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize(
    ("name", "row", "order", "negative"),
    [("signs", dict, "abcd", -1), ("texts", dict, "abcd", "False"), ("series", pd.Series, "cadb", 0)],
)
def test_a_saved_learner_goes_on(version, name, row, order, negative):
    shutil.unpack_archive(TESTS / f"stored/learners/{version}.zip")
    assert np.load(f"{name}.npz")["format_version"] == version
    with dog_mpi.Learner(world(), 4).load(f"{name}.npz") as first:
        first.save("again.npz")  # Before any row has brought the names back.
    with dog_mpi.Learner(world(), 4).load("again.npz") as learner:
        places = list(map("cadb".index, order))
        np.testing.assert_allclose(learner.model, SAVED[places], atol=1e-12)
        # Version 1 kept no spelling but -1, and no names of a Series.
        against = row(dict(zip("cadb", -SAVED, strict=True)))
        said = negative if version > 1 else {"signs": -1, "texts": False, "series": -1}[name]
        assert repr(learner.predict_one(against)) == repr(said)
        for features, label in zip(FEATURES, LABELS, strict=True):
            learner.learn_one(row(dict(zip("bdac", features[::-1], strict=True))), label)
        np.testing.assert_allclose(learner.model, FINAL[places], atol=1e-12)


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_a_learner_whose_step_adapts_goes_on_from_what_it_had_seen(loss):
    shutil.unpack_archive(TESTS / "stored/learners/3.zip")
    stored, small = np.load(f"{loss}.npz"), np.array([0.1, -0.2, 0.3])
    with dog_mpi.Learner(world(), 3, loss=loss).load(f"{loss}.npz") as learner:
        learner.save("again.npz")
        model = learner.model
        learner.learn_one(small, 1)  # It does not look at this one, which so gets the stored step under any rule.
        gradient = getattr(oracle, loss)(model, small, 1)[1] + oracle.L2 * model
        np.testing.assert_allclose(model - learner.model, stored["step_sums"][-1] * gradient, rtol=1e-9)
    for name in stored.keys() - {"format_version", "settings"}:
        np.testing.assert_array_equal(np.load("again.npz")[name], stored[name])
