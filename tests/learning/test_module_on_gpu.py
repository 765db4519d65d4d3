"""Modules on a GPU, against plain PyTorch on that GPU. tests/ranks/test_module_gpu.py has several ranks."""

import copy

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.comm.startup import world

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("needs a CUDA device", allow_module_level=True)
from test_module_idioms import FEATURES, LABELS, PLAIN, assert_holds, in_plain_pytorch, made  # noqa: E402
from test_modules import SMALL, STOP_SOON, KeepsMasks, dog_atc_in_plain_pytorch  # noqa: E402
from torch import nn  # noqa: E402

from module_idioms import IDIOMS, REFUSED  # noqa: E402
from modules_for_tests import Masked, regularised_in_float64, smooth  # noqa: E402
from modules_on_gpu import BODIES, DEVICE, Last, build, regularised  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:RNN module weights", "ignore:Attempting to run cuBLAS")
RING = oracle.metropolis(nx.cycle_graph(4))
CALLING_NUMPY = {"TorchNoise", "NumpyNoise", "RareNoise", "OwnGenerators", "UnseededNoise", "Observed", "Summing"}


@pytest.fixture(autouse=True)
def table(write):
    write("a.csv", oracle.csv_text(FEATURES, LABELS))


@pytest.mark.parametrize("body", BODIES)
def test_layers_learn_as_in_plain_pytorch(run, body):
    given = build(3, 1, body)
    result = run(*PLAIN, "nodes=4", "model.mix_statistics=false", model=given)
    with torch.device(DEVICE):
        assert_holds(result, in_plain_pytorch([copy.deepcopy(given) for _ in range(4)], RING))


@pytest.mark.parametrize(("dtype", "within"), [("float32", 0.01), ("float16", 0.02), ("bfloat16", 0.2)])
@pytest.mark.parametrize("body", BODIES)
def test_short_types_learn_as_float64_does(run, body, dtype, within):
    """`within` is a share of the way that the models have come."""
    torch.manual_seed(0)
    given = build(3, 1, body, dtype=dtype)
    short, long = (run(*SMALL, "step.size=0.02", model=one).models for one in (given, copy.deepcopy(given).double()))
    start = nn.utils.parameters_to_vector(given.parameters()).double().numpy(force=True)
    assert np.linalg.norm(short - long) < within * np.linalg.norm(long - start)


@pytest.mark.parametrize("name", [name for name in IDIOMS if name not in CALLING_NUMPY])
@pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
def test_an_idiom_trains_as_in_plain_pytorch_or_is_refused(run, name):
    with torch.device(DEVICE):
        if name in REFUSED:
            with pytest.raises(InputError, match=REFUSED[name][1]):
                run(*PLAIN, "nodes=1", model=made(name))
        else:
            assert_holds(run(*PLAIN, "nodes=1", model=made(name)), in_plain_pytorch([made(name)]))


def test_running_statistics_are_mixed_and_frozen_layers_stay(run, write):
    features, labels = oracle.table(rows=68)
    given, path = regularised_in_float64(3, 1).to(DEVICE), write("b.csv", oracle.csv_text(features, labels))
    result = run(*PLAIN, f"data.path={path}", "nodes=4", "step.size=0.1", "algorithm=dog-atc", model=given)
    with torch.device(DEVICE):
        modules, total = dog_atc_in_plain_pytorch(given, oracle.dealt(features, labels, 4, intercept=False))
    assert result.summary["total_loss"] == pytest.approx(total, rel=1e-11)
    for node, own in enumerate(modules):
        torch.testing.assert_close(result.module(node).state_dict(), own.state_dict(), rtol=1e-9, atol=1e-12)


def test_a_recurrent_layer_learns_from_a_last_batch_of_one_row(run, write):
    """Batch normalisation then needs evaluation mode, in which cuDNN's recurrent layers have no backward pass."""
    recurrent = nn.Unflatten(1, (3, 1)), nn.GRU(1, 4, batch_first=True), Last()
    given = nn.Sequential(*recurrent, nn.BatchNorm1d(4), nn.Linear(4, 1)).double()
    words = *PLAIN, "nodes=4", f"data.path={write('b.csv', oracle.csv_text(*oracle.table(rows=68)))}"
    expected = run(*words, model=given).models
    np.testing.assert_allclose(run(*words, model=given.to(DEVICE)).models, expected, rtol=0, atol=1e-10)


def test_each_samples_gradient_is_clipped_as_on_the_cpu(run):
    given, words = smooth(3, 1), (*SMALL, "privacy={epsilon: 1e12, clip: 0.05}")
    expected = run(*words, model=given).models
    np.testing.assert_allclose(run(*words, model=given.to(DEVICE)).models, expected, rtol=0, atol=2e-6)


def test_dropout_is_fresh_for_each_seed_node_and_round_and_leaves_the_programs_numbers_alone(run):
    KeepsMasks.masks, state = [], torch.cuda.get_rng_state()
    for seed in (0, 1, 0):
        run("nodes=4", "rounds=9", f"seed={seed}", model=Masked(1, 1).to(DEVICE), algorithm=KeepsMasks)
    assert len(set(KeepsMasks.masks)) == 72 and KeepsMasks.masks[:36] == KeepsMasks.masks[72:]
    assert torch.equal(torch.cuda.get_rng_state(), state)


