"""A Learner reads rows, labels and weights as they are meant, in River and outside it."""

from collections import namedtuple
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from river import datasets, evaluate, metrics, preprocessing
from scipy.special import expit, log_softmax, softmax
from sklearn.metrics import accuracy_score, f1_score

import dog_mpi
from dog_mpi.comm.startup import world

PHISHING = list(datasets.Phishing())
ROWS, TRUTHS = np.array([list(row.values()) for row, _ in PHISHING]), np.array([label for _, label in PHISHING])
SPELLINGS = [(False, True), (0, 1), (-1, 1), (-1.0, 1.0), ("False", "True"), ("FALSE", "TRUE"), ("-1", "+1")]
STEP = {"size": 0.3}  # The oracles'.


def scores_of(rows, weight=1.0):
    """Those of plain logistic regression, each before its step."""
    model, scores = np.zeros(rows.shape[1]), []
    for row, truth in zip(rows, TRUTHS, strict=False):
        scores.append(row @ model)
        model = model - 0.3 * (weight * (expit(scores[-1]) - truth) * row + 0.001 * model)
    return np.array(scores)


def expected(scores, first=1):
    """Accuracy and macro F1. River gets no prediction until a label has shown how the classes are spelled."""
    pair = TRUTHS[first : len(scores)], scores[first:] > 0
    return [accuracy_score(*pair), f1_score(*pair, average="macro")]


def evaluated(samples, before=None, keys=None, **options):
    with dog_mpi.Learner(world(), 9, step=STEP, **keys or {}) as learner:
        both = metrics.Accuracy() + metrics.MacroF1()
        evaluate.progressive_val_score(samples, before | learner if before else learner, both, **options)
    return [metric.get() for metric in both]


SCORES = scores_of(ROWS)


def test_river_reads_series_by_name():
    rows = [(pd.Series(row)[:: -1 if number % 2 else 1], label) for number, (row, label) in enumerate(PHISHING)]
    assert evaluated(rows) == pytest.approx(expected(SCORES))
    assert expected(SCORES) == pytest.approx([0.832, 0.826], abs=0.001)


@pytest.mark.parametrize("classes", SPELLINGS)
def test_river_gets_only_classes_that_the_labels_have(classes):
    assert evaluated([(row, classes[label]) for row, label in PHISHING]) == pytest.approx(expected(SCORES))


def test_river_gets_every_prediction_of_declared_classes():
    found = evaluated(PHISHING, keys={"data": {"classes": [False, True]}})
    assert found == pytest.approx(expected(SCORES, first=0))
    texts = [(row, str(label)) for row, label in PHISHING]
    assert evaluated(texts, keys={"data": {"classes": ["False", "True"]}}) == pytest.approx(expected(SCORES))


def test_river_is_not_spared_the_mistakes_of_a_node_with_one_class():
    with dog_mpi.Learner(world(), ["a"], step={"size": 100}, loss={"l2": 0}) as learner:
        rows = [({"a": (-1.0) ** number}, 1) for number in range(200)]  # Each step overshoots for the next row.
        assert evaluate.progressive_val_score(rows, learner, metrics.Accuracy()).get() < 0.6


def test_river_finds_the_probability_of_a_class_that_is_text():
    with dog_mpi.Learner(world(), 9, step=STEP) as learner:
        for row, label in PHISHING[:50]:
            learner.learn_one(row, str(label))
        found = learner.predict_proba_one(PHISHING[50][0])
    assert list(found) == ["False", "True"] and found.get("spam") is None
    (metric := metrics.LogLoss()).update(True, found)
    assert found[True] == found["True"] == pytest.approx(expit(SCORES[50])) == np.exp(-metric.get())


@pytest.mark.parametrize("weight", [1.0, 2.0])
def test_river_pipelines_and_weights(weight):
    scaler, scaled, predicted = preprocessing.StandardScaler(), [], []
    for row, _ in PHISHING[:300]:
        predicted.append(list(scaler.transform_one(row).values()))
        scaler.learn_one(row)
        scaled.append(list(scaler.transform_one(row).values()))
    model, scores = np.zeros(9), []
    for before, row, truth in zip(predicted, np.array(scaled), TRUTHS, strict=False):
        scores.append(before @ model)
        model = model - 0.3 * (weight * (expit(row @ model) - truth) * row + 0.001 * model)
    samples = [(row, label, {"w": weight}) for row, label in PHISHING[:300]]
    assert evaluated(samples, preprocessing.StandardScaler()) == pytest.approx(expected(np.array(scores)))


