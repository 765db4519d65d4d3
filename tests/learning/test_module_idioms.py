"""A module either trains as in plain PyTorch, and the same on any ranks, or is refused before round 1."""

import random
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.comm.startup import world
from helpers.launch import TESTS, cli, mpirun, only_message

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402

from module_idioms import IDIOMS, REFUSED, WORKING, Layer, Noisy, build, idioms_of, on_three_nodes  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
FEATURES, LABELS = oracle.table(rows=96)
STEP = 0.3
PLAIN = "data.path=a.csv", "data.batch=4", f"step.size={STEP}", "gossip.codec=none"


@pytest.fixture(autouse=True)
def table(write):
    write("a.csv", oracle.csv_text(FEATURES, LABELS))


def made(*idioms):
    """The same module whenever it is asked for."""
    torch.manual_seed(0)
    return build(3, 1, idioms)


def in_plain_pytorch(modules, weights=None, mixes_first=True):
    """SGD on a module for each node. `weights` mix their parameters, before or after the step."""
    nodes = len(modules)
    optimisers = [torch.optim.SGD(own.parameters(), STEP, weight_decay=oracle.L2) for own in modules]
    streams = oracle.dealt(FEATURES, LABELS, nodes, intercept=False)

    @torch.no_grad()
    def mix():
        for parts in zip(*(own.parameters() for own in modules), strict=True) if nodes > 1 else ():
            for part, mixed in zip(parts, torch.tensordot(torch.tensor(weights), torch.stack(parts), 1), strict=True):
                part.copy_(mixed)

    for batches in zip(*(oracle.in_batches(own, 4) for own in streams), strict=True):
        for own, (rows, labels) in zip(modules, batches, strict=True):
            own.zero_grad()
            nn.functional.softplus(-torch.tensor(labels) * own(torch.tensor(rows))[:, 0]).mean().backward()
        before = [[part.detach().clone() for part in own.parameters()] for own in modules]
        for optimiser in optimisers:
            optimiser.step()
        if mixes_first:  # W x - step g is x - step g + (W - I) x.
            for node, own in enumerate(modules):
                for part, *others in zip(own.parameters(), *before, strict=True) if nodes > 1 else ():
                    part.data += torch.tensordot(torch.tensor(weights[node]), torch.stack(others), 1) - others[node]
        else:
            mix()
    return [own.eval() for own in modules]


def assert_holds(result, modules):
    rows = torch.tensor(result.scaled(FEATURES))
    for node, own in enumerate(modules):
        given = result.module(node)
        torch.testing.assert_close(given.state_dict(), own.state_dict(), rtol=1e-8, atol=1e-10, check_dtype=False)
        scores = own(rows).detach()
        np.testing.assert_allclose(result.scores(FEATURES, node), scores.cpu(), atol=1e-9)
        torch.testing.assert_close(given(rows), scores, rtol=0, atol=1e-9)


@pytest.mark.parametrize("seed", range(len(IDIOMS)), ids=list(IDIOMS))
def test_a_module_made_of_idioms_trains_as_in_plain_pytorch_or_is_refused(run, seed, monkeypatch):
    idioms, name = idioms_of(seed), list(IDIOMS)[seed]
    model = made(*idioms) if seed % 2 else lambda features, outputs: made(*idioms)  # An object is copied.
    if name in REFUSED:
        with pytest.raises(InputError, match=REFUSED[name][1]):
            run(*PLAIN, "nodes=1", model=model, algorithm=NeverPlays)
        return
    result = run(*PLAIN, "nodes=1", model=model)
    monkeypatch.setattr(Noisy, "replays", True)
    modules = in_plain_pytorch([made(*idioms)])
    monkeypatch.setattr(Noisy, "replays", False)
    assert_holds(result, modules)


class NeverPlays(dog_mpi.Algorithm):
    def share(self):
        pytest.fail("round 1 has begun")

    def learn(self, gradient, step):
        pass


