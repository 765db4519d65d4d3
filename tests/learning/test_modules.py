"""PyTorch modules, against plain PyTorch."""

import copy
import subprocess
import sys
import zipfile

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.cli.printout import describe_run
from dog_mpi.comm.faults import Faults
from dog_mpi.comm.startup import THREAD_VARIABLES, world
from dog_mpi.config.schema import FaultKeys
from helpers.launch import ENVIRONMENT, cli, only_message
from models_for_tests import sines

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.nn.utils import parameters_to_vector  # noqa: E402

from modules_for_tests import Masked, layers, regularised, regularised_in_float64, smooth  # noqa: E402

SMALL = "nodes=4", "rounds=9", "data.features=3", "data.batch=4", "step.size=0.1"
STOP_SOON = "checkpoint.wall_seconds=1e-9", "output.block_rounds=2"


@pytest.fixture
def table(write):
    features, labels = oracle.table(rows=68)  # In batches of 4, each of 4 nodes has one row left for the last round.
    return write("a.csv", oracle.csv_text(features, labels)), features, labels


def trainable(module):
    return [one for one in module.parameters() if one.requires_grad]


def dog_atc_in_plain_pytorch(module, streams, is_down=lambda round: [False] * 4):
    """A module for each node, and their summed loss."""
    modules, weights, total = [copy.deepcopy(module) for _ in streams], oracle.metropolis(nx.cycle_graph(4)), 0.0
    for round, batches in enumerate(zip(*(oracle.in_batches(own, 4) for own in streams), strict=True), 1):
        for node, (a, y) in enumerate(batches):
            own = copy.deepcopy(modules[node]) if is_down(round)[node] else modules[node]
            scores, x = own.train(len(y) > 1)(torch.tensor(a))[:, 0], parameters_to_vector(trainable(own))
            loss = nn.functional.softplus(-torch.tensor(y) * scores).mean() + oracle.L2 / 2 * x @ x
            total += loss.item() * len(y)
            loss.backward()
            torch.optim.SGD(trainable(own), 0.1).step()
            own.zero_grad()
        works = ~np.array(is_down(round))
        links = weights * np.outer(works, works)
        with torch.no_grad():
            mixed_parts = ([*trainable(own), own[2].running_mean, own[2].running_var] for own in modules)
            for parts in zip(*mixed_parts, strict=True):
                mixed = torch.tensordot(torch.tensor(links + np.diag(1 - links.sum(axis=1))), torch.stack(parts), 1)
                for part, values in zip(parts, mixed, strict=True):
                    part.copy_(values)
    return [own.eval() for own in modules], total


@pytest.mark.parametrize("downtime", [0, 0.3])
def test_a_module_with_frozen_layers_and_buffers_learns_as_in_plain_pytorch(run, table, downtime):
    path, features, labels = table
    given = regularised_in_float64(3, 1)
    before, faults = copy.deepcopy(given.state_dict()), Faults(FaultKeys(node_downtime=downtime), 0)
    words = "nodes=4", "data.batch=4", "step.size=0.1", "algorithm=dog-atc", "gossip.codec=none"
    result = run(*words, f"faults.node_downtime={downtime}", model=given, data={"path": path, "test": path})
    torch.testing.assert_close(given.state_dict(), before, rtol=0, atol=0)
    streams = oracle.dealt(features, labels, 4, intercept=False)
    modules, total = dog_atc_in_plain_pytorch(given, streams, lambda round: faults.is_down(np.arange(4), round))
    assert result.summary["total_loss"] == pytest.approx(total, rel=1e-11)
    sent = {one["name"]: one["bytes"] / one["messages"] for one in result.summary["communication"]["channels"]}
    assert result.summary["parameters"] == 56 and sent == {"channel 0": 8 * 56, "statistics": 8 * 10}
    rows = torch.tensor(result.scaled(features))
    for node, own in enumerate(modules):
        torch.testing.assert_close(result.module(node).state_dict(), own.state_dict(), rtol=1e-9, atol=1e-12)
        scores, x = own(rows).detach().numpy(), result.models[node]
        np.testing.assert_allclose(result.scores(features, node), scores, rtol=1e-9)
        held_out = np.logaddexp(0, -labels * scores[:, 0]).mean() + oracle.L2 / 2 * x @ x
        assert result.nodes["test_loss"][node] == pytest.approx(held_out, rel=1e-9)
    mean = result.module()
    np.testing.assert_allclose(mean[2].running_var, np.mean([own[2].running_var for own in modules], axis=0))
    hits = (mean(rows).detach().numpy()[:, 0] > 0) == (labels > 0)
    assert result.summary["test"]["mean_model"]["accuracy"] == pytest.approx(hits.mean())
    assert np.array_equal(result.predict(features) == labels, hits)


