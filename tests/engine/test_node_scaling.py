"""`data.standardize=node`, against NumPy. The archives come from stored/node_scaling/make.sh."""

import shutil
from itertools import chain
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import dog_mpi
import oracle
import oracle.rows
from dog_mpi import InputError
from dog_mpi.config.keys import Trait, significant
from dog_mpi.config.load import load_config
from dog_mpi.support.files import read_versioned
from helpers.launch import TESTS
from oracle.rows import Files

NODE, RING = "data.standardize=node", [oracle.metropolis(nx.cycle_graph(3))]
SITES = "nodes=3", "data.path=site-{node}", "data.format=csv", "regret.static=false", "step.size=0.3"
DISCLOSE = "regret.allow_disclosure=true"  # These sites have too few rows to be told of otherwise.


def scaled(features, by):
    """Missing values count as the mean."""
    table = pd.DataFrame(by)
    centre, deviation = table.mean().fillna(0).to_numpy(), table.std().fillna(0).to_numpy()
    values = np.nan_to_num((features - centre) / np.where(deviation > 1e-12, deviation, 1))
    return np.column_stack([values, np.ones(len(values))])


def mean_loss(model, features, labels):
    return np.logaddexp(0, -labels * (features @ model)).mean() + oracle.L2 / 2 * model @ model


def write_sites(tables, name="site"):
    for node, (features, labels) in enumerate(tables):
        Path(f"{name}-{node}").write_text(oracle.csv_text(features, labels))


def three_sites(seed):
    """Each has a unit of its own."""
    tables = [oracle.table(8 + 3 * node, seed=seed + node) for node in range(3)]
    return [(features * 10.0**node + 273 * node, labels) for node, (features, labels) in enumerate(tables)]


@pytest.mark.parametrize(
    ("lengths", "sparse", "batch", "passes", "share"),
    [(None, False, 2, 1, 0.3), ([13, 1, 7], False, 3, 2, 0.2), ([13, 2, 7], True, 2, 2, 0.4), (None, True, 1, 1, 0.2)],
)
def test_a_run_is_the_oracles(run, lengths, sparse, batch, passes, share):
    files, keys = Files(lengths, sparse).written(), {"batch": batch, "passes": passes, "validation": share}
    result = run(*files.words, NODE, DISCLOSE, "step.size=0.1", "output.predictions={node}.csv", data=keys)
    training, held_out = oracle.rows.divided(files.rows, share, 0)
    views, labels = [scaled(files.features, files.features[rows]) for rows in training], files.labels
    features = np.empty_like(views[0])
    for view, rows in zip(views, training, strict=True):
        features[rows] = view[rows]
    played = oracle.rows.played(training, batch, passes, 0)
    _, models = oracle.rows.learn(features, labels, played, step=0.1)
    np.testing.assert_allclose(result.models, models[-1], rtol=1e-9, atol=1e-12)
    seen = [row for own in played for rows in own for row in rows]
    best, _ = oracle.static_comparator([(features[seen], labels[seen])])
    assert result.summary["regret"]["static_comparator_loss"] == pytest.approx(best, rel=1e-6)
    scores = [features[row] @ models[round, 2] for round, rows in enumerate(played[2]) for row in rows]
    np.testing.assert_allclose(pd.read_csv("2.csv")["probability"], 1 / (1 + np.exp(-np.array(scores))), atol=1e-6)
    scored = {node: held_out[node] if lengths else list(chain(*held_out)) for node in range(3)}
    for node, rows in scored.items():
        np.testing.assert_allclose(result.scaled(files.features, node), views[node], atol=1e-9)
        np.testing.assert_allclose(result.scores(files.features, node)[:, 0], views[node] @ models[-1, node], atol=1e-9)
        loss = mean_loss(models[-1, node], views[node][rows], labels[rows]) if rows else np.nan
        assert result.nodes["test_loss"][node] == pytest.approx(loss, nan_ok=True)
    everywhere = np.vstack([views[node][rows] for node, rows in scored.items()]), labels[list(chain(*scored.values()))]
    assert result.summary["test"]["mean_model"]["loss"] == pytest.approx(
        mean_loss(models[-1].mean(axis=0), *everywhere)
    )
    assert result.summary["test"]["rows"] == sum(map(len, held_out))
    with pytest.raises(InputError, match="give node="):
        result.predict(files.features)


@pytest.mark.parametrize("test", ["test-{node}", "test-1"])
def test_each_node_scales_a_test_file_by_its_own_figures(run, test):
    write_sites(sites := three_sites(0))
    write_sites(tests := three_sites(5), "test")
    result = run(*SITES, NODE, DISCLOSE, f"data.test={test}")
    for node, (features, labels) in enumerate(tests if "{" in test else [tests[1]] * 3):
        loss = mean_loss(result.models[node], scaled(features, sites[node][0]), labels)
        assert result.nodes["test_loss"][node] == pytest.approx(loss)