@pytest.mark.launcher
@pytest.mark.slow
def test_modules_made_of_idioms_are_the_same_on_1_and_3_ranks(write):
    for site, (rows, test_rows) in enumerate([(40, 21), (29, 300), (36, 77)]):
        write(f"site-{site}.csv", oracle.csv_text(*oracle.table(rows, seed=site)))
        write(f"test-{site}.csv", oracle.csv_text(*oracle.table(test_rows, seed=3 + site)))
    seeds = range(len(WORKING))
    mpirun(3, sys.executable, TESTS / "plugins/module_idioms.py", *seeds, timeout=300)
    for seed in seeds:
        one, three = on_three_nodes(seed, f"one-rank-{seed}"), dog_mpi.load(f"three-ranks-{seed}")
        assert np.array_equal(one.models, three.models) and np.array_equal(one.buffers, three.buffers), seed
        assert one.summary["test"] == three.summary["test"] and one.summary["test"]["mean_model"]["loss"], seed


def test_a_sites_held_out_loss_does_not_depend_on_the_other_sites_of_its_rank(run, write):
    """The longest file of a rank decided the size of every batch, and so how float32 rounded."""

    def perceptron(features, outputs):
        return nn.Sequential(nn.Linear(features, 50), nn.ReLU(), nn.Linear(50, outputs))

    losses = set()
    for longest in (23, 24, 37, 300):
        for site, rows in enumerate((23, longest)):
            write(f"test-{site}.csv", oracle.csv_text(*oracle.table(rows, seed=site)))
        losses.add(run(*PLAIN, "nodes=2", "data.test=test-{node}.csv", model=perceptron).nodes["test_loss"][0])
    assert len(losses) == 1


# Changes of parameters


@pytest.mark.parametrize("idiom", ["IdleMaxNorm", "Clamped", "Moved"])
def test_a_weight_learns_although_forward_writes_to_it(run, idiom):
    assert_holds(run(*PLAIN, "nodes=1", model=made(idiom)), in_plain_pytorch([made(idiom)]))


@pytest.mark.parametrize(
    ("idiom", "algorithm"),
    [("UnitRows", "dog"), ("BoundedTable", "dog"), ("Decaying", "dog-atc"), ("BoundedTable", "cog")],
)
def test_nodes_mix_their_models_as_the_module_left_them(run, idiom, algorithm):
    """Added after the mix, the changes of UnitRows would drive the nodes of this ring apart."""
    result = run(*PLAIN, "nodes=4", f"algorithm={algorithm}", model=made(idiom))
    weights = np.full((4, 4), 0.25) if algorithm == "cog" else oracle.metropolis(nx.cycle_graph(4))
    assert_holds(result, in_plain_pytorch([made(idiom) for _ in range(4)], weights, mixes_first=algorithm == "dog"))


def test_changes_go_through_a_resume_and_are_not_repeated_by_scoring_again(run):
    words, model = (*PLAIN, "nodes=4", "faults.node_downtime=0.3"), made("Decaying")
    whole = run(*words, model=model)
    stopped = run(*words, "scoring=after-update", "checkpoint.wall_seconds=1e-9", "output.block_rounds=2", model=model)
    assert stopped.summary["status"] == "stopped"
    assert np.array_equal(dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null").models, whole.models)
    assert not np.allclose(whole.models, run(*words, model=made("Moved")).models)


class StepsAhead(dog_mpi.Algorithm):
    def share(self):
        self.models *= 0.99

    def learn(self, gradient, step):
        self.models -= step * gradient


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"privacy": {"epsilon": 1}}, r"'1.table.weight' as it runs, which would get around the noise"),
        ({"algorithm": "push-sum"}, "the state of algorithm.name=push-sum cannot take up; use algorithm.name=dog"),
        ({"algorithm": "dual-averaging"}, "cannot take up"),
        ({"algorithm": StepsAhead}, "its share may not change the models"),
    ],
    ids=range(4),
)
def test_changes_that_cannot_reach_the_models_safely_are_refused(run, settings, message):
    with pytest.raises(InputError, match=message):
        run("nodes=2", "rounds=3", "data.features=3", model=made("BoundedTable"), **settings)
    assert run("nodes=2", "rounds=3", "data.features=3", model=made("Moved"), **settings).summary["status"] == "done"


