"""Objects in place of files, DataFrames and plots."""

import os
import runpy
import signal
import sys
import tempfile
from itertools import product
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import dog_mpi
import oracle
from helpers.launch import ROOT, mpirun

X, Y = oracle.table()
RING = [oracle.metropolis(nx.cycle_graph(4))]
FRAME = pd.DataFrame(X, columns=list("abc")).assign(sick=np.where(Y > 0, 1, 0))


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))


def files_holding(value):
    marks = np.float64(value).tobytes(), repr(float(value)).encode()
    return [path for path in Path().rglob("*") if path.is_file() and any(one in path.read_bytes() for one in marks)]


@pytest.mark.parametrize(
    "keys",
    [
        {"data": FRAME, "nodes": 4},
        {"data": (X, Y), "nodes": 4},
        {"data": (FRAME[list("abc")], FRAME.sick), "nodes": 4},
        {"data": np.column_stack([X, Y]), "data.label": -1, "nodes": 4},
        {"data": {"path": [FRAME[node::4] for node in range(4)], "label": "sick"}},
        {"data.path": [(X[node::4], Y[node::4]) for node in range(4)]},
    ],
)
def test_tables_give_the_oracles_models_and_leave_no_row_behind(keys):
    result = dog_mpi.run(keys, "step.size=0.3", out="out", progress=False)
    np.testing.assert_allclose(result.models, oracle.learn(oracle.dealt(X, Y, nodes=4), RING)[1][-1], atol=1e-12)
    assert not files_holding(X[5, 1]) and not list(Path("tmp").iterdir())


def test_a_sparse_matrix_is_its_dense_one():
    dense = np.column_stack([X * (X > 0), np.zeros(len(X))])
    first, second = (
        dog_mpi.run({"data.standardize": False}, data=(one, Y), nodes=2, progress=False)
        for one in (dense, sparse.csr_array(dense))
    )
    np.testing.assert_allclose(first.models, second.models, atol=1e-12)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data": (X, Y[1:])}, "rows of features"),
        ({"data": [FRAME, FRAME], "nodes": 3}, "2 nodes, but nodes=3"),
        ({"data": [FRAME, (X, Y)]}, "of one kind"),
        ({"data": [FRAME, None]}, "no table for it"),
        ({"data": [FRAME, FRAME.assign(a=[X[5, 1], "word"] * 30)]}, "cannot use the table"),
        ({"data": [FRAME, FRAME.drop(columns="b")]}, "node 1"),
    ],
)
def test_a_wrong_table_is_explained_and_leaves_no_row_behind(keys, message):
    with pytest.raises(dog_mpi.InputError, match=message):
        dog_mpi.run(progress=False, **keys)
    assert not files_holding(X[5, 1])


def test_classes_functions_and_graphs_are_what_their_files_give(run):
    names = {"algorithm": "algorithm.py:Momentum", "loss": "loss.py:SquaredHinge", "data.stream": "stream.py:drifting"}
    paths = {key: f"{ROOT}/examples/{name}" for key, name in names.items()}
    objects = {key: runpy.run_path(path.rpartition(":")[0])[path.rpartition(":")[2]] for key, path in paths.items()}
    common = {"rounds": 20, "step.size": 0.03}
    from_files = run(nodes=5, topology="star", **paths, **common)
    from_objects = dog_mpi.run(common | objects, topology=nx.star_graph(4), progress=False)
    np.testing.assert_array_equal(from_objects.models, from_files.models)


def test_a_graphs_weights_count_only_when_asked_for():
    graph = nx.Graph([("a", "b", {"weight": 0.25}), ("b", "c", {"weight": 0.125})])
    weights = np.array([[0.75, 0.25, 0], [0.25, 0.625, 0.125], [0, 0.125, 0.875]])
    for words, matrix in (((), oracle.metropolis(nx.path_graph(3))), (("topology.weights=file",), weights)):
        result = dog_mpi.run({"rounds": 9}, *words, topology=graph, progress=False)
        np.testing.assert_allclose(result.models, oracle.learn(oracle.synthetic(3, 9), [matrix])[1][-1], atol=1e-12)
    again = dog_mpi.run(result.folder / "config.yaml", progress=False)
    np.testing.assert_array_equal(again.models, result.models)


