"""Whatever one sample of a private Learner is, its neighbours see the same, but for the noisy models."""

import warnings
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from mpi4py import MPI
from tap import Tap

import dog_mpi
from dog_mpi.learning import noise

pytestmark = pytest.mark.mpi(min_size=2)
WORLD = MPI.COMM_WORLD
NAMES, ROUNDS, STEP, CLIP = ["a", "b", "c"], 4, 0.3, 0.5
USUAL = {"a": 1.0, "b": -2.0, "c": 0.5}
ROWS = [
    *({"x": USUAL | {"b": value}} for value in (1e150, 1.7e308, np.nan, 10**400, None, "word")),
    *({"x": row} for row in ({}, {"u": 1, "v": 2, "w": 3}, USUAL | {"d": 1}, [1.0])),
]
LABELS = [{"y": label} for label in (-1, "1", 1e200, None, "spam")]
WEIGHTS = [{"w": weight} for weight in (0, 1e308, -1)]
SETTINGS = {
    "no names": (3, {"loss": {"name": "squared"}}, ROWS + LABELS),
    "names": (NAMES, {}, ROWS[1::3] + LABELS + WEIGHTS),
    "classes": (NAMES, {"loss": {"name": "softmax"}, "data": {"classes": [0, 1, 2]}}, ROWS[1:2] + LABELS[::2]),
}


def observed(monkeypatch, features, keys, round, change, load=False):
    """All that this rank hands to MPI, with the models blanked, and its model after each round."""
    monkeypatch.setattr(noise, "os", SimpleNamespace(urandom=np.random.default_rng(WORLD.rank).bytes))
    random, log, models = np.random.default_rng(WORLD.rank), [], []
    keys = keys | {"privacy": {"epsilon": 4, "clip": CLIP}, "step": {"size": STEP}}
    keys["gossip"] = {"persistent": False}  # Else the tap copies the buffers at every poll.
    with dog_mpi.Learner(Tap(WORLD, log), features, **keys) as learner:
        if load:
            learner.load("node-{node}.npz")
        for number in range(ROUNDS):
            sample = {"x": dict(zip(NAMES, random.normal(size=3), strict=True)), "y": int(random.integers(2))}
            sample |= change if (WORLD.rank, number) == (0, round) else {}
            start, played = len(log), learner.model.tobytes()
            learner.predict_one(sample["x"])
            learner.learn_one(sample["x"], sample["y"], **{"w": sample["w"]} if "w" in sample else {})
            assert played in log[start:]  # The tap does see the models.
            sizes = len(played), len(played) * min(2, WORLD.size - 1)  # Its own, and its neighbours' on the ring.
            log[start:] = ["models" if len(sent) in sizes else sent for sent in log[start:]]
            models.append(learner.model)
        learner.save("node-{node}.npz")
    return log, np.array(models)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("setting", SETTINGS)
def test_one_sample_changes_nothing_but_the_noisy_models(monkeypatch, setting):
    """Both jobs get the same noise, so the models show what the sample alone has done."""
    random, (features, keys, changes) = np.random.default_rng(0), SETTINGS[setting]
    usual_log, usual_models = observed(monkeypatch, features, keys, 0, {})
    for change in changes:
        round = random.integers(ROUNDS - 1)
        log, models = observed(monkeypatch, features, keys, round, change)
        assert log == usual_log, change
        moves = np.linalg.norm(models - usual_models, axis=1)
        assert np.isfinite(moves).all() and not moves[:round].any(), change
        assert moves[round] <= 2 * CLIP * STEP * (WORLD.rank == 0) + 1e-12, change


@pytest.mark.filterwarnings("ignore")
def test_the_first_sample_does_not_decide_how_later_ones_are_read_even_after_a_load(monkeypatch):
    """None of these has a gradient, so all else must be the same."""
    found = []
    for first in ({"x": dict.fromkeys(NAMES, 0)}, {"x": dict.fromkeys("uvw", 0), "y": 1e200}, {"x": {"a": 0}}):
        log, models = observed(monkeypatch, 3, {"loss": {"name": "squared"}}, 0, first)
        later_log, later_models = observed(monkeypatch, 3, {"loss": {"name": "squared"}}, 0, {}, load=True)
        found.append((log, models.tolist(), later_log, later_models.tolist()))
    assert found[0] == found[1] == found[2]