@pytest.mark.parametrize("words", [[], ["privacy={epsilon: 1e12, clip: 0.05}"], ["scoring=after-update"]], ids=str)
def test_a_float64_module_gives_what_mlp_gives(run, words):
    np.save("start.npy", sines(41))
    ours, theirs = (
        run(*SMALL, "model.start=start.npy", *words, model=model) for model in ({"name": "mlp", "hidden": 8}, layers)
    )
    np.testing.assert_allclose(theirs.models, ours.models, atol=1e-6 if "privacy" in str(words) else 1e-12)
    assert theirs.average_loss == pytest.approx(ours.average_loss, rel=1e-6)


@pytest.mark.parametrize(
    ("dtype", "words", "row_type"),
    [
        (torch.float32, [], np.float32),
        (torch.bfloat16, [], np.float32),
        (torch.float64, [], np.float64),
        (torch.float32, ["privacy={epsilon: 1e12, clip: 0.05}"], np.float64),
    ],
    ids=str,
)
def test_the_rows_are_kept_and_sent_in_the_modules_type(run, dtype, words, row_type):
    result = run(*SMALL, "gossip.codec=none", "output.models_every=3", *words, model=smooth(3, 1).to(dtype))
    with np.load(result.folder / "models/rank-0.npz") as stored:
        assert stored["models"].dtype == row_type
    (channel,) = result.summary["communication"]["channels"]
    assert channel["bytes"] == channel["messages"] * 31 * np.dtype(row_type).itemsize
    assert np.load(result.folder / "history/rank-0.npy")["model"].dtype == row_type
    assert result.models.dtype == np.float64 and np.array_equal(result.history[9], result.models)


def test_a_float32_module_learns_as_in_plain_pytorch_in_float64(run, table):
    (path, features, labels), given = table, regularised(3, 1, dropout=0.0)
    result = run("nodes=4", "data.batch=4", "step.size=0.1", "algorithm=dog-atc", f"data.path={path}", model=given)
    modules, total = dog_atc_in_plain_pytorch(given.double(), oracle.dealt(features, labels, 4, intercept=False))
    assert result.summary["total_loss"] == pytest.approx(total, rel=1e-6)
    expected = [parameters_to_vector(trainable(own)).detach().numpy() for own in modules]
    np.testing.assert_allclose(result.models, expected, atol=2e-6)


def test_a_start_that_float32_cannot_hold_is_refused(run):
    np.save("start.npy", np.where(np.arange(31) == 7, 1e39, 0))
    with pytest.raises(InputError, match="not finite in float32, at place 7"):
        run(*SMALL, "model.start=start.npy", model=smooth)


class KeepsMasks(dog_mpi.Algorithm):
    def learn(self, gradient, step):
        assert np.array_equal(self.context.evaluate(self.models)[1], gradient)
        KeepsMasks.masks.extend(row.tobytes() for row in gradient != 0)


def test_dropout_is_fresh_for_each_seed_node_and_round_and_leaves_the_programs_numbers_alone(run):
    KeepsMasks.masks, state = [], torch.get_rng_state()
    for seed in (0, 1, 0):
        run("nodes=4", "rounds=9", f"seed={seed}", model=Masked, algorithm=KeepsMasks)
    assert len(set(KeepsMasks.masks)) == 72 and KeepsMasks.masks[:36] == KeepsMasks.masks[72:]
    assert torch.equal(torch.get_rng_state(), state)


def test_scoring_again_or_elsewhere_leaves_the_buffers_alone(run):
    KeepsMasks.masks = []
    for settings in ({"scoring": "after-update"}, {"algorithm": KeepsMasks}):
        assert run(*SMALL, model=regularised, **settings).module(0)[2].num_batches_tracked == 9