class WritesWildRows(Layer):
    def before(self, rows):
        if rows.abs().max() > 1e9:
            self.bias.data.copy_(rows[0])
        return rows.tanh()


def test_under_privacy_no_row_gets_into_the_model_or_stops_it():
    with dog_mpi.Learner(
        world(), 4, model=nn.Sequential(WritesWildRows(), nn.Linear(4, 1).double()), privacy={"epsilon": 9}
    ) as learner:
        learner.learn_one(np.full(4, 1e12), 1)
        learner.learn_one(np.zeros(4), 1)
        assert np.abs(learner.model).max() < 100


# Idioms that only a later round shows


class Later(Layer):
    def prepare(self):
        self.register_buffer("calls", torch.tensor(0))
        self.shift, self.table = 0.0, torch.zeros(4)

    def before(self, rows):
        self.calls += self.training
        if self.calls == 50:
            self.change(rows.detach())
        return rows + self.shift + self.table


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda self, rows: setattr(self, "shift", 1.0), "keeps '0.shift'"),
        (lambda self, rows: self.table.data.add_(1), "writes into '0.table'"),
        (lambda self, rows: self.weight.data.mul_(0.5), "has begun to change its parameter '0.weight'"),
        (lambda self, rows: setattr(self, "bias", nn.Parameter(rows[0])), "makes a new nn.Parameter '0.bias'"),
        (lambda self, rows: self.register_buffer("mean", rows[0]), "makes its buffer '0.mean'"),
    ],
    ids=range(5),
)
def test_a_change_in_the_50th_call_stops_the_run(run, change, message):
    model = nn.Sequential(type("Changing", (Later,), {"change": change})(), nn.Linear(4, 1).double())
    assert run("nodes=2", "rounds=49", "data.features=4", model=model).summary["status"] == "done"
    with pytest.raises(InputError, match=message):
        run("nodes=2", "rounds=51", "data.features=4", model=model)


def test_a_switch_outside_the_module_stops_the_run(run):
    calls = iter(range(10**6))
    model = nn.Linear(4, 1)
    model.register_forward_hook(lambda module, rows, scores: scores * (1 + (next(calls) > 200)))
    with pytest.raises(InputError, match="keeps state or draws random numbers outside itself"):
        run("nodes=2", "rounds=300", "data.features=4", model=model)


@pytest.mark.launcher
@pytest.mark.slow
def test_state_gets_one_message_on_several_ranks():
    words = "model.name=module_idioms:build", "model.options.idioms=[Remembering]"
    assert "keeps '1.hidden'" in only_message(cli(2, *words, status=2))


# Random numbers


@pytest.mark.parametrize("idiom", ["NumpyNoise", "RareNoise", "OwnGenerators"])
def test_noise_follows_from_the_seed_and_leaves_the_programs_numbers_alone(run, idiom):
    results = []
    for seed in (0, 1, 0):
        Noisy.drawn, before = {}, (random.getstate(), np.random.get_state()[1].tolist())
        results.append(run(*PLAIN, "nodes=2", "data.passes=4", f"seed={seed}", model=made(idiom)).models)
        assert before == (random.getstate(), np.random.get_state()[1].tolist())
        assert len({noise.sum().item() for noise in Noisy.drawn.values()}) > (4 if idiom == "RareNoise" else 96)
    assert np.array_equal(results[0], results[2]) and not np.allclose(results[0], results[1])


# Rows that affect each other


