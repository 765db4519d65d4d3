"""On per-site data, no figure covers only a few of a site's samples, and files that show samples are their owner's."""

import os
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mpi4py import MPI
from sklearn.datasets import dump_svmlight_file

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.cli import main
from dog_mpi.comm.sums.masked import MaskedSum

FEWEST = 20
SITES, OPEN = "data.path=site-{node}.csv", "regret.allow_disclosure=true"
COUNTS = "node", "rank", "samples"  # The columns of nodes.csv that no sample's values shape.


def write_sites(tables, name="site"):
    for node, table in enumerate(tables):
        Path(f"{name}-{node}.csv").write_text(oracle.csv_text(*table))
    return f"nodes={len(tables)}", SITES


def numbers(rows, seed):
    features, signs = oracle.table(rows, seed=seed)
    return features, signs + features[:, 0]


def uneven_sites(seed):
    """The keys of a run on sites of unlike lengths, and each site's number of held-out rows."""
    random, kind = np.random.default_rng(seed), ("batch", "clock", "passes")[seed % 3]
    lengths = [150, *random.choice([1, 7, 19, 20, 21, 39, 45, 70, 110, 140], 3).tolist()]
    held_out = random.choice([2, 19, 20, 30], 4)
    words = [*write_sites([numbers(length, seed + node) for node, length in enumerate(lengths)])]
    write_sites([numbers(length, 9 + node) for node, length in enumerate(held_out.tolist())], "test")
    batch = random.choice([1, 2, 3, 7])
    if kind == "clock":
        for node, length in enumerate(lengths):  # Bursts, pauses, late starts and early ends.
            times = random.integers(30) + np.sort(random.choice(random.integers(5, 90, 40), length))
            pd.read_csv(f"site-{node}.csv").assign(when=times).to_csv(f"site-{node}.csv", index=False)
        words += "data.time=when", "data.tick=1"
    else:
        words += f"data.batch={batch}", f"data.passes={3 if kind == 'passes' else 1}"
    words += "data.test=test-{node}.csv", f"output.test_every={random.integers(1, 9)}"
    block = random.integers(11, 30) if kind == "clock" else random.integers(15, 70) // batch
    return (*words, f"output.block_rounds={block}", "loss=squared", "loss.l2=0"), held_out


def tables_of(result):
    return pd.DataFrame(result.rounds), pd.DataFrame(result.nodes), result.summary


def assert_far_apart(rounds, samples):
    """Each site has no row or many before each of these rounds, and between any two."""
    for first, last in pairwise([0, *sorted(set(rounds))]):
        rows = samples[samples["round"].between(first + 1, last)].groupby("node").row.nunique()
        assert (rows >= FEWEST).all(), f"rounds {first + 1} to {last} cover {rows.to_dict()}"


