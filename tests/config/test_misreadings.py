"""Input that the defaults could misread is read rightly, or refused with a key that helps."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dog_mpi
from dog_mpi import InputError
from helpers.launch import cli, only_message

QUICK = "nodes=4", "step.size=0.3", "regret.static=false"
STOP = "checkpoint.wall_seconds=1e-9", "output.block_rounds=5"
NOISE = np.random.default_rng(0).normal(size=1800).round(3)


def table(name="a.csv", **columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return f"data.path={name}"


def resumed(folder):
    return dog_mpi.resume(folder, "checkpoint.wall_seconds=null", progress=False)


def named_sites(write, graph):
    sites = np.repeat(["site1", "site2", "site3", "site10"], [20, 30, 40, 50])
    path = table(x=NOISE[:140], site=sites, label=NOISE[:140] > 0)
    return (
        *QUICK,
        path,
        "data={split: column, split_column: site}",
        "topology=file",
        f"topology.path={write('g', graph)}",
    )


@pytest.mark.parametrize("algorithm", ["dog", "local"])
def test_a_named_node_gets_the_rows_with_its_name(run, write, algorithm):
    words = named_sites(write, "site1 site2\nsite2 site3\nsite3 site10\n")
    result = resumed(run(*words, f"algorithm={algorithm}", *STOP).folder)
    assert result.nodes["samples"].tolist() == [20, 30, 40, 50]


def test_names_that_match_only_in_part_are_refused(run, write):
    with pytest.raises(InputError, match=r"another's rows.*topology.path"):
        run(*named_sites(write, "site1 site2\nsite2 site3\nsite3 site11\n"))
    assert run(*named_sites(write, "a b\nb c\nc d\n")).nodes["samples"].tolist() == [20, 50, 30, 40]


def test_a_run_that_began_without_the_names_keeps_its_rows(run, write):
    folder = run(*named_sites(write, "site1 site2\nsite2 site3\nsite3 site10\n"), *STOP).folder
    identity = json.loads((path := folder / dog_mpi.results.IDENTITY).read_text())
    del identity["is_guarded"]
    path.write_text(json.dumps(identity))
    assert resumed(folder).nodes["samples"][3] == 40


@pytest.mark.parametrize("test", ["test-0.csv", "test-{node}.csv"])
def test_new_categories_in_a_test_file_are_counted_and_refused_if_hardly_any_is_known(run, test):
    colours = np.tile(["red", "blue"], 50)
    words = *QUICK, table(colour=colours, x=NOISE[:100], label=colours == "red"), f"data.test={test}"

    def write_tests(new):
        for node in range(4):
            table(f"test-{node}.csv", colour=["R"] * new + [*colours[new:]], x=NOISE[:100], label=colours == "red")

    write_tests(3)
    assert f"in data.test, {12 if '{' in test else 3} values" in " ".join(run(*words).summary["notes"])
    write_tests(98)
    with pytest.raises(InputError, match=r"98 of the 100 values of 'colour'.*data.drop"):
        run(*words)
    run(*words, "data.drop=[colour]")


@pytest.mark.parametrize("files", [1, 3])
def test_a_category_that_begins_like_row_names_is_not_left_out_unasked(run, files):
    stores = [f"store_{number}" for number in range(600)] * (3 // files)
    for day in range(files):
        table(f"{day}.csv", store=stores, x=NOISE[: len(stores)], label=NOISE[: len(stores)] > 0)
    words = *QUICK, "rounds=20", f"data.path=[{','.join(f'{day}.csv' for day in range(files))}]"
    with pytest.raises(InputError, match=r"'store'.*600 values recur.*data.categories"):
        run(*words)
    assert "store=store_599" in run(*words, "data.categories={store: []}").feature_names
    assert run(*words, "data.drop=[store]").feature_names[0] == "x"


def numbers(*names, file="a.csv"):
    return table(file, **dict(zip(names, NOISE.reshape(-1, 100), strict=False))), "loss=squared", "step.size=0.01"


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (["x", "y", "z", "price"], []),
        (["x", "y", "z", "price"], ["data.columns=[x,y,z]"]),
        (["X", "Y", "price"], ["privacy.epsilon=1", "data.standardize=false"]),
        (["class", "age", "target"], []),
    ],
)
def test_a_name_that_may_be_a_feature_is_not_taken_for_the_label(run, names, keys):
    words = *QUICK, *numbers(*names), *keys
    with pytest.raises(InputError, match=rf"or '{names[-1]}'; set data.label"):
        run(*words)
    assert run(*words, f"data.label={names[-1]}").feature_names[:2] == names[:2]


@pytest.mark.parametrize("names", [["x", "y"], ["y", "x", "z"], ["x", "y", "label"]], ids=str)
def test_a_plain_label_needs_no_key(run, names):
    assert run(*QUICK, *numbers(*names)).feature_names[0] == "x"


def test_a_doubt_stops_split_but_no_run_that_has_begun(run, monkeypatch):
    words = *QUICK, *numbers("x", "y", "price")
    assert "data.label" in only_message(cli(None, "split", *words, "--out", "shards", status=2))
    assert not Path("shards").exists()
    with monkeypatch.context() as lenient:
        lenient.setattr("dog_mpi.engine.setup.assembly.Run._refuse_doubts", lambda run: None)
        folder = run(*words, *STOP).folder
    assert resumed(folder).feature_names[:2] == ["x", "price"]
    run(*words, f"start_from={folder}")


def test_classes_that_differ_in_letter_case(run):
    labels = np.tile(["a", "A", "b", "B"], 100)
    words = *QUICK, table(x=1 * (labels < "a"), z=1 * np.isin(labels, ["a", "A"]), label=labels), "data.split=random"
    with pytest.raises(InputError, match=r"has A, a, which differ only in letter case; in data.classes"):
        run(*words, "loss=softmax")
    apart, rows = (*words, "data.classes=[a,A,b,B]"), {"x": [0, 1, 0, 1], "z": [1, 1, 0, 0]}
    assert run(*apart, "loss={name: softmax, class_weights: {A: 2}}").predict(rows).tolist() == ["a", "A", "b", "B"]
    assert run(*apart, "data.positive=A").predict(rows).tolist() == ["other", "A", "other", "other"]
    assert run(*words, "data.classes=[a,b]").predict(rows).tolist() == ["a", "a", "b", "b"]


def test_categories_that_differ_in_letter_case(run):
    genes = np.tile(["AA", "Aa", "aa"], 100)
    with pytest.raises(InputError, match=r"has AA, Aa, aa.*data.categories"):
        run(*QUICK, table(gene=["untyped", *genes[1:]], label=1 * (genes == "aa")))
    words = *QUICK, table(gene=genes, label=1 * (genes == "aa"))
    first = run(*words, "data.categories={gene: [AA, Aa, aa]}")
    assert run(*words, f"start_from={first.folder}").predict({"gene": ["AA", "Aa", " aa"]}).tolist() == [0, 0, 1]


@pytest.mark.parametrize("values", [["Yes", "yes", "No", "NO"], ["y", "Y", "n", "N"], ["A", "B"] * 19 + ["a", "B"]])
def test_other_spellings_are_still_one_value(run, values):
    path = table(kind=np.resize(values, 80), label=NOISE[:80] > 0)
    assert len(run(*QUICK, path, "data.intercept=false").feature_names) == 2


def test_a_default_block_under_which_no_played_model_changes_is_refused(run):
    words = *QUICK, "algorithm=ad-ftgl", "topology=complete"  # The block is ceil(ln(56) / (sqrt(2) - 1)) = 10.
    with pytest.raises(InputError, match=r"has 10 rounds; set a shorter algorithm.options.block"):
        run(*words, "rounds=20")
    losses = run(*words, "rounds=21").rounds["loss"]
    assert np.allclose(losses[:20], np.log(2)) and not np.isclose(losses[20], np.log(2))
    run(*words, "rounds=20", "algorithm.options.block=2")


def test_tuning_does_not_default_to_the_loss_on_rows_that_were_seen():
    table(x=NOISE[:80], label=NOISE[:80] > 0)
    base = {"nodes": 2, "data.path": "a.csv", "data.passes": 2, "regret.static": False}

    def sweep(**keys):
        return dog_mpi.sweep({"base": base, "tune": {"steps": [0.1], "seeds": 1, **keys}}, out="s", progress=False)

    for keys in ({}, {"rounds": 41}):
        with pytest.raises(InputError, match=r"data.passes.*tune.measure=test-loss"):
            sweep(**keys)
    for keys in ({"rounds": 40}, {"measure": "test-loss"}, {"measure": "loss"}):
        assert sweep(**keys).results["status"].tolist() == ["done"]


@pytest.mark.parametrize(
    ("graph", "keys", "help"),
    [
        ("0,1,0,1\n1,0,1,0\n0,1,0,1\n1,0,1,0\n", "nodes=8", "nodes=4"),
        ("0,1,0,0\n0,0,1,0\n0,0,0,1\n1,0,0,0\n", "algorithm=push-sum", "topology.directed=true"),
        ("# Directed graph\n0 1\n1 2\n2 3\n3 0\n", "algorithm=push-sum", "topology.directed=true"),
    ],
)
def test_a_graph_file_is_not_made_into_another_graph(run, write, graph, keys, help):
    words = *QUICK, "rounds=20", "topology=file", f"topology.path={write('g', graph)}"
    with pytest.raises(InputError, match=f"set {help}"):
        run(*words, keys)
    assert not run(*words, keys, help).summary["notes"] and run(*words).summary["graph"]["components"] == 1
