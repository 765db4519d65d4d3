"""The number of ranks must not matter."""

from collections import namedtuple

import networkx as nx
import numpy as np
import pytest
from comparing import SHORT, N, assert_same
from mpi4py import MPI

import dog_mpi
import oracle
from dog_mpi.comm.sums.reducer import Decision, Reducer
from dog_mpi.comm.team import Team
from dog_mpi.config.resolve import resolve
from dog_mpi.experiments.projection.plan import forecast
from dog_mpi.experiments.projection.usage import model_of
from dog_mpi.learning.models.mlp import Mlp
from helpers.cases import GRAPHS, named

pytestmark = pytest.mark.mpi(min_size=6)


@pytest.mark.parametrize("graph", GRAPHS)
def test_every_graph(run_on, graph):
    sparse = ["topology.probability=0.15"] * (graph == "erdos-renyi")  # Leaves nodes isolated.
    words = f"topology={graph}", f"regret.static={graph == 'random-regular'}"  # The comparator knows no graph.
    assert_same([run_on(ranks, *SHORT, *words, *sparse) for ranks in (1, 2, 3, N)])


@pytest.mark.parametrize("optimizer", ["momentum", "adam"])
def test_optimizers(run_on, optimizer):
    words = *SHORT, f"step={{optimizer: {optimizer}, clip: 1, schedule: cosine, warmup: 5}}", "regret.static=false"
    assert_same([run_on(ranks, *words) for ranks in (1, 3, N)])


@pytest.mark.parametrize("features", [10, 9000])
def test_an_exact_mean_and_its_forecast(run_on, features):
    words = "nodes=7", "rounds=8", f"data.features={features}", "regret.static=false", *named("diloco")
    first, *others = results = [run_on(ranks, *words) for ranks in (1, 3, N)]
    assert all(np.array_equal(other.models, first.models) for other in others)
    plan = forecast(resolve(results[1].config), 3, 3, model_of(results[1]))
    assert plan.mpi_bytes(8) == results[1].summary["communication"]["mpi_model_bytes"]


def test_a_schedule_that_differs_between_ranks_is_refused():
    with pytest.raises(dog_mpi.InputError, match="must give the same on every rank"):
        dog_mpi.Learner(MPI.COMM_WORLD, 3, step={"schedule": lambda t: 1 / (t + MPI.COMM_WORLD.rank)})


def test_a_function_of_graphs_and_its_forecast(run_on):
    words = "nodes=7", "rounds=12", "regret.static=false", "algorithm=push-sum", "topology=graphs_for_tests:pushes"
    first, *others = results = [run_on(ranks, *words) for ranks in (1, 3, N)]
    assert all(np.array_equal(other.models, first.models) for other in others)
    plan = forecast(resolve(results[1].config), 3, 3, model_of(results[1]))
    assert plan.mpi_bytes(12) == results[1].summary["communication"]["mpi_model_bytes"]


@pytest.mark.parametrize(
    ("first", "other", "message"),
    [(1, nx.path_graph, "round 1, differs between the ranks"), (32, len, "round 32, failed .*TypeError.*on rank 2")],
)
def test_a_function_whose_graphs_differ_between_ranks_is_refused(first, other, message):
    def graph(nodes, round):
        return other(nodes) if round >= first and MPI.COMM_WORLD.rank == 2 else nx.cycle_graph(nodes)

    with pytest.raises(dog_mpi.InputError, match="rank 0 could not go on" if MPI.COMM_WORLD.rank else message):
        dog_mpi.Learner(MPI.COMM_WORLD, 3, topology=graph)


@pytest.mark.parametrize("is_function", [False, True])
def test_a_learner_takes_graphs_as_objects(is_function):
    world, streams = MPI.COMM_WORLD, oracle.synthetic(MPI.COMM_WORLD.size, 40)
    matrices = [oracle.metropolis(nx.star_graph(world.size - 1)), (np.eye(world.size) + np.eye(world.size)[::-1]) / 2]
    topology = (lambda nodes, round: matrices[(round - 1) % 2]) if is_function else matrices
    with dog_mpi.Learner(world, 10, topology=topology, step={"size": 0.3}) as learner:
        for sample in zip(*streams[world.rank], strict=True):
            learner.learn_one(*sample)
        np.testing.assert_allclose(learner.model, oracle.learn(streams, matrices)[1][-1][world.rank], atol=1e-12)