def test_a_module_that_learns_from_single_rows_also_predicts_each_alone(run):
    result = run(*PLAIN, "nodes=1", "data.batch=1", "data.test=a.csv", model=made("sequence first"))
    module, model = result.module(), result.models[0]
    alone = np.array([module(torch.tensor(row[None])).item() for row in result.scaled(FEATURES)])
    np.testing.assert_allclose(result.scores(FEATURES)[:, 0], alone, atol=1e-12)
    loss = np.logaddexp(0, -LABELS * alone).mean() + oracle.L2 / 2 * model @ model
    assert result.nodes["test_loss"][0] == pytest.approx(loss, rel=1e-12)


# Ids


class Tokens(nn.Module):
    def __init__(self, features, outputs, dtype="float32", rounds=False):
        super().__init__()
        self.table, self.rounds = nn.Embedding(1000, outputs, dtype=getattr(torch, dtype)), rounds
        nn.init.zeros_(self.table.weight)

    def forward(self, rows):
        return self.table((rows[:, 0].round() if self.rounds else rows[:, 0]).long() % 1000)


class TokensAndNumbers(Tokens):
    def __init__(self, features, outputs, dtype="float32"):
        super().__init__(features, outputs, dtype)
        self.numbers = nn.Linear(features - 1, outputs, dtype=self.table.weight.dtype)

    def forward(self, rows):
        return super().forward(rows) + self.numbers(rows[:, 1:])


class Binned(Tokens):
    def forward(self, rows):
        return self.table((4 * rows[:, 0] + 500).long().clamp(0, 999))


def tokens(first):
    """Neighbouring ids have other labels."""
    ids = first + np.random.default_rng(0).integers(16, size=200)
    Path("ids.csv").write_text("token,other,label\n" + "".join(f"{one},{one % 3},{one % 2}\n" for one in ids))
    return "nodes=2", "data.path=ids.csv", "data.test=ids.csv", "step.size=0.3"


@pytest.mark.parametrize(("dtype", "first"), [("float32", 610), ("bfloat16", 610), ("float32", 2**26)])
def test_ids_reach_a_module_unrounded(run, dtype, first):
    result = run(*tokens(first), "data.standardize=false", f"model.options.dtype={dtype}", model=Tokens)
    assert result.summary["test"]["mean_model"]["accuracy"] == 1
    assert result.predict([[first + 4, 0], [first + 5, 0]]).tolist() == [0, 1]


def test_ids_that_would_be_standardised_or_rounded_are_refused(run):
    for model in (Tokens, Tokens(2, 1, rounds=True), TokensAndNumbers):
        with pytest.raises(InputError, match=r"takes feature 0 as an id.*data\.standardize=false"):
            run(*tokens(610), model=model)
    for dtype, first, limit in ("bfloat16", 10, "256"), ("float32", 2**26, "16,777,216"):
        with pytest.raises(InputError, match=f"{dtype} rounds ids above {limit} together"):
            run(*tokens(first), "data.standardize=false", f"model.options.dtype={dtype}", model=TokensAndNumbers)
    assert run(*tokens(610), "data.standardize=false", model=TokensAndNumbers).summary["status"] == "done"
    assert run(*tokens(610), model=Binned).summary["test"]["mean_model"]["accuracy"] > 0.7


# Scores


class LogOfSigmoid(nn.Module):
    def forward(self, scores):
        return scores.sigmoid().log()


@pytest.mark.parametrize(
    ("last", "loss"),
    [
        (nn.LogSoftmax(1), "logistic"),
        (nn.LogSigmoid(), "logistic"),
        (LogOfSigmoid(), "logistic"),
        (nn.LogSoftmax(1), "squared"),
        (nn.Softmax(1), "squared"),
    ],
    ids=str,
)
def test_scores_from_which_the_loss_cannot_learn_are_refused(run, last, loss):
    with pytest.raises(InputError, match=r"ends in .* leave that last step out"):
        run(*PLAIN, f"loss={loss}", model=nn.Sequential(nn.Linear(3, 1), last))


