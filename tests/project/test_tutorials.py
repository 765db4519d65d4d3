"""The tutorials' commands as they stand in the pages, the notebook, and the shipped sweeps' quick forms."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import dog_mpi
from helpers.launch import ROOT, cli, mpirun

pytestmark = pytest.mark.slow
needs_fashion_mnist = pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").is_dir(), reason="install Debian's dataset-fashion-mnist"
)
OWN_LOOP, ENGINE = (ROOT / "docs/tutorial-module.md").read_text().split("## When the engine's own loop serves better")


def follow(page, timeout=120):
    Path("examples").symlink_to(ROOT / "examples")
    text = (ROOT / "docs" / page).read_text()
    run_blocks(text, timeout)
    return text


def run_blocks(text, timeout):
    """Runs the text's commands, and returns what each block printed. The files that it shows must be in examples/."""
    examples = [path.read_text() for path in Path("examples").iterdir() if path.is_file()]
    printed = []
    for language, block in re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            printed.append(mpirun(None, "bash", "-euc", block, timeout=timeout).stdout)
        elif language in ("python", "yaml"):
            assert any(block in example for example in examples), block
    return printed


def cells_of_tables(text):
    rows = [line.strip("|").split("|") for line in text.splitlines() if line.startswith("| ")]
    return [[cell.strip(" *") for cell in row] for row in rows]


def test_from_three_files_to_which_sites_gained_and_on_to_the_next_day():
    text = follow("tutorial-sites.md")
    sites = pd.read_csv("runs/monday/report/tables/sites.csv")
    shown = np.array([row[:6] for row in cells_of_tables(text) if row[0].isdecimal()], dtype=float)
    columns = ["site", "samples", "average loss", "average loss alone", "auc", "auc alone"]
    np.testing.assert_allclose(shown, sites[columns], atol=0.005)
    assert "3 of 3 sites had a lower loss than alone" in Path("runs/monday/report/report.html").read_text()
    monday, tuesday = dog_mpi.load("runs/monday"), dog_mpi.load("runs/tuesday")
    assert tuesday.rounds["average_loss"][0] < 0.8 * monday.rounds["average_loss"][0]  # The first five hours.
    predictions = pd.read_csv("predictions/site-2.csv")
    assert predictions.label.tolist() == pd.read_csv("tuesday/site-2.csv").occupied.tolist()
    assert log_loss(predictions.label, predictions.probability) == pytest.approx(
        tuesday.nodes["average_loss"][2], abs=0.01
    )
    assert len(pd.read_csv("runs/tuesday/report/tables/sites.csv").gained.dropna()) == 3
    shown = {row[0].strip("`"): row[1:] for row in cells_of_tables(text) if row[0].startswith("`")}
    runs = {name: dog_mpi.load(f"runs/{name}") for name in ("faulty", "guarded", "guarded-alone")}
    for name, run in runs.items():
        np.testing.assert_allclose(np.array(shown[name], dtype=float), run.nodes["average_loss"][[0, 2]], atol=0.002)
    assert "node 1 has a wild value in 'light'" in runs["faulty"].summary["notes"][0]
    assert runs["guarded"].summary["trust"]["distrusted"] == [1]
    assert Path("runs/guarded/report/figures/trust.png").exists()
    air = pd.concat(map(pd.read_csv, Path("air").iterdir()))
    at_once, late = (dog_mpi.load(f"runs/{name}").summary["mean_squared_error"] for name in ("air-at-once", "air"))
    shown = [float(row[1]) for row in cells_of_tables(text)[-3:]]
    assert shown == pytest.approx([at_once, ((air.dust - air.later) ** 2).mean(), late], abs=1)
    assert pd.read_csv("forecasts/site-0.csv").tail(7).count()[["label", "prediction"]].tolist() == [1, 7]


def test_from_a_new_algorithm_to_a_figure_and_a_table():
    text = follow("tutorial-method.md")
    losses = dog_mpi.load_sweep("runs/mine").frame().groupby(["method", "set"]).average_loss.mean()
    shown = [row for row in cells_of_tables(text) if row[0] in losses.index.levels[0]]
    assert len(shown) == 4
    for method, *cells in shown:
        means = [float(cell.split()[0]) for cell in cells]
        assert means == pytest.approx([losses[method, "like nodes"], losses[method, "drift"]], abs=1e-3)
    assert r"Adaptive DOG ($\eta / \sqrt{v}$) &" in Path("runs/mine/report/tables/loss.tex").read_text()
    assert set(pd.read_csv("runs/mine/by-bytes/figures/bytes.csv").method) == {"mine", "DOG", "tracking", "local"}


def test_from_a_script_to_held_out_loss_against_bytes_and_seconds():
    pytest.importorskip("torch")
    shutil.copytree(ROOT / "examples", "examples")
    for script in Path("examples").glob("train_*.py"):  # An eighth of the steps.
        script.write_text(script.read_text().replace("STEPS, BATCH = 400,", "STEPS, BATCH = 50,"))
    printed = run_blocks(OWN_LOOP.replace("mpirun -n 4", "mpirun -n 2"), timeout=200)  # Each rank loads PyTorch.
    alone, together = (re.findall(r"step 50: held-out loss (\d\.\d{3})", block) for block in printed)
    assert len(alone) == 1 and float(alone[0]) < 3.1  # The bytes' frequencies alone give 3.3.
    losses = np.array(together, dtype=float).reshape(4, 2).mean(1)

    def by_method(path):
        table = pd.read_csv(f"runs/text-report/{path}.csv")
        return table.set_index(table.method.str.partition(",")[0])

    table, figures = by_method("tables/held-out"), ("test-loss-bytes", "test-loss-simulated-seconds")
    shown = [row for row in cells_of_tables(OWN_LOOP) if row[0] in table.index]
    for (method, _, sent, seconds), loss in zip(shown, losses, strict=True):
        assert table["held-out loss"][method] == pytest.approx(loss, abs=6e-4) and loss < 3.1
        messages = 6 if method == "cog" else 8  # In a round of four nodes, where two nodes send 2.
        assert 8 * table["model bytes"][method] * messages / 2 == int(sent.replace(",", ""))
        assert 8 * table["simulated seconds"][method] == pytest.approx(float(seconds), abs=0.01)
    assert all(set(by_method(f"figures/{name}").index) == set(table.index) for name in figures)