def test_a_run_on_a_frame_resumes_when_given_it_again():
    words = "step.size=0.3", "output.block_rounds=3", "checkpoint.wall_seconds=1e-9"
    assert dog_mpi.run(None, *words, data=FRAME, nodes=4, out="out", progress=False).summary["status"] == "stopped"
    result = dog_mpi.resume("out", "checkpoint.wall_seconds=null", data=FRAME, progress=False)
    assert result.summary["timing"]["from_round"] > 1 and not files_holding(X[5, 1])
    np.testing.assert_allclose(result.models, oracle.learn(oracle.dealt(X, Y, nodes=4), RING)[1][-1], atol=1e-12)


@pytest.mark.launcher
def test_each_rank_brings_only_its_own_frames(write):
    script = """
import os, sys, tempfile, oracle, pandas as pd, dog_mpi
from mpi4py import MPI
tempfile.tempdir = os.path.abspath(f"tmp/rank-{MPI.COMM_WORLD.rank}")
os.mkdir(tempfile.tempdir)
touched = []
sys.addaudithook(lambda event, words: event in ("open", "os.mkdir") and touched.append(str(words[0])))
X, Y = oracle.table()
own = range(2 * MPI.COMM_WORLD.rank, 2 * MPI.COMM_WORLD.rank + 2)
frames = [pd.DataFrame(X[node::4]).assign(y=Y[node::4]) if node in own else None for node in range(4)]
dog_mpi.run({"step.size": 0.3}, data=frames, out="per-site")
dog_mpi.run({"step.size": 0.3}, data=(X, Y) if 0 in own else None, nodes=4, out="dealt")
grid = {"step.size": [0.1, 0.2]}
for name, other in {"same": (X, Y), "none": None, "other": (X, -Y)}.items():
    dog_mpi.sweep({"base": {"data": (X, Y) if 0 in own else other, "nodes": 4}, "grid": grid, "seeds": 1}, out=name)
assert not [path for path in touched if "tmp/rank-" in path and not path.startswith(tempfile.tempdir)]
"""
    mpirun(2, sys.executable, write("script.py", script), env={"TMPDIR": str(Path("tmp").absolute())})
    expected = oracle.learn(oracle.dealt(X, Y, nodes=4), RING)[1][-1]
    for folder in ("per-site", "dealt"):
        np.testing.assert_allclose(dog_mpi.load(folder).models, expected, atol=1e-12)
    for folder, step in product(("same", "none", "other"), (0.1, 0.2)):
        (result,) = dog_mpi.load_sweep(folder).runs({"step.size": step})
        expected = oracle.learn(oracle.dealt(X, Y, nodes=4), RING, step=step)[1][-1]
        np.testing.assert_allclose(result.models, expected, atol=1e-12)
    assert not files_holding(X[2, 1]) and not list(Path("tmp").glob("rank-*/*"))


@pytest.mark.launcher
def test_a_killed_run_leaves_no_table_and_a_later_one_removes_its_shards(write):
    script = """
import os, signal, oracle, dog_mpi
X, Y = oracle.table(rows=80)
class Killed(dog_mpi.Algorithm):
    def learn(self, *given):
        os.kill(os.getpid(), signal.SIGKILL)
dog_mpi.run({"data.test": [(X, Y), (X, Y)]}, data=(X, Y), algorithm=Killed, out="runs/killed")
"""
    temporary, value = {"TMPDIR": str(Path("tmp").absolute())}, oracle.table(rows=80)[0][5, 1]
    mpirun(None, sys.executable, write("script.py", script), env=temporary, status=-signal.SIGKILL)
    (left,) = files_holding(value)
    assert left.name == "features.npy" and not left.is_relative_to("tmp")
    dog_mpi.run({"rounds": 1}, out="runs/later", progress=False)
    assert not files_holding(value)