@pytest.mark.parametrize("nodes", [2, 3, 131])
def test_rings_of_few_and_uneven_nodes(run_on, nodes):
    results = [run_on(ranks, f"nodes={nodes}", "rounds=30", "data.features=19") for ranks in (1, min(nodes, 4))]
    assert_same(results)
    expected = oracle.learn(oracle.synthetic(nodes, 30, 19), [oracle.metropolis(nx.cycle_graph(nodes))])[1][-1]
    np.testing.assert_allclose(results[1].models, expected, atol=1e-12)


@pytest.mark.parametrize(
    "words",
    [["nodes=2"], ["nodes=3"], ["nodes=4"], ["nodes=3", "gossip.persistent=false"], ["nodes=2", "gossip.every=2"]],
)
def test_a_channel_that_has_adopted_an_array_may_send_others(run_on, words):
    results = [
        run_on(ranks, *words, "rounds=30", "algorithm=plugins_for_tests:AdoptsAndSendsOthers") for ranks in (1, 2)
    ]
    assert_same([run_on(1, *words, "rounds=30"), *results])


@pytest.mark.parametrize("words", [["topology=one-peer-exponential"], ["gossip.delay=1"], ["algorithm=cog"]], ids=str)
def test_float32_rows(run_on, monkeypatch, words):
    """A mean of 13,201 columns is split between three ranks, so of six some have no share."""
    monkeypatch.setattr(Mlp, "row_type", np.dtype(np.float32))
    words = "nodes=7", "rounds=6", "step.size=0.01", "model={name: mlp, hidden: [1100]}", *words
    first, *others = (run_on(ranks, *words) for ranks in (1, 2, N))
    assert all(np.array_equal(other.models, first.models) for other in others)
    if "algorithm=cog" in words:  # Of 7 rows, one rank sends 4 halves and the other 3, and each sends one back.
        sent = others[0].summary["communication"]
        assert sent["mpi_model_bytes"] == sent["mpi"]["models"]["bytes"] == 6 * 4 * (4 * 6601 + 3 * 6600 + 13201)


def test_wide_models_are_summed_in_few_rounds_in_pieces_and_through_a_resume(run_on):
    words = "nodes=5", "rounds=73", "data.features=70000", "step.size=1e-5", "regret.static=false"
    stopped = run_on(2, *words, "output={models_every: 9, block_rounds: 34}", "checkpoint.wall_seconds=1e-9")
    assert stopped.summary["rounds"] == 68  # One rank has as many nodes as a sum has digits, and then one has more.
    result = run_on(1, "checkpoint.wall_seconds=null", resume=stopped.folder)
    found = result.rounds["disagreement"]
    assert (np.flatnonzero(np.isfinite(found)) + 1).tolist() == [64, 73]
    for done in (63, 72):
        assert found[done] == pytest.approx(np.sqrt(result.history[done].var(axis=0).sum()), rel=1e-9)
    assert result.summary["regret"]["bound"]["sigma"] > 0


def test_without_probes_the_same_is_learnt_and_nothing_is_evaluated(run_on):
    words = *SHORT, "regret.static=false"
    probed, stopped = run_on(3, *words), run_on(3, *words, "output.probes=false", "checkpoint.wall_seconds=1e-9")
    result = run_on(2, "checkpoint.wall_seconds=null", resume=stopped.folder)
    assert np.array_equal(result.models, probed.models) and "disagreement" not in result.rounds
    assert "output.probes=false" in result.summary["regret"]["bound"]["why_none"]
    evaluated = [one.summary["communication"]["mpi"]["evaluation"]["bytes"] for one in (probed, result)]
    assert evaluated[0] - evaluated[1] > 2 * 6 * 16 * 16  # Two ranks' six probes, of 16 values in two words.


@pytest.mark.parametrize("steady_rounds", [0, 7, 17, 44, 45])
def test_counts_that_begin_to_vary_on_one_rank_are_all_summed(steady_rounds):
    rounds, world = np.arange(45)[:, None], MPI.COMM_WORLD
    counts = [np.array([rank, 5]) + rounds * (rounds >= steady_rounds) * (rank == 2) for rank in range(world.size)]
    with Team(world) as team:
        reducer, totals = Reducer(team), []
        for block in np.split(counts[world.rank].copy(), range(7, 45, 7)):
            reducer.post_counts(block, totals.append)
            reducer.post_wish(Decision(), 0)
            reducer.wait()
            reducer.collect()
    if world.rank == 0:
        assert np.array_equal(np.vstack(totals), sum(counts))
        rows, wishes = team.ledger.bytes_for("reports") / (world.size - 1) / 16, 7 * 6
        assert rows == wishes + {0: 46, 7: 40, 17: 34, 44: 10, 45: 7}[steady_rounds]