def test_on_a_clock_with_missing_values_and_an_empty_site(run):
    sites = three_sites(0)
    sites[0][0][[1, 4], 0], sites[1][0][:, 2], sites[2] = np.nan, np.nan, (np.empty((0, 3)), np.empty(0))
    for node, (features, labels) in enumerate(sites):
        table = pd.DataFrame(features, columns=list("abc")).assign(when=np.arange(len(labels)) // 2, label=labels)
        table.to_csv(f"site-{node}", index=False)
    result = run(*SITES, NODE, "data={time: when, tick: 1, missing: mean}")
    streams = [(scaled(features, features), labels) for features, labels in sites]
    np.testing.assert_allclose(result.models, oracle.learn(streams, RING, batch=2)[1][-1], atol=1e-10)
    assert "at 1 node, some feature has no value, so it has no mean there and counts as 0" in result.summary["notes"]


def test_the_next_days_go_on_with_each_nodes_scaling(run):
    days = [three_sites(seed) for seed in (0, 3, 6)]
    days[0][1][0][:, 0] = 7  # So it is scaled by the second day's rows, on the third day too.
    write_sites(days[0])
    earlier, played = run(*SITES, NODE), [oracle.in_batches((scaled(own, own), y), 1) for own, y in days[0]]
    for number, key in ((1, NODE), (2, "data.standardize=true")):
        write_sites(days[number])
        result = run(*SITES, key, f"start_from={earlier.folder}")
        streams = [
            (scaled(now, first), labels) for (now, labels), (first, _) in zip(days[number], days[0], strict=True)
        ]
        streams[1][0][:, 0] = scaled(days[number][1][0], days[1][1][0])[:, 0]
        for own, stream in zip(played, streams, strict=True):
            own += [([], [])] * (14 * number - len(own)) + oracle.in_batches(stream, 1)  # A day has 14 rounds.
        np.testing.assert_allclose(result.models, oracle.learn(played, RING)[1][-1], atol=1e-10)
        (note,) = [note for note in result.summary["notes"] if "scaling" in note]
        assert ("at 1 node, some feature did not vary" if number == 1 else "whatever this run's keys say") in note
        earlier = result


def test_refusals(run):
    write_sites(sites := three_sites(0))
    pooled, own = run(*SITES).folder, run(*SITES, NODE).folder
    sites[2][0][3, 1] = 1e200
    write_sites(sites, "huge")
    for words, message in [
        ((*SITES, NODE, f"start_from={pooled}"), "data.standardize=node does not fit"),
        ((*SITES, "nodes=2", f"start_from={own}"), "had 3 sites and this run has 2"),
        (("nodes=3", "data.features=4", f"start_from={own}"), "scaled its features"),
        ((*SITES, NODE, "privacy.epsilon=1"), "cannot hold with data.standardize=node"),
        (
            (*SITES, NODE, "data.path=huge-{node}", "data.check_sites=false"),
            "node 2: .*data row 4, column 'x1': 1e\\+200 is so large",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            run(*words)
    assert read_versioned(pooled / "preparation.json", newest=1)
    with pytest.raises(InputError, match="upgrade"):  # As in a release that would predict without any scaling.
        read_versioned(own / "preparation.json", newest=1)


@pytest.mark.parametrize(("word", "value"), [("true", True), ("no", False), ("Node", "node")])
def test_truth_values_keep_their_type_in_digests(word, value):
    found = significant(load_config(None, [f"data.standardize={word}"]), Trait.RESULT)["data.standardize"]
    assert repr(found) == repr(value)


@pytest.mark.parametrize("archive", sorted(TESTS.glob("stored/node_scaling/*.zip")), ids=lambda path: path.stem)
def test_a_stored_run_predicts_resumes_and_is_started_from(run, archive):
    shutil.unpack_archive(archive)
    files = Files([13, 9, 7])
    streams = [(scaled(files.features[rows], files.features[rows]), files.labels[rows]) for rows in files.rows]
    resumed = dog_mpi.resume("stopped", "data.path=site-{node}", "checkpoint.wall_seconds=null", progress=False)
    assert resumed.summary["timing"]["from_round"] > 1
    np.testing.assert_allclose(resumed.models, oracle.learn(streams, RING)[1][-1], atol=1e-12)
    write_sites(three_sites(0))  # In other units, which the check would give a scaling of their own.
    for result in (dog_mpi.load("finished"), resumed, run(*SITES, "start_from=finished", "data.check_sites=false")):
        for node, rows in enumerate(files.rows):
            np.testing.assert_allclose(result.scaled(files.features[rows], node), streams[node][0], atol=1e-12)