def test_a_faulty_sample_is_told_to_its_own_rank_alone():
    with dog_mpi.Learner(WORLD, NAMES, privacy={"epsilon": 4}) as learner, warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        row = USUAL | {"b": None} if WORLD.rank == 0 else USUAL
        outcome = learner.predict_one(row), learner.predict_proba_one(row), learner.learn_one(row, 1)
    if WORLD.rank == 0:
        assert outcome[:2] == (None, {}) and np.isnan(outcome[2]) and (learner.samples, learner.total_loss) == (0, 0)
    assert sum("'b' is None" in str(one.message) for one in told) == (3 if WORLD.rank == 0 else 0)
    assert learner.rounds == 1 and learner.model.all()  # The round had its noise.


def test_no_file_can_repeat_the_noise():
    keys, models = {"privacy": {"epsilon": 4}}, []
    with dog_mpi.Learner(WORLD, NAMES, **keys) as learner:
        learner.learn_one(USUAL, 1)
        learner.save("node-{node}.npz")
    for _ in range(2):
        with dog_mpi.Learner(WORLD, NAMES, **keys).load("node-{node}.npz") as learner:
            learner.learn_one(USUAL, 1)
            models.append(learner.model)
    assert (models[0] != models[1]).all()
    with dog_mpi.Learner(WORLD, NAMES) as learner, pytest.raises(dog_mpi.InputError, match=r"privacy.epsilon|rank 0"):
        learner.load("node-{node}.npz")


def test_a_private_learner_stops_when_its_noisy_model_overflows():
    keys = {"privacy": {"epsilon": 4}, "step": {"size": 1e200}, "loss": {"l2": 1}}
    with dog_mpi.Learner(MPI.COMM_SELF, NAMES, **keys) as learner:
        learner.learn_one(USUAL, 1)
        with pytest.raises(dog_mpi.DivergedError, match="round 2"):
            learner.learn_one(USUAL, 1)


@pytest.mark.filterwarnings("error")
def test_a_table_on_one_rank_agrees_with_arrays_on_the_others_and_with_names_in_any_order():
    values = list(USUAL.values())
    with dog_mpi.Learner(WORLD, 3) as found, dog_mpi.Learner(WORLD, NAMES) as named:
        unsorted = namedtuple("Row", "z y x")(*values)
        for _ in range(3):
            any_order = namedtuple("Row", NAMES[:: -1 if WORLD.rank else 1])(**USUAL)
            assert found.learn_one(values if WORLD.rank else unsorted, 1) == named.learn_one(any_order, 1)


def test_under_privacy_a_table_in_an_order_that_nothing_checks_is_refused():
    with dog_mpi.Learner(WORLD, 3, privacy={"epsilon": 4}) as learner:
        for call in (learner.predict_one, lambda row: learner.learn_one(row, 1)):
            with pytest.raises(dog_mpi.InputError, match="list of all names"):
                call(namedtuple("Row", "z y x")(*USUAL.values()))


def test_a_private_learner_without_names_reads_tables_by_position():
    with dog_mpi.Learner(MPI.COMM_SELF, 3, privacy={"epsilon": 4}) as learner:
        learner.learn_one(namedtuple("Row", "c b a")(1.0, 2.0, 3.0), 1)
        with pytest.warns(UserWarning, match="in the places of"):
            by_table = learner.predict_proba_one(namedtuple("Row", "b c a")(1.0, 2.0, 3.0))
        with pytest.warns(UserWarning, match="in the places of"):
            by_mapping = learner.predict_proba_one({"c": 3.0, "b": 2.0, "a": 1.0})
        assert by_table[1] == by_mapping[1] == learner.predict_proba_one([1.0, 2.0, 3.0])[1]