def test_river_weighs_samples():
    found = evaluated([(row, label, {"w": 2.0}) for row, label in PHISHING])
    assert found == pytest.approx(expected(scores_of(ROWS, 2.0))) and found != pytest.approx(expected(SCORES))


def test_river_shows_the_memory(capsys):
    evaluated(PHISHING[:10], show_memory=True, print_every=10)
    assert "B" in capsys.readouterr().out
    with dog_mpi.Learner(world(), 100_000) as learner:
        assert learner._raw_memory_usage > learner.model.nbytes


ROW_KINDS = {
    "mapping": MappingProxyType,
    "series": pd.Series,
    "frame": lambda row: pd.DataFrame([row]),
    "tuple": lambda row: namedtuple("Row", row)(**row),
    "record": lambda row: pd.DataFrame([row]).to_records(index=False)[0],
}


@pytest.mark.parametrize("kind", ROW_KINDS)
@pytest.mark.parametrize("features", [3, ["c", "a", "b"]])
def test_rows_with_names_are_read_by_name(kind, features):
    random = np.random.default_rng(0)
    with dog_mpi.Learner(world(), features) as named, dog_mpi.Learner(world(), 3) as plain:
        for order in ("cab", "abc", "bca", "cba"):
            row = dict(zip("cab", random.normal(size=3), strict=True))
            loss = named.learn_one(ROW_KINDS[kind]({name: row[name] for name in order}), 1)
            assert loss == pytest.approx(plain.learn_one(list(row.values()), 1))
        # Unless the first row was a mapping, the model and rows without names have the order of its columns.
        places = [1, 2, 0] if (kind, features) == ("mapping", 3) else [0, 1, 2]
        np.testing.assert_allclose(named.model, plain.model[places])
        values = np.array([1.0, 2, 3])
        assert named.predict_proba_one(values[places]) == pytest.approx(plain.predict_proba_one(values))


def test_rows_with_other_names_are_refused_and_their_values_go_by_position():
    with dog_mpi.Learner(world(), ["a", "b"]) as named, dog_mpi.Learner(world(), 2) as plain:
        for row in (pd.Series([1.0, 2.0], ["u", "v"]), namedtuple("Row", "u v")(1.0, 2.0)):
            with pytest.raises(ValueError, match="'u' is not one of a, b; pass only the values"):
                named.learn_one(row, 1)
            assert named.learn_one(list(row), 1) == plain.learn_one([1.0, 2.0], 1)
        # A model that was learnt by position is in the order of the first table that follows.
        for row in (pd.Series({"z": 1.0, "columns": 5.0}), pd.Series({"columns": 5.0, "z": 1.0})):
            assert plain.predict_proba_one(row)[1] == named.predict_proba_one([1.0, 5.0])[1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("features", [3, ["a", "b", "c"]])
@pytest.mark.parametrize("index", [range(8), range(7, -1, -1), pd.date_range("2024-01-01", periods=8)])
def test_windows_of_a_series_go_by_position(index, features):
    series = pd.Series(np.random.default_rng(0).normal(size=8), index)
    with dog_mpi.Learner(world(), features) as windows, dog_mpi.Learner(world(), 3) as plain:
        for start in range(6):
            window = series.iloc[start : start + 3]
            assert windows.learn_one(window, 1) == plain.learn_one(window.to_numpy(), 1)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"a": 1, "b": None}, "'b' is None"),
        ({"a": 1, "b": "warm"}, "'b' is 'warm'"),
        ({"b": [1, 2]}, r"'b' is \[1, 2\]"),
        ({"a": 1, "b": 10**400}, "'b' is not finite"),
        ([1, np.nan], "'b' is not finite"),
        (pd.Series({"b": pd.NA, "a": 1}), "'b' is <NA>"),
        (pd.Series({"a": 1, "c": 2}), "'c' is not one of"),
        (pd.Series([1, 2], ["a", "a"]), "'a' stands twice"),
        (pd.DataFrame({"a": [1, 2], "b": [3, 4]}), "one row"),
    ],
)
def test_errors_name_the_feature(row, message):
    with dog_mpi.Learner(world(), ["a", "b"]) as learner:
        for call in (learner.predict_one, lambda row: learner.learn_one(row, 1)):
            with pytest.raises(ValueError, match=message):
                call(row)
        assert learner.rounds == 0