@pytest.mark.parametrize("seed", range(9))
def test_no_figure_and_no_difference_of_two_covers_a_few_samples(run, seed):
    """Each site's own predictions show which samples there are, and the figures' values which of them they cover."""
    words, held_out = uneven_sites(seed)
    result = run(*words, "step.size=0.02", "output.predictions=own/{node}.csv", "checkpoint.wall_seconds=1e-9")
    told = [tables_of(result)]
    while result.summary["status"] != "done":
        result = dog_mpi.resume(result.folder, *["checkpoint.wall_seconds=1e9"] * (len(told) > 1), progress=False)
        told.append(tables_of(result))
    samples = pd.concat(pd.read_csv(f"own/{node}.csv").assign(node=node) for node in range(4))
    samples["loss"] = (samples.prediction - samples.label) ** 2 / 2
    is_long = (samples.groupby("node").row.nunique() >= FEWEST).to_numpy()
    samples = samples[is_long[samples.node]]

    curve = pd.concat(rounds for rounds, _, _ in told)
    losses = curve.dropna(subset=["loss", "average_loss"], how="all")
    assert_far_apart(losses["round"], samples)
    assert_far_apart(curve.dropna(subset=curve.filter(like="test_").columns, how="all")["round"], samples)
    assert curve.disagreement.isna().all()
    for rounds, _, summary in told:
        before, total = 0, np.nan
        for row in rounds.dropna(subset=["loss", "average_loss"], how="all").itertuples():
            so_far = samples[samples["round"] <= row.round]
            assert row.average_loss == pytest.approx(so_far.loss.mean()) and row.samples == len(so_far)
            assert row.loss == pytest.approx(so_far[so_far["round"] > before].loss.mean(), nan_ok=True)
            before, total = row.round, so_far.loss.sum()
        assert (summary["total_loss"] or np.nan) == pytest.approx(total, nan_ok=True)

    *stopped, (rounds, nodes, summary) = told
    assert stopped[0][2]["rounds"] < summary["rounds"]
    for _, blank, so_far in stopped:
        if so_far["rounds"] == summary["rounds"]:  # It was stopped after its last round.
            assert blank.equals(nodes)
            continue
        assert blank.drop(columns=list(COUNTS)).isna().all(axis=None) and not any(so_far["mean_of_nodes"].values())
        assert so_far["test"] is so_far["mean_squared_error"] is None
    for name in nodes.columns.drop(list(COUNTS)):
        assert (nodes[name].notna() == is_long & ((held_out >= FEWEST) | (not name.startswith("test_")))).all(), name
    assert nodes.average_loss.dropna().tolist() == pytest.approx(samples.groupby("node").loss.mean().tolist())
    assert summary["total_loss"] == pytest.approx(samples.loss.sum())
    assert summary["mean_squared_error"] == pytest.approx(2 * samples.loss.mean())
    assert summary["mean_of_nodes"] == pytest.approx(nodes[list(summary["mean_of_nodes"])].mean().to_dict())
    assert (summary["test"] or {"rows": 0})["rows"] == held_out[is_long & (held_out >= FEWEST)].sum()
    assert any("no loss or metric covers" in note for note in summary["notes"]) == (not is_long.all())
    assert set(rounds.dropna(subset="final_mean_regret")["round"]) <= set(losses["round"])


def test_streams_that_end_in_rounds_of_their_own(run, write):
    code = "def stream(node, nodes, seed):\n    for at in range((70, 45, 3)[node]):\n        yield [1.0], at + node\n"
    result = run("nodes=3", f"data.stream={write('own.py', code)}:stream", "loss=squared", "step.size=0.1")
    assert result.rounds["round"].tolist() == [20, 45, 70] and result.rounds["samples"].tolist() == [40, 90, 115]
    assert np.isnan(result.nodes["average_loss"]).tolist() == [False, False, True]


def test_whole_passes_cannot_be_subtracted_from_the_mean_models_loss(run):
    """Its loss up to round 80 less half of that up to round 156 would be that of two samples of each site."""
    rounds = run(*write_sites([oracle.table(78, seed=node) for node in range(3)]), "data.passes=2").rounds
    assert rounds["round"].tolist() == [40, 80, 156]
    assert np.isnan(rounds["final_mean_regret"]).tolist() == [True, True, False]


def test_disclosure_brings_every_round_back_with_the_same_values(run):
    words = *write_sites([oracle.table(rows, seed=rows) for rows in (130, 95, 70)]), "output.test_every=5"
    write_sites([oracle.table(20, seed=node) for node in range(3)], "test")
    shielded, disclosed = (run(*words, "data.test=test-{node}.csv", *more) for more in ((), (OPEN,)))
    few, every = (pd.DataFrame(result.rounds).set_index("round") for result in (shielded, disclosed))
    assert few.index.tolist() == [20, 40, 70, 95, 130] and every.loss.notna().sum() == 130
    names = ["average_loss", "samples", "final_mean_regret", "test_loss", "test_accuracy_worst", "model_bytes"]
    np.testing.assert_allclose(few[names], every.loc[few.index, names], rtol=1e-12, equal_nan=False)
    pd.testing.assert_frame_equal(shielded.frame("nodes"), disclosed.frame("nodes"), rtol=1e-12)
    assert np.array_equal(shielded.models, disclosed.models)