def test_many_tables_need_one_descriptor_and_no_name():
    def open_files():
        return len(os.listdir("/proc/self/fd"))  # noqa: PTH208

    class Watching(dog_mpi.Algorithm):
        def learn(self, *given):
            raise dog_mpi.InputError(f"named: {len(list(Path('tmp').iterdir()))}, few: {open_files() < before + 20}")

    before = open_files()
    with pytest.raises(dog_mpi.InputError, match="named: 0, few: True"):
        dog_mpi.run(data=[(X, Y)] * 100, algorithm=Watching, progress=False)


@pytest.mark.parametrize("table", [FRAME, [FRAME, FRAME]], ids=["one", "list"])
def test_a_stored_config_asks_for_its_table(table):
    first = dog_mpi.run({"data.cache": "kept", "step.size": 0.1}, data=table, nodes=2, progress=False)
    with pytest.raises(dog_mpi.InputError, match=r"in the memory of the program that ran it; give it again"):
        dog_mpi.run(first.folder / "config.yaml", progress=False)
    again = dog_mpi.run(first.folder / "config.yaml", data=table, progress=False)
    np.testing.assert_array_equal(again.models, first.models)


def test_a_table_is_known_by_the_checksum_of_its_file_and_is_not_absent():
    np.savez("table.npz", X=X, y=Y)
    content = {"optional_data": True, "seeds": 1, "base": {"nodes": 2, "step.size": 0.1}}
    content["grid"] = {"from": {"file": {"data.path": "table.npz"}, "memory": {"data": (X, Y)}}}
    from_file, from_memory = dog_mpi.sweep(content, out="out", progress=False).runs()
    assert from_file.folder == from_memory.folder


def test_frames_and_plots(run):
    result = run("nodes=3", "rounds=40")
    pd.testing.assert_frame_equal(result.frame("nodes"), pd.read_csv(result.folder / "nodes.csv"))
    assert isinstance(result.rounds, dict)
    axes = Figure().add_subplot()
    assert result.plot(ax=axes, window=5, x="bytes") is axes
    result.plot("regret", ax=axes, label="mine")
    rolling, regret = axes.lines
    np.testing.assert_allclose(rolling.get_ydata(), result.frame().loss.rolling(5, min_periods=1).mean())
    assert rolling.get_xdata()[-1] == 40 * 6 * 80 and regret.get_label() == "mine"
    assert regret.get_ydata()[-1] == pytest.approx(result.summary["regret"]["static"])
    with pytest.raises(dog_mpi.InputError, match=r"needs regret\.path_budget"):
        result.plot("dynamic-regret", ax=axes)


def test_a_sweep_reuses_runs_on_tables_but_not_those_of_code_in_memory():
    scale = [1.0]

    class Scaled(dog_mpi.Algorithm):
        def share(self):
            self.gossip.send(self.models)

        def learn(self, gradient, step):
            self.gossip.mix(self.models, gradient, scale[0] * step)

    base = {"data": FRAME, "topology": nx.cycle_graph(4), "step.size": 0.3}
    content = {"base": base, "grid": {"algorithm": [Scaled, "dog"]}}
    first = dog_mpi.sweep(content | {"tune": {"steps": np.array([0.3]), "seeds": 1}}, out="out", progress=False)
    losses = [oracle.learn(oracle.dealt(X, Y, nodes=4), RING, step=step)[0].mean() for step in (0.3, 0.15)]
    assert first.frame().average_loss.tolist() == pytest.approx([losses[0]] * 2)
    dog, scale[0] = dog_mpi.load_sweep("out").runs()[1], 0.5
    second = dog_mpi.sweep(content, out="out", progress=False)
    assert second.frame().average_loss.tolist() == pytest.approx(losses[::-1])
    assert second.runs()[1].folder == dog.folder and not files_holding(X[5, 1])