@pytest.mark.parametrize("row", [lambda value: pd.Series({"a": value}), lambda value: {"a": value}, np.atleast_1d])
@pytest.mark.parametrize(
    ("classes", "declared"),
    [*((pair, None) for pair in SPELLINGS), (("1", "2"), [1, 2]), ((1, 2), ["1", "2"]), (("No", "Yes"), ["no", "yes"])],
)
def test_predictions_are_spelled_as_the_labels_also_after_a_load(row, classes, declared):
    with dog_mpi.Learner(world(), 1, data={"classes": declared}) as first:
        first.learn_one(row(1.0), classes[1]), first.learn_one(row(-1.0), classes[0])
        first.save("state.npz")
    with dog_mpi.Learner(world(), 1, data={"classes": declared}).load("state.npz") as second:
        for learner in (first, second):
            assert repr((learner.predict_one(row(-1.0)), learner.predict_one(row(1.0)))) == repr(classes)
            assert repr(tuple(learner.predict_proba_one(row(1.0)))) == repr(classes)


@pytest.mark.parametrize("classes", SPELLINGS)
def test_river_evaluates_arrays(classes):
    samples = [(row, classes[label]) for row, label in zip(ROWS, TRUTHS.tolist(), strict=True)]
    assert evaluated(samples) == pytest.approx(expected(SCORES))


def test_a_program_gets_a_class_before_any_label():
    with dog_mpi.Learner(world(), 1) as learner:
        assert learner.predict_one([1.0]) == -1 and learner.predict_one({"a": 1.0}) is False
        learner.learn_one([1.0], 1)
        assert (learner.predict_one([-1.0]), learner.predict_one({"a": -1.0})) == (-1, 0)


def test_both_names_of_each_argument_work_and_no_other():
    with dog_mpi.Learner(world(), 1) as ours, dog_mpi.Learner(world(), 1) as rivers:
        assert ours.learn_one(features=[2.0], label=1) == rivers.learn_one(x=[2.0], y=1)
        assert ours.predict_proba_one(features=[1.0]) == rivers.predict_proba_one(x=[1.0])
        assert ours.predict_one(features=[1.0]) == rivers.predict_one(x=[1.0]) == 1
        for keywords in ({}, {"y": 1, "label": 1}, {"y": 1, "x": [1.0]}, {"y": 1, "sample_weight": 2}):
            with pytest.raises(TypeError):
                ours.learn_one([1.0], **keywords)
        for weight in (-1, np.nan, np.inf, None, "2"):
            with pytest.raises(ValueError, match="weight"):
                ours.learn_one([1.0], 1, w=weight)
        assert ours.rounds == 1


class Softmax(dog_mpi.Loss):
    labels = "classes"

    def value(self, scores, labels):
        return -(log_softmax(scores, axis=-1) * np.eye(3)[labels.astype(int)]).sum(axis=-1)

    def slope(self, scores, labels):
        return softmax(scores, axis=-1) - np.eye(3)[labels.astype(int)]


@pytest.mark.parametrize("loss", ["softmax", "test_learner_input:Softmax"])
def test_a_weight_multiplies_the_loss_and_the_class_weight_but_not_the_penalty(loss):
    random, model, losses = np.random.default_rng(0), np.zeros((3, 2)), []
    keys = {"loss": {"name": loss, "l2": 0.1, "class_weights": {"2": 3}}, "data": {"classes": [0, 1, 2]}}
    with dog_mpi.Learner(world(), 2, step=STEP, **keys) as learner:
        for weight, label in zip([2, 1, 0, 0.5, 1, 1], [0, 2, 1, 2, 0, 1], strict=True):
            row, factor = random.normal(size=2), weight * (3 if label == 2 else 1)
            losses.append(-factor * log_softmax(model @ row)[label] + 0.05 * (model**2).sum())
            model -= 0.3 * (factor * np.outer(softmax(model @ row) - np.eye(3)[label], row) + 0.1 * model)
            assert learner.learn_one(row, label, **{"w": weight} if weight != 1 else {}) == pytest.approx(losses[-1])
        np.testing.assert_allclose(learner.model, model.ravel())
        assert learner.average_loss == pytest.approx(np.mean(losses))


def test_auto_takes_a_samples_weight_as_it_takes_its_classs():
    by_class = dog_mpi.Learner(world(), 9, algorithm="auto", loss={"class_weights": {"1": 5}})
    with by_class, dog_mpi.Learner(world(), 9, algorithm="auto") as by_sample:
        for row, label in PHISHING[:50]:
            assert by_sample.learn_one(row, label, w=5 if label else 1) == pytest.approx(by_class.learn_one(row, label))