@pytest.mark.parametrize(("loss", "table"), [("logistic", oracle.table), ("squared", numbers)])
def test_regret_against_the_mean_final_model(run, loss, table):
    tables = [table(rows, seed=rows) for rows in (60, 60, 40)]
    words = *write_sites(tables), f"loss={loss}", "step.size=0.05"
    shielded, disclosed = run(*words), run(*words, OPEN)
    pooled = np.vstack([features for features, _ in tables])
    streams = [
        (np.column_stack([(features - pooled.mean(axis=0)) / pooled.std(axis=0, ddof=1), np.ones(len(y))]), y)
        for features, y in tables
    ]
    model, value, rounds = shielded.models.mean(axis=0), getattr(oracle, loss), shielded.rounds
    theirs = [
        sum(
            value(model, a, y)[0] + oracle.L2 / 2 * model @ model
            for own, ys in streams
            for a, y in zip(own[:end], ys, strict=False)
        )
        for end in (20, 40, 60)
    ]
    expected, regret = rounds["average_loss"] * rounds["samples"] - theirs, shielded.summary["regret"]
    np.testing.assert_allclose([*rounds["final_mean_regret"], regret["against_final_mean"]], [*expected, expected[-1]])
    static = shielded.summary["total_loss"] - oracle.static_comparator(streams, value)[0]
    assert regret["against_final_mean"] < static == pytest.approx(disclosed.summary["regret"]["static"])
    assert regret["static"] is None and "regret.allow_disclosure" in regret["why_none"]
    assert regret["bound"]["value"] is None and "regret.allow_disclosure" in regret["bound"]["why_none"]


@pytest.mark.parametrize("key", ["regret.path_budget=1", "regret.global_loss=true", "regret.comparator=zero.npy"])
def test_a_comparator_needs_disclosure(run, key):
    words = *write_sites([oracle.table(20, 1, node) for node in range(2)]), key
    np.save("zero.npy", np.zeros(2))
    with pytest.raises(InputError, match=r"samples can be recovered.*regret\.allow_disclosure=true"):
        run(*words)
    assert run(*words, OPEN).summary["regret"]["static"] is not None
    assert run(*words[:-1]).summary["regret"]["static"] is None


@pytest.mark.parametrize("sites", [2, 3])
def test_levels_and_spreads_are_summed_only_over_three_sites(run, monkeypatch, sites):
    totals, on_root = [], MaskedSum.on_root
    monkeypatch.setattr(MaskedSum, "on_root", lambda *given: totals.append(on_root(*given)) or totals[-1])
    random = np.random.default_rng(0)
    columns = [random.normal(20, 3, (50, 1)) * (1000 if node == 1 else 1) for node in range(sites)]
    notes = run(*write_sites([(own, own[:, 0] > own.mean()) for own in columns]), "loss=logistic").summary["notes"]
    level = sum(np.log(own).mean() for own in columns)
    spread = sum(own.std() / np.sqrt((own**2).mean()) for own in columns)
    found = [np.isclose(np.concatenate(totals), one, rtol=0, atol=sites / 512).any() for one in (level, spread)]
    assert [*found, any("unit" in note for note in notes)] == [sites == 3] * 3


def pooled_sum(result, rows):
    return np.load(result.folder / "scaling.npz")["centre"] * rows