def test_a_standardised_file_and_its_dynamic_regret(run_on, write):
    words = f"data.path={write('a.csv', oracle.csv_text(*oracle.table(rows=101)))}", "nodes=7", "regret.path_budget=2"
    results = [run_on(ranks, *words) for ranks in (1, 3, N)]
    assert_same(results)
    assert len({result.summary["regret"]["dynamic_comparator_loss"] for result in results}) == 1


def test_trust_among_liars_in_files(run_on, write):
    path = write("a.csv", oracle.csv_text(*oracle.table(rows=101)))
    words = f"data={{path: {path}, test: {path}}}", "nodes=7", "topology=star", "gossip.rule=trust", "liars.nodes=[1,2]"
    first, *others = results = [run_on(ranks, *words) for ranks in (1, 3, N)]
    assert_same(results)
    for other in others:
        assert other.summary["test"] == first.summary["test"]
        assert (other.folder / "trust.csv").read_text() == (first.folder / "trust.csv").read_text()


def test_thousands_of_rounds_of_a_changing_graph(run_on):
    assert_same([run_on(ranks, "nodes=6", "rounds=5000", "topology=one-peer-exponential") for ranks in (1, N)])


def test_the_ledger_counts_each_boundary_model_once_for_each_rank(run_on):
    result = run_on(3, "nodes=7", "rounds=10", "topology=complete")
    traffic, totals = result.traffic, result.summary["communication"]
    models = traffic["purpose"] == "models"
    pairs = dict(
        zip(
            zip(traffic["sender"][models], traffic["receiver"][models], strict=True),
            traffic["bytes"][models],
            strict=True,
        )
    )
    assert pairs == {(a, b): 10 * 80 * (3, 2, 2)[a] for a in range(3) for b in range(3) if a != b}
    assert (totals["model_bytes"], totals["model_messages"], totals["mpi_model_bytes"]) == (33_600, 420, 11_200)
    without_regret = run_on(3, "nodes=7", "rounds=10", "topology=complete", "regret.static=false").summary[
        "communication"
    ]
    assert without_regret["mpi"]["models"] == totals["mpi"]["models"]
    assert without_regret["mpi"]["evaluation"]["bytes"] < totals["mpi"]["evaluation"]["bytes"]


def test_a_learner_is_the_engines_node(run_on):
    comm = MPI.COMM_WORLD
    result = run_on(comm.size, "rounds=30", "topology=star", "algorithm=dog-atc")
    with dog_mpi.Learner(comm, 10, topology="star", algorithm="dog-atc", step={"size": 0.3}) as learner:
        for features, label in zip(*oracle.synthetic(comm.size, 30)[comm.rank], strict=True):
            learner.learn_one(features, label)
        assert np.array_equal(learner.model, result.models[comm.rank])
        assert learner.average_loss == pytest.approx(result.nodes["average_loss"][comm.rank])
        assert learner.predict_one(features) == result.predict(features, node=comm.rank)[0]
        learner.skip()
        np.testing.assert_allclose(
            learner.model, oracle.metropolis(nx.star_graph(comm.size - 1))[comm.rank] @ result.models
        )


@pytest.mark.parametrize(
    "words", [["algorithm=auto"], ["gossip.delay=3", *named("event")], ["step.schedule=inverse-sqrt", "gossip.every=4"]]
)
def test_a_run_starts_from_another_on_any_ranks(run_on, words):
    words = *words, "regret.static=false"
    first = run_on(4, *SHORT, *words, "rounds=19")
    second = run_on(3, *SHORT[1:], *words, "rounds=26", f"start_from={first.folder}")
    assert np.array_equal(second.models, run_on(1, *SHORT, *words).models) and second.summary["earlier_rounds"] == 19


def test_failed_links_carry_nothing(run_on):
    failed, alone = run_on(3, *SHORT, "faults.link_failure=1"), run_on(1, *SHORT, "algorithm=local")
    traffic = failed.summary["communication"]
    assert np.array_equal(failed.models, alone.models) and traffic["model_bytes"] == traffic["mpi_model_bytes"] == 0