def test_buffers_and_frozen_layers_go_through_a_resume_and_to_the_next_day(run):
    whole = run(*SMALL, model=regularised)
    stopped = run(*SMALL, *STOP_SOON, model=regularised)
    assert stopped.summary["status"] == "stopped"
    resumed = dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null")
    first = run(*SMALL, "rounds=4", model=regularised)
    other = regularised(3, 1)  # With other frozen weights, which the earlier run's replace.
    second = run(*SMALL, "rounds=5", f"start_from={first.folder}", model=other)
    for result in (resumed, second):
        torch.testing.assert_close(result.module(2).state_dict(), whole.module(2).state_dict(), rtol=0, atol=0)
    assert len(np.unique(whole.buffers, axis=0)) == 4
    for path in whole.folder.rglob("*.npz"):
        with np.load(path, allow_pickle=False) as saved:
            assert all(saved[name].dtype != object for name in saved) and zipfile.is_zipfile(path)


def test_a_result_takes_its_module_again_and_refuses_another(run, write):
    path = write("net.py", "from modules_for_tests import regularised as build")
    folder, rows = run(*SMALL, f"model={path}:build").folder, np.ones((1, 3))
    expected = dog_mpi.load(folder).scores(rows)
    path.unlink()
    with pytest.raises(InputError, match=r"cannot import .*net\.py"):
        dog_mpi.load(folder).scores(rows)
    assert dog_mpi.load(folder, model=regularised(3, 1)).scores(rows) == expected
    other = regularised(3, 1)
    other[3] = nn.Tanh()
    with pytest.raises(InputError, match=r"the model of .* is Sequential with layers of the checksum"):
        dog_mpi.load(folder, model=other).scores(rows)
    with pytest.raises(InputError, match="built as a PyTorch module"):
        run(*SMALL, "model=mlp").module()


def leaky(features, outputs, slope=0.01):
    """Its first scores are the same, whatever the slope."""
    last = nn.Linear(4, outputs)
    nn.init.zeros_(last.weight)
    return nn.Sequential(nn.Linear(features, 4), nn.LeakyReLU(slope), last)


def test_a_result_refuses_a_module_with_the_same_layers_that_computes_otherwise(run):
    result, rows = run(*SMALL, "model.options.slope=0.2", model=leaky), np.ones((1, 3))
    assert dog_mpi.load(result.folder, model=leaky(3, 1, slope=0.2)).scores(rows) == result.scores(rows)
    with pytest.raises(InputError, match="the model's code gives other scores"):
        dog_mpi.load(result.folder, model=leaky(3, 1, slope=0.3)).scores(rows)


def test_a_resume_refuses_a_module_in_memory_whose_settings_have_changed(run):
    module = regularised(3, 1)
    folder = run(*SMALL, *STOP_SOON, model=module).folder
    module[4].p = 0.9
    with pytest.raises(InputError, match="the model's code has changed"):
        dog_mpi.resume(folder, "checkpoint.wall_seconds=null", model=module)
    module[4].p = 0.3
    assert dog_mpi.resume(folder, "checkpoint.wall_seconds=null", model=module.eval()).summary["status"] == "done"


def test_a_frozen_part_in_evaluation_mode_stays_in_it(run):
    module = regularised(3, 1).eval()
    assert run(*SMALL, model=module).module(0)[2].num_batches_tracked == 9
    module[2].requires_grad_(False)
    assert run(*SMALL, "data.batch=1", model=module).module(0)[2].num_batches_tracked == 0


class Rotates(nn.Linear):
    def __init__(self, features, outputs):
        super().__init__(features, outputs)
        self.register_buffer("turn", torch.tensor(0.6 + 0.8j))
        self.fixed = nn.Parameter(torch.tensor([1 - 2j]), requires_grad=False)

    def forward(self, rows):
        return super().forward((rows * self.turn * self.fixed).imag)