@pytest.mark.parametrize("width", [4, 200])
def test_the_scaling_rounds_a_value_that_stands_alone(run, width):
    """The columns have one value among zeros, two among fives, three among zeros, and a flag. Wide rows stay sparse."""
    features, labels = oracle.table(90, width)
    features[:, :4] = 0, 5, 0, 0
    features[[31, 60, 89, 3, 4, 5, 7], [0, 1, 1, 2, 2, 2, 3]] = 47864, 8.3, -1, 1.1, 2.2, 3.3, 1
    for node, rows in enumerate(np.split(np.arange(90), 3)):
        dump_svmlight_file(features[rows], labels[rows], f"{node}.svm", zero_based=False)
    words = "nodes=3", "data.path={node}.svm", "data.check_sites=false"
    shielded, disclosed = run(*words), run(*words, OPEN)
    np.testing.assert_allclose(pooled_sum(disclosed, 90), features.sum(axis=0))
    features[[31, 60, 89], [0, 1, 1]] = 2**16, 5 + 4, 5 - 8
    np.testing.assert_allclose(pooled_sum(shielded, 90), features.sum(axis=0))
    np.testing.assert_allclose(np.load(shielded.folder / "scaling.npz")["scale"], features.std(axis=0, ddof=1))
    assert "stand alone" in shielded.summary["notes"][0]
    with pytest.raises(InputError, match="allow_disclosure shape, has changed"):
        dog_mpi.resume(run(*words, "checkpoint.wall_seconds=1e-9", "output.block_rounds=7").folder, OPEN)


@pytest.mark.parametrize(
    ("lengths", "pooled"), [((30, 1), 1), ((30, 30, 1), 2), ((30, 19, 19), 1), ((30, 19, 19, 2), 4), ((9, 2), 1)]
)
def test_the_scaling_leaves_out_short_sites_unless_they_hide_each_other(run, lengths, pooled):
    tables = [oracle.table(rows, seed=node) for node, rows in enumerate(lengths)]
    result, features = run(*write_sites(tables)), np.vstack([own for own, _ in tables[:pooled]])
    np.testing.assert_allclose(pooled_sum(result, len(features)), features.sum(axis=0))
    assert any("scaling leaves out" in note for note in result.summary["notes"]) == (pooled < len(lengths))


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def open_to_others(folder, pattern):
    """For each matching file below the folder, whether other users may read it."""
    files = [
        path for path in Path(folder).rglob("*") if path.is_file() and re.search(pattern, str(path.relative_to(folder)))
    ]
    return {bool(path.stat().st_mode & 0o044) for path in files}


@pytest.mark.parametrize("part", ["^models/", "^history/", "^checkpoints/", "^scaling", "^own/"])
def test_what_shows_a_sites_samples_is_its_owners_alone(usual_umask, part):
    words = *write_sites([oracle.table(30, seed=node) for node in range(2)]), "output.models_every=5"
    words += "output.predictions=run/own/{node}.csv", "checkpoint.wall_seconds=1e-9", "output.block_rounds=7"
    dog_mpi.run(None, *words, out="run", progress=False)
    assert open_to_others("run", part) == {False} and open_to_others("run", "^rounds") == {True}


def test_a_single_files_models_are_open_unless_they_began_on_per_site_data(usual_umask, run):
    per_site = run(*write_sites([oracle.table(30, seed=node) for node in range(2)]))
    words = "nodes=2", "data.path=site-0.csv"
    assert open_to_others(run(*words, "output.predictions=own/{node}.csv").folder, "^models/") == {True}
    assert open_to_others(run(*words, f"start_from={per_site.folder}").folder, "^models/") == {False}
    assert open_to_others("own", "csv") == {False}


def test_the_shards_of_split_are_their_owners_alone(usual_umask):
    write_sites([oracle.table()])
    assert not main(["split", "nodes=2", "data.path=site-0.csv", "--out", "shards"])
    assert not Path("shards").stat().st_mode & 0o077 and list(Path("shards").glob("*.npy"))


def test_a_saved_learner_is_its_owners_alone(usual_umask):
    with dog_mpi.Learner(MPI.COMM_SELF, 2) as learner:
        learner.save("learner.npz")
    assert open_to_others(".", "learner") == {False}
