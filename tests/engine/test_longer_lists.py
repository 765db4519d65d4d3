"""`start_from` with more classes or categories than the earlier run had."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.cli import main

FILES, STILL, ALONE = "data.path={node}.csv", "step.size=1e-300", "algorithm=local"
BEFORE, LONGER = "data.categories={wind: [n, s], on: [0, 1]}", "data.categories={wind: [e, s, n], on: [0, 1, 2]}"
MODELS = {"linear": [], "fourier": ["model.features=20"], "mlp": ["model.hidden=[5,4]"]}


def write_day(classes, winds="ns", switches=2, seed=0):
    random, tables = np.random.default_rng(seed), []
    for node in range(2):
        codes = random.integers(len(classes), size=40)
        columns = {"x": codes + random.normal(0, 0.3, 40), "wind": random.choice(list(winds), 40)}
        columns |= {"on": random.integers(switches, size=40), "label": np.array(classes)[codes]}
        tables.append(pd.DataFrame(columns))
        tables[-1].to_csv(f"{node}.csv", index=False)
    return tables


def test_a_new_class_is_learnt_as_the_oracle_learns_it(run):
    words = FILES, "loss=softmax", "data.columns=[x]", "data.standardize=false", "step.size=0.1"
    write_day([0, 1, 2])
    first = run(*words, "data.classes=[0,1,2]")
    tables = write_day([0, 1, 2, 3], seed=1)
    with pytest.raises(InputError, match=r"data\.classes"):
        run(*words, start_from=first.folder)
    later = run(*words, "data.classes=[0,1,2,3]", start_from=first.folder)
    models = np.append(first.models, np.zeros((2, 2)), axis=1).reshape(2, 4, 2)
    for row in range(40):
        features = np.array([[table.x[row], 1] for table in tables])
        slopes = (
            softmax(np.einsum("nkf,nf->nk", models, features), axis=1) - np.eye(4)[[one.label[row] for one in tables]]
        )
        models = models.mean(axis=0) - 0.1 * (slopes[..., None] * features[:, None] + oracle.L2 * models)
    np.testing.assert_allclose(later.models, models.reshape(2, -1), atol=1e-12)
    assert later.predict([[9.0]]).tolist() == [3]


@pytest.mark.parametrize("standardize", ["true", "node"])
@pytest.mark.parametrize("model", MODELS)
def test_the_earlier_classes_and_features_keep_their_scores(run, model, standardize):
    words = FILES, ALONE, "loss=softmax", f"model={model}", *MODELS[model], f"data.standardize={standardize}"
    rows = write_day(["ant", "bee", "cow"])[0].drop(columns="label")
    first = run(*words, BEFORE, "data.classes=[ant,bee,cow]")
    new_rows = write_day(["ant", "bee", "cow", "dog"], "nse", 3, seed=1)[0].drop(columns="label")
    longer = LONGER, "data.classes=[cow,dog,ant,bee]"
    still = run(*words, *longer, STILL, start_from=first.folder)
    before, after = first.scores(rows, node=1), still.scores(rows, node=1)
    np.testing.assert_allclose(after, np.column_stack([before[:, 2], before.mean(axis=1), before[:, :2]]), atol=1e-12)
    assert still.feature_names == ["x", "wind=n", "wind=s", "wind=e", "on=0", "on=1", "on=2"]
    learnt = run(*words, *longer, "data.passes=8", start_from=first.folder)
    assert "dog" in learnt.predict(new_rows, node=0)
    assert not np.allclose(*(learnt.scores(rows.assign(on=on), node=0) for on in (0, 2)))
    for keys in (longer, ()):  # The next day needs neither list.
        assert np.allclose(run(*words, *keys, STILL, start_from=learnt.folder).models, learnt.models)


@pytest.mark.parametrize("model", MODELS)
def test_two_classes_grow_to_three(run, model):
    words = FILES, ALONE, BEFORE, f"model={model}", *MODELS[model]
    rows = write_day(["no", "yes"])[0].drop(columns="label")
    first = run(*words, "data.classes=[yes,no]")
    write_day(["no", "yes", "maybe"], seed=1)
    words += STILL, "data.classes=[no,maybe,yes]", f"start_from={first.folder}"
    with pytest.raises(InputError, match=r"loss\.name=softmax.* or data\.positive=yes"):
        run(*words)
    later = run(*words, "loss=softmax")
    np.testing.assert_allclose(softmax(later.scores(rows)[:, ::2], axis=1)[:, 1], expit(first.scores(rows)[:, 0]))
    assert later.predict(rows).tolist() == first.predict(rows).tolist()
    np.testing.assert_allclose(run(*words, "data.positive=yes").scores(rows), first.scores(rows))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["data.classes=[0,1,3,4]"], "data.classes does not fit.*may only grow"),
        (["data.classes=[0,1,2,3,3]"], "repeat"),
        (["data.categories={wind: [n, e, w]}"], "data.categories does not fit.*may only grow"),
        (["data.categories={x: [1, 2]}"], "data.categories does not fit"),
        (["data.classes=[0,1,2,3]", "domain.name=simplex"], "simplex.*without start_from"),
        ([LONGER, "model=models_for_tests:Tanh"], "your own model.*list in data.categories all values"),
        (["data.classes=[0,1,2,3]", "model=mlp"], "is linear, but the model that is given now is mlp"),
    ],
)
def test_what_cannot_be_taken_up_is_refused(run, keys, message):
    write_day([0, 1, 2])
    first = run(FILES, "loss=softmax", BEFORE)
    with pytest.raises(InputError, match=message):
        run(FILES, "loss=softmax", *keys, start_from=first.folder)


def test_streams_and_shards_take_up_a_class(run):
    def stream(node):
        return [([1.0, node], "abc"[row % 2]) for row in range(20)]

    first = run("loss=softmax", "data.classes=[a,b]", data=stream)
    later = run("loss=softmax", "data.classes=[c,a,b]", STILL, data=stream, start_from=first.folder)
    np.testing.assert_allclose(later.models[:, 2:], first.models)
    rows = write_day(["a", "b"])[0].drop(columns="label")
    first = run("data.path=0.csv", "nodes=2", ALONE)
    write_day(["a", "b", "c"], "nse")
    keys = "data.classes=[a,b,c]", "data.categories={wind: [n, s, e]}", f"start_from={first.folder}"
    assert not main(["split", "data.path=0.csv", "nodes=3", *keys, "--out", "shards"])
    later = run("data.path=shards", "loss=softmax", ALONE, STILL, *keys)
    assert later.predict(rows, node=1).tolist() == first.predict(rows, node=1).tolist()


def test_a_run_with_new_sites_and_longer_lists_resumes(run):
    words = FILES, "loss=softmax", "model=fourier", "model.features=20", "algorithm=tracking"
    write_day([0, 1, 2])
    first = run(*words, BEFORE, "nodes=1")
    write_day([0, 1, 2, 3], "nse", 3, seed=1)
    words += LONGER, "data.classes=[0,1,2,3]", "data.sites=[1,0]", f"start_from={first.folder}", "output.block_rounds=8"
    stopped = run(*words, "checkpoint.wall_seconds=1e-9")
    assert stopped.summary["status"] == "stopped"
    assert np.array_equal(dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null").models, run(*words).models)
