import shlex
import sys

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle
from dog_mpi.comm.startup import world
from helpers.launch import ROOT, mpirun

STREAM = "nodes=4", "data.stream=plugins_for_tests:paper_stream", "step.size=0.3"


# The tutorials run the others.
EXAMPLES = [path for path in sorted((ROOT / "examples").glob("*.py")) if "docs/tutorial-" not in path.read_text()]


@pytest.mark.slow
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_each_example_runs_as_its_first_line_says(path):
    text = path.read_text()
    words = shlex.split(text.splitlines()[0].partition(": ")[2].rstrip('"').replace("examples/", f"{ROOT}/examples/"))
    output = mpirun(None, *(sys.executable if word == "python" else word for word in words)).stdout
    loss = float(output.partition("average loss")[2].split()[0])
    assert len(text.splitlines()) < 35 and 0 < loss < 0.4


def test_a_finite_stream_of_uneven_length(run):
    result = run(
        *STREAM, "data.options={rounds: 70, shorter_by: 20}", "data.replayable=true", "regret.allow_disclosure=true"
    )
    streams = [(a[: 70 - 20 * node], y[: 70 - 20 * node]) for node, (a, y) in enumerate(oracle.synthetic(4, 70))]
    losses, played = oracle.learn(streams, [oracle.metropolis(nx.cycle_graph(4))])
    np.testing.assert_allclose(result.models, played[-1], atol=1e-12)
    assert (result.summary["rounds"], result.average_loss) == (70, pytest.approx(losses.sum() / 160))
    assert result.summary["regret"]["static_comparator_loss"] == pytest.approx(oracle.static_comparator(streams)[0])


def test_a_stream_that_cannot_be_replayed_says_why_it_has_no_regret(run):
    result = run(*STREAM)
    assert result.summary["regret"]["static"] is None and "data.replayable" in result.summary["regret"]["why_none"]
    assert result.average_loss == pytest.approx(run("nodes=4", "rounds=40").average_loss, rel=1e-13)


def test_an_endless_stream_can_be_stopped_read_and_resumed(run):
    stopped = run("nodes=2", f"data.stream={ROOT}/examples/stream.py:drifting", "checkpoint.wall_seconds=1e-9")
    assert stopped.summary["status"] == "stopped" and stopped.models.shape == (2, 2)
    assert dog_mpi.resume(stopped.folder).summary["rounds"] == 2 * stopped.summary["rounds"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["data.stream=nowhere:samples"], "cannot import nowhere"),
        (["data.stream=plugins_for_tests:nothing"], "has no 'nothing'"),
        (["data.stream=plugins_for_tests:goes_wrong"], "missing a required argument"),
        (
            ["data.stream=plugins_for_tests:goes_wrong", "data.options={how: nan}"],
            "node 1, sample 51: feature 1 is not finite",
        ),
        (["loss.name=plugins_for_tests:Rebinds"], "subclass of dog_mpi.Loss"),
        (["loss.name=plugins_for_tests:Broadcasts"], "value must give the shape"),
        (["data={stream: 'plugins_for_tests:never_the_same', replayable: true}"], "began differently"),
        (["algorithm.options={speed: 1}"], "do not fit"),
    ],
)
def test_wrong_code_is_explained(run, words, message):
    with pytest.raises(dog_mpi.InputError, match=message):
        run("nodes=2", *words)


def test_an_algorithm_that_replaces_its_models_is_caught(run):
    with pytest.raises(TypeError, match="in place"):
        run("algorithm.name=plugins_for_tests:Rebinds")


def test_the_saved_config_repeats_the_run(run, write):
    write("a.csv", oracle.csv_text(*oracle.table()))
    first = run("nodes=4", "data.path=a.csv", "data.split=random", "topology=erdos-renyi", "seed=3")
    again = dog_mpi.run(first.folder / "config.yaml", out="again")
    assert np.array_equal(first.models, again.models) and first.config == again.config