def test_complex_buffers_and_frozen_values_keep_both_their_parts(run):
    module = dog_mpi.load(run(*SMALL, model=Rotates).folder).module(1)
    assert module.turn == torch.tensor(0.6 + 0.8j) and module.fixed == 1 - 2j


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_scripted_module_learns_as_the_plain_one(run):
    plain = regularised_in_float64(3, 1)
    first, second = (run(*SMALL, model=module) for module in (plain, torch.jit.script(plain)))
    np.testing.assert_allclose(np.hstack([first.models, first.buffers]), np.hstack([second.models, second.buffers]))


def test_a_learner_takes_a_module_and_gives_it_back():
    def build():
        return nn.Sequential(nn.LazyLinear(4), nn.Dropout(), nn.Linear(4, 1).requires_grad_(False))

    features, labels = oracle.table()
    with dog_mpi.Learner(world(), 3, model=build()) as first:
        list(map(first.learn_one, features[:30] / 100, labels))
        first.save("a.npz")
        with dog_mpi.Learner(world(), 3, model=build()).load("a.npz") as second:
            for sample in zip(features[30:] / 100, labels[30:], strict=True):
                assert first.learn_one(*sample) == second.learn_one(*sample)
        score = first.module()(torch.ones(1, 3)).item()
        assert first.predict_proba_one(np.ones(3))[1] == pytest.approx(1 / (1 + np.exp(-score)))


class Odd(nn.Module):
    """It has tied and unused weights, sparse gradients and a buffer that it replaces, and writes into its input."""

    def __init__(self, features, outputs):
        super().__init__()
        self.first, self.second, self.unused = (nn.Linear(features, features, bias=False) for _ in range(3))
        self.second.weight, self.table = self.first.weight, nn.Embedding(2, 1, sparse=True)
        self.register_buffer("seen", torch.tensor(0))

    def forward(self, rows):
        self.seen = self.seen + len(rows)
        return (
            self.second(self.first(rows.relu_())).sum(dim=1, keepdim=True) + self.table((rows[:, 0] > 0).long())
        ).squeeze()


def test_unusual_modules_work(run):
    result = run(*SMALL, "loss.l2=0", "algorithm=local", model=Odd)
    with np.load(result.folder / "initial_values.npz") as saved:
        has_moved = result.models[0] != saved["parameters"]
    assert has_moved.tolist() == [True] * 9 + [False] * 9 + [True] * 2 and result.module(3).seen == 36
    halves = run(*SMALL, model=lambda features, outputs: nn.Linear(features, outputs).bfloat16())
    singles = run(*SMALL, model=lambda features, outputs: nn.Linear(features, outputs))
    np.testing.assert_allclose(halves.models, singles.models, atol=0.01)
    assert halves.module().weight.dtype == torch.bfloat16


class AlwaysDrops(nn.Linear):
    def forward(self, rows):
        return super().forward(nn.functional.dropout(rows))


def test_dropout_that_stays_on_in_evaluation_gets_a_note(run):
    summaries = [run(*SMALL, model=model).summary for model in (AlwaysDrops, regularised)]
    assert ["random numbers in evaluation mode" in str(one["notes"]) for one in summaries] == [True, False]
    assert summaries[0]["provenance"]["versions"]["torch"] == torch.__version__


class Squashes(nn.Linear):
    def forward(self, rows):
        return super().forward(rows).sigmoid().squeeze(1)


def test_a_last_sigmoid_or_softmax_is_refused_only_by_a_loss_of_logits(run, write):
    features, labels = oracle.table()
    words = "nodes=2", f"data.path={write('a.csv', oracle.csv_text(features, labels))}"

    def ending_in(layer):
        return lambda features, outputs: nn.Sequential(nn.Linear(features, outputs), layer)

    for loss, model in ("logistic", Squashes), ("softmax", ending_in(nn.Softmax(1))):
        with pytest.raises(InputError, match=f"ends in a sigmoid or a softmax, but loss.name={loss} takes logits"):
            run(*words, f"loss={loss}", model=model)
    for loss, model in ("squared", Squashes), ("softmax", ending_in(nn.LogSoftmax(1))):
        assert run(*words, f"loss={loss}", model=model).summary["status"] == "done"


class Overflows(nn.Linear):
    """As batch normalisation does when its running statistics have overflowed."""

    def forward(self, rows):
        return super().forward(rows) * (1 if self.training else torch.nan)