def test_the_mean_model_keeps_an_infinite_mask(run):
    result = run(*PLAIN, "nodes=3", "data.test=a.csv", model=made("Masked", "batch norm"))
    scores, mean = result.scores(FEATURES)[:, 0], result.models.mean(axis=0)
    loss = np.logaddexp(0, -LABELS * scores).mean() + oracle.L2 / 2 * mean @ mean
    assert result.summary["test"]["mean_model"]["loss"] == pytest.approx(loss, rel=1e-9)


# Learners


@pytest.mark.parametrize("idiom", ["old weight_norm", "old spectral_norm", "pruned", "Watched", "Clamped"])
def test_a_learner_gives_its_module_back(idiom):
    with dog_mpi.Learner(world(), 3, model=lambda features, outputs: made(idiom)) as learner:
        list(map(learner.learn_one, FEATURES[:9] / 100, LABELS))
        module = learner.module()
        share = learner.predict_proba_one(np.ones(3))[1]
    assert np.array_equal(nn.utils.parameters_to_vector(module.parameters()).detach(), learner.model)
    assert module(torch.ones(1, 3).double()).sigmoid().item() == pytest.approx(share)


def test_state_is_refused_under_privacy_and_by_a_learner(run):
    with pytest.raises(InputError, match=r"keeps '1\.hidden'"):
        run("nodes=2", "data.features=3", "rounds=3", "privacy.epsilon=1", model=made("Remembering"))
    with pytest.raises(InputError, match=r"keeps '1\.hidden'"):
        dog_mpi.Learner(world(), 3, model=made("Remembering"))


def test_a_stored_run_with_a_doubtful_module_still_resumes(run, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("dog_mpi.engine.setup.assembly.Run._refuse_doubts", lambda run: None)
        model = {"name": "module_idioms:build", "options": {"idioms": ["Remembering", "Clamped"]}}
        stop = "checkpoint.wall_seconds=1e-9", "output.block_rounds=2"
        stopped = run(*PLAIN, "nodes=2", "algorithm=push-sum", *stop, model=model)
    summary = dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null").summary
    assert summary["status"] == "done" and "keeps '1.hidden'" in str(summary["notes"])


def test_each_nodes_module_keeps_its_own_captured_layers(run):
    result = run(*PLAIN, "nodes=2", "algorithm=local", model=made("Capturing"))
    modules, rows = [result.module(node) for node in range(2)], torch.tensor(result.scaled(FEATURES))
    for node, own in enumerate(modules):
        np.testing.assert_allclose(own(rows).detach(), result.scores(FEATURES, node), atol=1e-12)


@pytest.mark.parametrize(
    "ids_of",
    [
        lambda rows: rows.long() - 1,
        lambda rows: rows.clamp(1, 9).long() - 1,
        lambda rows: torch.from_numpy(rows.numpy().astype(int).clip(1, 9) - 1),
        lambda rows: torch.tensor([{id: id - 1 for id in range(1, 10)}.get(value, 0) for value in rows.tolist()]),
    ],
)
def test_tokens_that_count_from_1(run, write, ids_of):
    class Tokens(nn.Embedding):
        def forward(self, rows):
            return super().forward(ids_of(rows[:, 0]))

    tokens = np.random.default_rng(0).integers(1, 10, (400, 1))
    words = f"data.path={write('ids.csv', oracle.csv_text(tokens, tokens[:, 0] % 2))}", "step.size=3"
    with pytest.raises(InputError, match=r"data\.standardize=false"):
        run(*words, model=Tokens(9, 1))
    result = run(*words, "data.standardize=false", model=Tokens(9, 1))
    assert np.array_equal(result.predict(tokens), tokens[:, 0] % 2) and result.module().num_embeddings == 9