def test_buffers_too_large_for_a_c_int_go_by_rows_and_in_pieces(run_on, monkeypatch):
    words = "nodes=40", "rounds=9", "topology=complete"
    usual = run_on(3, *words)
    monkeypatch.setattr(dog_mpi.comm.team, "LARGEST_COUNT", 300)
    assert_same([usual, run_on(3, *words)])


def test_learners_must_agree_and_a_refused_one_frees_its_communicator():
    comm = MPI.COMM_WORLD
    for features, size, name in ((3 + (comm.rank == 2), 0.1, "features"), (3, 0.1 + (comm.rank == 2), "step.size")):
        with pytest.raises(dog_mpi.InputError, match=f"same (data.)?{name}" if comm.rank == 2 else "rank 2"):
            dog_mpi.Learner(comm, features, step={"size": size})


@pytest.mark.parametrize(
    ("row", "names"), [(dict, "a B c"), (dict, "a b d"), (lambda **cells: namedtuple("Row", cells)(**cells), "a c b")]
)
def test_learners_whose_rows_spell_or_order_the_features_differently_are_refused(row, names):
    comm = MPI.COMM_WORLD
    sample = row(**dict.fromkeys(names.split() if comm.rank == 2 else "abc", 1.0))
    with dog_mpi.Learner(comm, 3) as learner, pytest.raises(dog_mpi.InputError, match=r"same features.*rank 2 has"):
        learner.learn_one(sample, 1)


@pytest.mark.parametrize(
    "keys",
    [
        {"algorithm": "auto", "gossip": {"delay": 2, "rule": "trust"}},
        {"gossip": {"rule": "stateful_plugins:Undeclared"}, "step": {"size": 0.1}},
        {"algorithm": "relay-sum", "topology": "binary-tree", "step": {"size": 0.1}},
        {"algorithm": "power-gossip", "topology": "base", "step": {"size": 0.1}},
    ],
)
def test_a_learner_is_saved_and_loaded_with_what_is_in_flight_whom_it_trusts_and_its_edges(run_on, keys):
    comm = MPI.COMM_WORLD
    samples = list(zip(*oracle.synthetic(comm.size, 20)[comm.rank], strict=True))
    with dog_mpi.Learner(comm, 10, **keys) as first:
        for number, sample in enumerate(samples):
            if number == 9:
                first.save("node-{node}.npz")
            first.learn_one(*sample)
    with dog_mpi.Learner(comm, 10, **keys).load("node-{node}.npz") as second:
        for sample in samples[9:]:
            second.learn_one(*sample)
    assert np.array_equal(second.model, first.model) and (second.rounds, second.total_loss) == (20, first.total_loss)
    assert np.array_equal(
        first.model, run_on(1, f"nodes={comm.size}", "rounds=20", "regret.static=false", **keys).models[comm.rank]
    )


@pytest.mark.parametrize(
    "words",
    [
        ["gossip={every: 7, rule: trust}", "liars={nodes: 1, attack: labels}"],
        ["gossip.every=7"],
        ["algorithm=local", "loss=softmax", "data.batch=2"],
        ["algorithm=event", "gossip.every=4", "loss=squared"],
    ],
)
def test_sparse_rows_give_the_dense_models_on_any_ranks_and_through_a_resume(run_on, write, words):
    random = np.random.default_rng(0)
    values, labels = random.normal(size=(200, 150)) * (random.random((200, 150)) < 0.05), random.integers(2, size=200)
    lines = [
        f"{label} " + " ".join(f"{at + 1}:{row[at]}" for at in np.flatnonzero(row))
        for label, row in zip(labels, values, strict=True)
    ]
    words = (
        *words,
        "nodes=6",
        "step.size=0.1",
        "data.standardize=false",
        "loss.l2=0.1",
        "output.block_rounds=5",
        "regret.static=false",
    )
    thin = *words, f"data.path={write('a.svm', chr(10).join(lines))}", "data.features=150"
    whole, stopped = run_on(1, *thin), run_on(3, *thin, "checkpoint.wall_seconds=1e-9")
    assert np.array_equal(run_on(N, "checkpoint.wall_seconds=null", resume=stopped.folder).models, whole.models)
    full = run_on(1, *words, f"data.path={write('a.csv', oracle.csv_text(values, labels))}")
    np.testing.assert_allclose(whole.models, full.models, atol=1e-13)
    np.testing.assert_allclose(whole.rounds["average_loss"], full.rounds["average_loss"], rtol=1e-12)
    assert np.isfinite(whole.rounds["disagreement"]).sum() == 1 < np.isfinite(full.rounds["disagreement"]).sum()