def test_the_transformer_ties_its_weights_and_sees_neither_ahead_nor_the_held_out_text():
    torch = pytest.importorskip("torch")
    example = runpy.run_path(str(ROOT / "examples/transformer.py"))
    model, scores = example["Transformer"](), []
    assert model.head.weight is model.embedding.weight
    assert f"{sum(one.numel() for one in model.parameters()):,} parameters" in OWN_LOOP
    model.head.register_forward_hook(lambda layer, inputs, output: scores.append(output))
    windows = torch.arange(33).repeat(2, 1)
    windows[1, 20] = 99
    model(windows)
    assert ((scores[0][0] - scores[0][1]).abs().amax(1) > 1e-5).tolist() == [False] * 20 + [True] * 12
    Path("text").write_bytes(b"a" * 900 + b"b" * 100)
    assert [part.unique().tolist() for part in example["read_windows"]("text")] == [[ord("a")], [ord("b")]]


@needs_fashion_mnist
@pytest.mark.timeout(1260)  # Two minutes alone, but nine on a slow machine while another test shares its two cores.
def test_from_a_module_to_accuracy_against_bytes():
    pytest.importorskip("torch")
    Path("examples").symlink_to(ROOT / "examples")
    # Tuning takes most of the time, so it has only the values that win for some method.
    sweep = Path("examples/module_sweep.yaml").read_text()
    Path("fewer.yaml").write_text(sweep.replace("[0.03, 0.1, 0.3]", "[0.1, 0.3]").replace("[0.3, 1]", "[1]"))
    run_blocks(ENGINE.replace("sweep examples/module_sweep.yaml", "sweep fewer.yaml"), timeout=1200)
    table = pd.read_csv("runs/module/report/tables/held-out.csv", index_col="method")
    shown = [row for row in cells_of_tables(ENGINE) if row[0] in table.index]
    assert len(shown) == 4
    for method, mean, worst, sent in shown:  # Another CPU rounds float32 differently, and may tune `event` otherwise.
        assert table["held-out accuracy"][method] == pytest.approx(float(mean.split()[0]), abs=0.02)
        assert table["worst held-out accuracy"][method] == pytest.approx(float(worst.split()[0]), abs=0.05)
        assert table["model bytes"][method] == pytest.approx(int(sent.replace(",", "")), rel=0.5 * (method == "event"))
    assert set(pd.read_csv("runs/module/report/figures/test-accuracy-bytes.csv").method) == set(table.index)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.DOTALL)
    exec(example, names := {})
    assert np.array_equal(names["scores"].argmax(1), names["result"].predict(names["rows"], node=3))


@needs_fashion_mnist
def test_the_mlp_of_the_page_on_models_learns_fashion_mnist():
    Path("examples").symlink_to(ROOT / "examples")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.DOTALL)
    mpirun(None, "bash", "-euc", next(block for block in blocks if "fashion" in block))
    (folder,) = Path("runs").iterdir()
    assert dog_mpi.load(folder).summary["test"]["mean_of_nodes"]["accuracy"] > 0.855


def test_the_notebook(write):
    script = """
import sys, nbclient, nbformat
notebook = nbformat.read(sys.argv[1], 4)
assert not any(cell.get("outputs") for cell in notebook.cells), "the notebook is stored without outputs"
nbclient.execute(notebook, timeout=100)
print(*(kind for cell in notebook.cells for output in cell.get("outputs", []) for kind in output.get("data", {})))
"""
    job = mpirun(None, sys.executable, "-c", script, ROOT / "examples/notebook.ipynb", env={"IPYTHONDIR": "ipython"})
    assert "image/png" in job.stdout and Path("runs/momentum/report/report.html").exists()


@pytest.mark.parametrize(
    "path",
    [
        *("compare.yaml", "bytes.yaml", "auto", "imperfect", "scaling"),
        *("paper/5c-theorem-drift.yaml", "paper/5d-theorem-parts.yaml"),
    ],
)
def test_a_shipped_sweeps_quick_form(path):
    Path("configs").symlink_to(ROOT / "configs")
    cli(None, "sweep", f"configs/{path}", "--quick", "--out", "out", timeout=180)
    tables = [pd.read_csv(table) for table in Path("out").rglob("results.csv")]
    assert tables and all((table.status == "done").all() for table in tables)


def test_the_sweep_of_every_rule_against_every_attack():
    Path("examples").symlink_to(ROOT / "examples")
    table = dog_mpi.sweep(ROOT / "configs/liars/synthetic.yaml", out="out", quick=True, progress=False).frame()
    failed = table[table.status != "done"]
    assert len(table) == 66 and [*zip(failed.method, failed.attack, strict=True)] == [("mean", "huge flip")]
