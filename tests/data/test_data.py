import hashlib
import io
import json
import os
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.config.load import load_config
from dog_mpi.data.shards.format import Shards
from dog_mpi.data.shards.staging import make_shards
from helpers.launch import ROOT, STRUCK, cli, finished, only_message, started, wait_until


def split(features, labels, nodes, *words):
    """Each node's rows, the label last."""
    Path("a.csv").write_text(oracle.csv_text(features, labels))
    folder = Path(f"shards-{len(list(Path().iterdir()))}")
    shards = Shards(folder, make_shards(folder, load_config(None, ["data.path=a.csv", *words]).data, nodes, seed=0))
    return np.split(np.column_stack([shards.features, shards.labels]), shards.offsets[1:-1])


@pytest.mark.parametrize("name", ["round-robin", "random", "cluster", "dirichlet"])
def test_a_split_keeps_every_row_once(name):
    features, labels = oracle.table(rows=203)
    features[:, 0] = np.arange(203)
    parts = split(features, labels, 4, f"data.split={name}")
    rows = np.vstack(parts)
    assert np.array_equal(rows[np.argsort(rows[:, 0])], np.column_stack([features, labels]))
    assert all((np.diff(part[:, 0]) > 0).all() for part in parts) == (name != "random")


def test_splits_skew_as_asked():
    random = np.random.default_rng(0)
    blobs = random.integers(4, size=2000)
    features = 30 * np.eye(4)[blobs] + random.normal(size=(2000, 4))

    def purity(*words):
        return np.mean(
            [
                np.bincount(part[:, -1].astype(int)).max() / len(part)
                for part in split(features, blobs, 4, *words)
                if len(part)
            ]
        )

    assert purity("data.split=cluster", "data.stochastic_share=0") == 1
    assert purity("data.split=cluster", "data.stochastic_share=0.8") == pytest.approx(0.2 + 0.8 / 4, abs=0.03)
    assert (
        purity("data.split=dirichlet", "data.alpha=0.01")
        > 0.5
        > 0.3
        > purity("data.split=dirichlet", "data.alpha=1000")
    )
    features[:, 0] = 10 - blobs
    parts = split(features, blobs, 4, "data.split=column", "data.split_column=x0")
    assert [set(part[:, -1]) for part in parts] == [{3}, {2}, {1}, {0}] and parts[0].shape[1] == 4


def test_a_run_on_shards_is_the_run_on_their_file(run, write):
    words = "nodes=4", f"data.path={write('a.csv', oracle.csv_text(*oracle.table()))}", "data.split=random"
    assert "60 rows for 4 nodes" in cli(None, "split", *words, "--out", "shards").stdout
    assert np.array_equal(run("data.path=shards").models, run(*words).models)
    assert "not empty" in only_message(cli(None, "split", *words, "--out", "shards", status=2))
    with pytest.raises(InputError, match="split for 4 nodes"):
        run("data.path=shards", "nodes=5")
    os.truncate("shards/features.npy", 200)
    with pytest.raises(InputError, match="damaged"):
        run("data.path=shards")
    write("shards/shards.json", json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="upgrade dog_mpi"):
        run("data.path=shards")


def test_the_cache_notices_a_change_that_keeps_size_and_time(run, write):
    path = write("a.csv", "x,label\n1,0\n2,1\n3,1\n")
    before, status = run("data.path=a.csv").average_loss, path.stat()
    (staged,) = Path("cache").rglob("features.npy")
    made = staged.stat().st_mtime_ns
    assert run("data.path=a.csv").average_loss == before and staged.stat().st_mtime_ns == made
    write("a.csv", "x,label\n1,0\n2,1\n9,1\n")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert run("data.path=a.csv").average_loss != before


def test_jobs_that_start_together_share_one_staging(write):
    write("a.csv", oracle.csv_text(*oracle.table()))
    words = "data.path=a.csv", "nodes=8", "--out"
    with started(None, *STRUCK, 0, 1, "labels.npy", "go", *words, "first") as first:
        wait_until(lambda: list(Path("cache").rglob("offsets.npy")))
        # The second job dies if it begins to stage.
        with started(None, *STRUCK, 0, 1, ".partial-shards.", "SIGKILL", *words, "second") as second:
            wait_until(lambda: len(list(Path("cache").rglob("*.in-use.*"))) == 2)
            Path("go").touch()
            assert [finished(job).returncode for job in (first, second)] == [0, 0]
    assert np.array_equal(dog_mpi.load("first").models, dog_mpi.load("second").models)


@pytest.mark.parametrize("standardize", [True, False])
def test_sparse_data_stays_sparse_and_gives_the_dense_result(run, standardize):
    random = np.random.default_rng(0)
    matrix, labels = random.normal(size=(90, 200)) * (random.random((90, 200)) < 0.1), random.integers(2, size=90)
    dump_svmlight_file(matrix, labels, "a.svm", zero_based=False)
    np.savez("a.npz", X=matrix, y=labels)
    words = "nodes=4", f"data.standardize={standardize}", "step.size=0.01"
    thin = run("data.path=a.svm", "data.test=a.svm", *words)
    assert not list(Path("cache").rglob("features.npy"))
    full = run("data.path=a.npz", "data.test=a.npz", *words)
    np.testing.assert_allclose(thin.models, full.models, atol=1e-12)
    assert thin.summary["regret"]["static"] == pytest.approx(full.summary["regret"]["static"], rel=1e-8)
    assert thin.summary["test"]["mean_model"] == pytest.approx(full.summary["test"]["mean_model"])
    assert np.array_equal(thin.predict(sparse.csr_array(matrix)), full.predict(matrix))