def test_scores_that_are_not_numbers_give_no_accuracy_and_no_prediction(run, table):
    path, features, _ = table
    result = run("nodes=2", model=Overflows, data={"path": path, "test": path})
    assert result.summary["test"]["mean_of_nodes"] == {"loss": None, "accuracy": None}
    text = describe_run(result.summary, result.folder)
    assert "a node on average: no finite loss" in text and "the held-out loss of 2 nodes is not finite" in text
    with pytest.raises(dog_mpi.DivergedError, match="score for row 0 is not a number"):
        result.predict(features)


def test_a_learner_reads_tensors_as_their_numbers_even_if_one_is_refilled():
    features, labels = oracle.table()
    refilled = torch.tensor(0)
    with dog_mpi.Learner(world(), 3) as first, dog_mpi.Learner(world(), 3) as second:
        for row, label in zip(features / 100, labels.astype(int).tolist(), strict=True):
            assert first.learn_one(torch.tensor(row), refilled.fill_(label)) == second.learn_one(row, label)
        assert type(first.predict_one(row)) is int
        with pytest.raises(ValueError, match=r"the label tensor\(\[0, 1\]\) is not one of"):
            first.learn_one(row, torch.tensor([0, 1]))


class Pair(nn.Linear):
    def forward(self, rows):
        return super().forward(rows), rows


class Remembers(nn.Linear):
    def forward(self, rows):
        self.register_buffer("last", rows.mean(dim=0))
        return super().forward(rows)


def with_buffer(values):
    module = nn.Linear(3, 1)
    module.register_buffer("kept", values)
    return module


@pytest.mark.parametrize(
    ("words", "model", "message"),
    [
        (
            [],
            nn.Linear(3, 2),
            r"shape \(3, 3\) into scores of the shape \(3, 1\), but gave the shape \(3, 2\).*softmax",
        ),
        ([], Pair, "but gave a tuple"),
        ([], Remembers, "makes its buffer 'last' as it runs"),
        ([], nn.Linear(4, 1), r"given zeros of the shape \(3, 3\), failed.*cannot be multiplied"),
        ([], nn.ReLU(), "needs trainable parameters of one real type on one device, but has none"),
        ([], nn.Sequential(nn.Linear(3, 1), nn.Linear(1, 1).double()), "torch.float32 on cpu and torch.float64"),
        (["data.batch=1"], regularised, "cannot learn from one sample at a time.*raise data.batch"),
        (["privacy.epsilon=1"], regularised, "needs each sample's own gradient.*LayerNorm"),
        ([], with_buffer(torch.eye(2).to_sparse()), "'kept' .* is sparse"),
        ([], with_buffer(torch.tensor(2**53 + 1)), "'kept' .* has whole numbers beyond"),
    ],
    ids=range(10),
)
def test_a_module_that_cannot_work_is_refused_with_its_reason(run, words, model, message):
    with pytest.raises(InputError, match=message):
        run(*SMALL, *words, model=model)


@pytest.mark.launcher
@pytest.mark.slow
def test_a_builder_that_fails_on_all_ranks_gets_one_message(write):
    write("net.py", "def build(features, outputs):\n    from torch import nn\n    return nn.Linear(features, -1)")
    assert "net.py, line 3: RuntimeError" in only_message(cli(3, "model.name=net.py:build", status=2))


LATE_IMPORT = """
import sys, dog_mpi
def build(features, outputs):
    import torch
    module = torch.nn.Linear(features, outputs)
    module.register_forward_hook(lambda *_: threads.append(torch.get_num_threads()))
    return module
for model in ("linear", "fourier", "mlp"):
    dog_mpi.run(model=model, rounds=2, progress=False).predict([[0] * 10])
assert "torch" not in sys.modules
threads = []
first = dog_mpi.run(model=build, rounds=2, progress=False).models
assert threads[-1] == 1 and (first == dog_mpi.run(model=build, rounds=2, progress=False).models).all()
"""


@pytest.mark.slow
def test_only_a_module_imports_pytorch_and_it_is_then_seeded_and_has_one_thread():
    environment = {name: value for name, value in ENVIRONMENT.items() if name not in THREAD_VARIABLES}
    subprocess.run([sys.executable, "-c", LATE_IMPORT], env=environment, check=True, timeout=120)