@pytest.mark.parametrize("rounds", [10_000, 10_001, 34_567])
def test_long_runs_are_evenly_thinned(run, rounds):
    result = run(f"rounds={rounds}", "data.features=1")
    kept = result.rounds["round"]
    assert 5000 < len(kept) <= 10_000 and kept[-1] == rounds and len(set(np.diff(kept[:-1]))) == 1
    assert result.rounds["average_loss"][-1] == result.average_loss
    assert result.rounds["static_regret"][-1] == pytest.approx(result.summary["regret"]["static"])
    assert result.rounds["average_loss"][99] == pytest.approx(run(f"rounds={kept[99]}", "data.features=1").average_loss)


def test_a_curve_of_unknown_length_thins_itself():
    from dog_mpi.engine.recorders.curve import Curve

    curve = Curve("losses", ("total_loss",), rounds=None, scored_every=None)
    losses = np.random.default_rng(0).random(45_001)
    for block in np.array_split(losses, 50):
        curve.extend(len(block), total_loss=curve["total_loss"] + block.cumsum())
    table = curve.table()
    assert table["round"].tolist() == [*range(8, 45_001, 8), 45_001]
    np.testing.assert_allclose(table["total_loss"], losses.cumsum()[table["round"].astype(int) - 1])


def test_load_needs_no_mpi(run):
    folder = run("rounds=5").folder
    program = f"import dog_mpi, sys; print(dog_mpi.load('{folder}').predict([[1] * 10]), 'mpi4py' in sys.modules)"
    assert mpirun(None, sys.executable, "-c", program).stdout == "[1] False\n"


@pytest.mark.parametrize(
    ("samples", "node", "message"),
    [
        ("rows.csv", None, "not a file's name"),
        ([[1, 2]], 3, "no node 3; they count from 0 to 2"),
        ([[1, 2]], -1, "no node -1"),
        ([[1, 2, 3]], None, "rows of 2 features"),
        ([[[1, 2], [3, 4]]], None, "rows of 2 features"),
        ([[1, "two"]], None, "row 0: the feature 'b' is 'two', which is not a number"),
        ({"a": [1, 2], "b": ["?", "two"]}, None, "row 1: the feature 'b' is 'two'"),
        ([[1, 2], [10**400, 2]], None, "row 1: the feature 'a' is missing or not finite"),
        ({"a": [1, 2], "b": [1]}, None, "differ in length"),
        ([{"a": 1}], None, "lack the column 'b'"),
        ([{"a": 1, "b": 2}, {"a": 1}], None, "row 1: the feature 'b' is missing"),
    ],
)
def test_a_wrong_prediction_is_explained(run, write, samples, node, message):
    write("a.csv", "a,b,label\n1,2,0\n2,5,1\n3,1,0\n")
    with pytest.raises(dog_mpi.InputError, match=message):
        run("nodes=3", "data.path=a.csv").predict(samples, node)


def test_an_infinite_value_is_not_taken_for_a_missing_one(run, write):
    write("a.csv", "a,b,label\n1,2,0\n2,50,1\n3,,0\n")
    result = run("data.path=a.csv", "data.missing=zero")
    assert np.array_equal(result.scaled([[1, None]]), result.scaled([[1, 0]]))
    with pytest.raises(dog_mpi.InputError, match="row 0: the feature 'b'"):
        result.predict([[1, np.inf]])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1, "warm"], "feature 1 is 'warm', which is not a number"),
        ([None, 1], "feature 0 is None"),
        ([1, 10**400], "feature 1 is not finite"),
        ([1, 2, 3], "expected a row of 2 features"),
    ],
)
def test_a_stream_and_a_learner_refuse_a_row_alike(row, message):
    with pytest.raises(dog_mpi.InputError, match=f"node 0, sample 2: {message}"):
        dog_mpi.run(data=lambda node: [([1, 2], 1), (row, 1)], progress=False)
    with dog_mpi.Learner(world(), 2) as learner, pytest.raises(ValueError, match=message):
        learner.learn_one(row, 1)