def test_held_out_scores_and_predictions_use_the_runs_scaling(run):
    features, signs = oracle.table(rows=100)
    frame = pd.DataFrame(features, columns=list("abc")).assign(
        kind=["u", "v"] * 50, label=np.where(signs > 0, "up", "down")
    )
    frame.loc[99, "kind"] = "new"
    frame[:70].to_csv("train.csv", index=False)
    frame[70:].to_csv("test.csv", index=False)
    result = run("nodes=3", "data.path=train.csv", "data.test=test.csv")
    raw = np.column_stack([features, frame.kind == "u", frame.kind == "v"])
    scaled = np.column_stack([(raw[70:] - raw[:70].mean(axis=0)) / raw[:70].std(axis=0, ddof=1), np.ones(30)])
    models = np.vstack([result.models, result.models.mean(axis=0)])
    margins = signs[70:, None] * (scaled @ models.T)
    losses = np.logaddexp(0, -margins).mean(axis=0) + oracle.L2 / 2 * (models**2).sum(axis=1)
    np.testing.assert_allclose([*result.nodes["test_loss"], result.summary["test"]["mean_model"]["loss"]], losses)
    np.testing.assert_allclose(result.nodes["test_accuracy"], (margins > 0).mean(axis=0)[:3])
    assert result.feature_names == ["a", "b", "c", "kind=u", "kind=v"]
    assert result.predict(frame[70:]).tolist() == np.where(scaled @ models[-1] > 0, "up", "down").tolist()
    assert result.predict(frame[70:].to_dict("records")).tolist() == result.predict(frame[70:]).tolist()
    assert result.predict(frame.iloc[70]) == result.predict(frame[70:])[0]
    with pytest.raises(InputError, match="missing"):
        result.predict(frame.assign(kind=None))
    assert result.predict(raw[70:], node=1).tolist() == np.where(scaled @ models[1] > 0, "up", "down").tolist()


def test_unscaled_features_are_standardised_exactly_or_refused(run, write):
    features, labels = oracle.table()
    plain = run("nodes=3", f"data.path={write('a.csv', oracle.csv_text(features, labels))}")
    extreme = run("nodes=3", f"data.path={write('b.csv', oracle.csv_text(features * [1e-12, 1, 1e16], labels))}")
    np.testing.assert_allclose(extreme.models, plain.models, rtol=1e-10)
    with pytest.raises(InputError, match="range of a masked sum"):
        run("nodes=3", f"data.path={write('c.csv', oracle.csv_text(features * 1e30, labels))}")


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("x,kind,label\n1,a,ill\n", None),
        ("x,label\n1,ill\n", "node 1: .*lacks the column 'kind'"),
        ("x,z,kind,label\n1,2,a,ill\n", "node 1: .*has the column 'z'"),
        ("x,kind,label\n1,c,ill\n", "node 1: .*column 'kind': 'c' is not among"),
        ("x,kind,label\n1,a,sick\n", "node 1: .*column 'label': 'sick' is not among"),
        ("x,kind,label\n", "node 1: .*no rows"),
    ],
)
def test_sites_must_agree(run, write, second, message):
    write("site-00.csv", "x,kind,label\n1,a,well\n2,b,well\n")
    write("site-01.csv", second)
    words = "nodes=2", "data.path=site-{node:02d}.csv", "data.classes=[well, ill]", "data.categories={kind: [a, b]}"
    if message:
        with pytest.raises(InputError, match=message):
            run(*words)
    else:
        assert run(*words).nodes["samples"].tolist() == [2, 1]
        with pytest.raises(InputError, match="'kind' holds words; list them"):
            run(*words[:3])


def test_the_public_sets_run(run, shared):
    paths = [shared / f"data/occupancy/{name}.txt" for name in ("datatest", "datatraining", "datatest2")]
    assert run("nodes=20", data={"path": paths}).summary["samples"] == 20_560
    spam = run(
        "nodes=20", "step.size=0.1", f"data.path={shared}/data/spam/spam_rebuilt.arff.gz", "data.intercept=no"
    ).summary
    assert (spam["samples"], spam["features"], spam["regret"]["static_converged"]) == (9324, 499, True)


def test_fetch_verifies_what_it_downloads(write):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("SUSY.csv.gz", b"rows")
        members.writestr("../escape", b"")
    write("susy.zip", archive.getvalue())
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=Path.cwd())) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        words = "fetch", "susy", "--url", f"http://127.0.0.1:{server.server_port}/susy.zip"
        assert "does not match" in only_message(cli(None, *words, status=1))
        assert not list(Path("data/susy").iterdir())
        cli(None, *words, "--sha256", hashlib.sha256(archive.getvalue()).hexdigest())
        server.shutdown()
    assert [path.name for path in Path("data").rglob("*")] == ["susy", "SUSY.csv.gz"]
    assert Path("data/susy/SUSY.csv.gz").read_bytes() == b"rows"
    assert load_config(ROOT / "configs/spam.yaml").data.path in cli(None, "fetch", "spam").stdout


def test_notes_point_at_an_unused_site_and_a_runaway_loss(run, write):
    for node in range(2):
        write(f"site-{node}.csv", oracle.csv_text(*oracle.table()))
    notes = " ".join(run("nodes=1", "data.path=site-{node}.csv", "loss=squared", "step.size=0.45").summary["notes"])
    assert "site-1.csv exists, but was not used" in notes and "lower step.size" in notes