def test_what_a_builder_draws_on_the_gpu_follows_from_the_seed(run):
    model, state = lambda features, outputs: nn.Linear(features, outputs, device=DEVICE), torch.cuda.get_rng_state()
    folders = [run("rounds=1", f"seed={seed}", model=model).folder for seed in (0, 1, 0)]
    first, other, again = (np.load(folder / "initial_values.npz")["parameters"] for folder in folders)
    assert np.array_equal(first, again) and not np.allclose(first, other)
    assert torch.equal(torch.cuda.get_rng_state(), state)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("body", BODIES)
def test_a_resume_with_dropout_gives_the_same_bits(run, body, dtype):
    model = {"name": "modules_on_gpu:build", "options": {"body": body, "dtype": dtype, "dropout": 0.3}}
    whole, stopped = (run(*SMALL, "data.batch=64", *words, model=model) for words in ((), STOP_SOON))
    assert stopped.summary["status"] == "stopped"
    resumed = dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null", progress=False)
    assert np.array_equal(resumed.models, whole.models) and np.array_equal(resumed.buffers, whole.buffers)


@pytest.mark.parametrize(("dtype", "within"), [("float32", 0.01), ("float16", 0.02), ("bfloat16", 0.1)])
@pytest.mark.parametrize("body", BODIES)
def test_what_a_gpu_has_learnt_predicts_on_the_cpu(run, body, dtype, within):
    result = run(*PLAIN, "nodes=2", "step.size=0.02", model=build(3, 1, body, dtype=dtype))
    on_cpu = dog_mpi.load(result.folder, model=build(3, 1, body, dtype=dtype, device="cpu"))
    np.testing.assert_allclose(on_cpu.scores(FEATURES), result.scores(FEATURES), rtol=0, atol=within)


def test_an_edit_is_still_refused_and_the_programs_settings_of_cudnn_stay(run):
    result, other = (
        run(*SMALL, model=build(3, 1, "convolutions", dtype="float32")),
        build(3, 1, "convolutions", dtype="float32"),
    )
    other[-1].register_forward_hook(lambda _, rows, scores: 1.02 * scores)
    with pytest.raises(InputError, match="gives other scores"):
        dog_mpi.load(result.folder, model=other).scores(FEATURES)
    assert torch.backends.cudnn.enabled and not torch.backends.cudnn.deterministic


@pytest.mark.slow
def test_a_compiled_module_is_compiled_and_may_draw_its_dropout_in_another_way(run):
    graphs = []

    def backend(graph, examples):
        graphs.append(graph)
        return torch._inductor.compile(graph, examples)

    def compiled(features, outputs):
        return torch.compile(
            nn.Sequential(smooth(features, 9), nn.Dropout(), nn.Linear(9, outputs)).to(DEVICE), backend=backend
        )

    assert np.array_equal(run(*SMALL, model=compiled).models, run(*SMALL, model=compiled).models) and graphs


class Tokens(nn.Embedding):
    def __init__(self, look_up):
        super().__init__(2, 1)
        self.look_up = look_up

    def forward(self, rows):
        return self.look_up(self.weight, rows[:, 0].long())


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    "look_up",
    [
        lambda table, ids: nn.functional.embedding(ids, table),
        lambda table, ids: nn.functional.embedding_bag(ids[:, None], table),
        lambda table, ids: nn.functional.one_hot(ids, 2).to(table) @ table,
        lambda table, ids: table[ids],
        lambda table, ids: table.gather(0, ids[:, None]),
    ],
    ids=["embedding", "embedding_bag", "one_hot", "index", "gather"],
)
def test_made_up_rows_that_lie_outside_a_table_do_not_break_the_device(run, write, look_up, first):
    ids = np.random.default_rng(0).integers(0, 2, (200, 1))
    path = write("ids.csv", oracle.csv_text(ids + first, ids[:, 0]))
    model = Tokens(lambda table, ids: look_up(table, ids - first)).to(DEVICE)
    result = run(f"data.path={path}", "nodes=2", "step.size=3", "data.standardize=false", model=model)
    assert np.array_equal(result.predict(ids + first), ids[:, 0])


def test_a_module_on_two_devices_is_refused(run):
    with pytest.raises(InputError, match=r"float32 on cpu and torch\.float32 on cuda"):
        run(*SMALL, model=nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 1).to(DEVICE)))


def test_a_learner_goes_on_from_its_file_and_gives_its_module_back():
    def learner():
        return dog_mpi.Learner(world(), 3, model=build(3, 1, "attention", dropout=0.3, dtype="float32"))

    with learner() as first:
        list(map(first.learn_one, FEATURES[:9] / 100, LABELS))
        first.save("a.npz")
        with learner().load("a.npz") as second:
            for sample in zip(FEATURES[9:18] / 100, LABELS[9:18], strict=True):
                assert first.learn_one(*sample) == second.learn_one(*sample)
        share = first.module()(torch.ones(1, 3, device=DEVICE)).sigmoid().item()
        assert first.predict_proba_one(np.ones(3))[1] == pytest.approx(share, rel=1e-4)


def test_the_next_day_goes_on_with_the_buffers_and_the_frozen_layers(run):
    whole, first = run(*SMALL, model=regularised), run(*SMALL, "rounds=4", model=regularised)
    second = run(*SMALL, "rounds=5", f"start_from={first.folder}", model=regularised(3, 1))
    torch.testing.assert_close(second.module(2).state_dict(), whole.module(2).state_dict(), rtol=0, atol=0)
