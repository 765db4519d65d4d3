import numpy as np
import pytest
from river import datasets, evaluate, metrics

import dog_mpi
from dog_mpi.comm.startup import world


def test_rivers_evaluation_works_on_a_learner():
    with dog_mpi.Learner(world(), 9, algorithm="auto") as learner:
        found = evaluate.progressive_val_score(datasets.Phishing(), learner, metrics.Accuracy() + metrics.LogLoss())
    accuracy, log_loss = (metric.get() for metric in found)
    assert accuracy > 0.8 and learner.rounds == 1250 and 0 < learner.average_loss - log_loss < 0.05  # The penalty.
    rows = [({"x": np.sin(number), "one": 1}, 3 * np.sin(number) + 1) for number in range(500)]
    with dog_mpi.Learner(world(), 2, loss="squared") as learner:
        assert evaluate.progressive_val_score(rows, learner, metrics.R2()).get() > 0.95


def test_dictionaries_are_read_by_name():
    with dog_mpi.Learner(world(), ["b", "a", "c"]) as named, dog_mpi.Learner(world(), 3) as plain:
        for features in ({"a": 1, "b": 2.0, "c": -1}, {"c": 3, "a": True}):
            assert named.learn_one(features, True) == plain.learn_one([features.get(name, 0) for name in "bac"], 1)
        probability = 1 / (1 + np.exp(-named.model[1]))
        assert named.predict_proba_one({"a": 1}) == pytest.approx({False: 1 - probability, True: probability})
        for wrong, message in [
            ({"d": 1}, "'d' is not one of"),
            ({"a": np.nan, "b": 1, "c": 1}, "not finite"),
            ([1, 2], "row of 3"),
        ]:
            with pytest.raises(ValueError, match=message):
                named.learn_one(wrong, 1)
        assert named.rounds == 2


def test_labels_that_a_float_cannot_tell_apart_are_two_classes():
    labels = [2**53, 2**53 + 1]
    with dog_mpi.Learner(world(), 1, data={"classes": labels}) as learner:
        for _ in range(5):
            learner.learn_one([-1.0], labels[0]), learner.learn_one([1.0], labels[1])
        assert [learner.predict_one([-1.0]), learner.predict_one([1.0])] == labels


def test_a_learner_closes_twice_and_refusals_use_up_no_communicators():
    learner = dog_mpi.Learner(world(), 2)
    learner.close(), learner.close()
    with pytest.raises(dog_mpi.InputError, match="closed"):
        learner.skip()
    for _ in range(2100):  # MPICH has about 2,000.
        with pytest.raises(dog_mpi.InputError, match="no use for nodes"):
            dog_mpi.Learner(world(), 2, nodes=3)


def test_a_saved_learner_holds_no_pickle_and_refuses_other_settings(write):
    with dog_mpi.Learner(world(), 2, loss="softmax", data={"classes": ["x", "y", "z"]}) as learner:
        learner.learn_one({"u": 1, "v": 2}, "y")
        learner.save("state.npz")
        found = learner.predict_proba_one({"u": 1})
        assert max(found, key=found.get) == "y" == learner.predict_one({"u": 1})
    assert all(array.dtype != object for array in np.load("state.npz").values())
    np.savez("later.npz", format_version=99)
    for path, message in [
        ("state.npz", "saved with another data.classes"),
        (write("b.npz", "text"), "cannot load"),
        ("later.npz", "version 99; upgrade"),
    ]:
        with dog_mpi.Learner(world(), 2) as other, pytest.raises(dog_mpi.InputError, match=message):
            other.load(path)


def test_a_round_without_a_sample_counts_in_the_schedule():
    with dog_mpi.Learner(world(), 1, step={"size": 0.5, "schedule": "inverse-sqrt"}, loss={"l2": 0}) as learner:
        for _ in range(3):
            learner.skip()
        learner.learn_one([1.0], 1)
        assert learner.rounds == 4 and learner.model.tolist() == [0.5 / 2 * 0.5]


@pytest.mark.parametrize(
    "keys", [{}, {"loss": "squared"}, {"loss": "softmax", "data": {"classes": [0, 1, 2]}}, {"model": "mlp"}]
)
def test_a_model_that_is_not_finite_predicts_nothing(keys):
    with dog_mpi.Learner(world(), 2, **keys) as learner:
        learner.learn_one([1.0, 2.0], 1)
        learner.save("state.npz")
    with np.load("state.npz") as file:
        saved = dict(file)
    spoilt = {name: own * np.nan for name, own in saved.items() if np.array_equal(own.ravel(), learner.model)}
    np.savez("state.npz", **saved | spoilt)
    with dog_mpi.Learner(world(), 2, **keys).load("state.npz") as learner:
        assert np.isnan(learner.model).all()
        for predict in [learner.predict_one] + [learner.predict_proba_one] * (keys.get("loss") != "squared"):
            with pytest.raises(dog_mpi.DivergedError, match="not finite"):
                predict([1.0, 2.0])


def test_a_loss_that_blows_up_is_divergence_while_it_is_finite():
    """Each step multiplies the error by -1.5, so the loss in round t is 2.25 ** (t - 1) / 2."""
    with dog_mpi.Learner(world(), 1, loss={"name": "squared", "l2": 0}, step={"size": 2.5}) as learner:
        with pytest.raises(dog_mpi.DivergedError, match=r"blew up .* at step size 2\.5"):
            for _ in range(100):
                learner.learn_one([1.0], 1)
        assert 1e6 < 2.25 ** (learner.rounds - 1) < 1e9
