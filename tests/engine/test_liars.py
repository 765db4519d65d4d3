"""What liars do, and that the results cover only the other nodes."""

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle
from dog_mpi import DivergedError, InputError
from dog_mpi.cli.printout import describe_run
from helpers.cases import named
from oracle.rules import RobustWire

RING, LIARS, HONEST = [oracle.metropolis(nx.cycle_graph(5))], [0, 3], [1, 2, 4]
SMALL = "nodes=5", f"liars.nodes={LIARS}"
STEP = "step.size=0.3"  # The oracle's.


@pytest.mark.parametrize("algorithm", ["choco", "event", "push-sum", "tracking", "admm", "exact-diffusion"])
def test_liars_go_with_algorithms_that_take_no_rule(run, algorithm):
    result, wire = (
        run(*SMALL, "rounds=12", *named(algorithm), "liars.scale=0.2"),
        RobustWire(RING, liars=LIARS, scale=0.2),
    )
    played = oracle.learn(oracle.synthetic(5, 12), RING, algorithm, wire=wire)[1]
    np.testing.assert_allclose(result.models, played[-1], rtol=1e-9, atol=1e-11)


def test_a_liar_under_cog_sends_a_false_gradient(run):
    x, streams = np.zeros(10), oracle.synthetic(5, 9)
    for round in range(9):
        gradients = np.array([oracle.logistic(x, a[round], y[round])[1] + oracle.L2 * x for a, y in streams])
        x = x - 0.3 * (gradients[HONEST].sum(axis=0) - gradients[LIARS].sum(axis=0)) / 5
    np.testing.assert_allclose(run(*SMALL, "rounds=9", "algorithm=cog").models[1], x, rtol=1e-10)


@pytest.mark.parametrize(
    ("name", "loss", "classes", "wrong"),
    [("softmax", oracle.cross_entropy, 3, lambda y: (y + 1) % 3), ("squared", oracle.squared, 1, np.negative)],
)
def test_wrong_labels_are_the_next_class_or_the_negated_number(run, write, name, loss, classes, wrong):
    features, labels = oracle.table()[0], np.arange(60) // 2 % 3
    result = run(
        *SMALL,
        STEP,
        "liars.attack=labels",
        f"loss={name}",
        data={"path": write("a.csv", oracle.csv_text(features, labels))},
    )
    streams = [(a, wrong(y) if node in LIARS else y) for node, (a, y) in enumerate(oracle.dealt(features, labels, 5))]
    np.testing.assert_allclose(
        result.models, oracle.learn(streams, RING, loss=loss, outputs=classes)[1][-1], atol=1e-11
    )


def test_on_a_clock_where_nodes_have_unequal_numbers_of_rows(run, write):
    (features, labels), times = oracle.table(), np.sort(np.random.default_rng(0).integers(9, size=60))
    path = write("a.csv", oracle.csv_text(np.column_stack([times, features]), labels))
    result = run(
        *SMALL, STEP, "liars.attack=labels", "gossip.rule=trust", data={"path": path, "time": "x0", "tick": "1s"}
    )
    dealt = oracle.dealt(features, labels, 5)
    streams = [
        [(a[times[node::5] == t], (-y if node in LIARS else y)[times[node::5] == t]) for t in range(9)]
        for node, (a, y) in enumerate(dealt)
    ]
    losses, played = oracle.learn(streams, RING, wire=RobustWire(RING, "trust"))
    np.testing.assert_allclose(result.models, played[-1], atol=1e-11)
    best = oracle.static_comparator([dealt[node] for node in HONEST])[0]
    assert result.summary["regret"]["static"] == pytest.approx(losses[:, HONEST].sum() - best, rel=1e-6)


def test_every_measure_covers_only_the_honest_nodes(run, write):
    features, labels = oracle.table(rows=63)
    path, streams = write("a.csv", oracle.csv_text(features, labels)), oracle.dealt(features, labels, 5)
    words = "regret={global_loss: true, path_budget: 0}", "output.test_every=4"
    result = run(*SMALL, STEP, *words, data={"path": path, "test": path})
    losses, played = oracle.learn(streams, RING, wire=RobustWire(RING, liars=LIARS))
    summary, nodes, own = result.summary, result.nodes, [streams[node] for node in HONEST]
    assert nodes["liar"].tolist() == [1, 0, 0, 1, 0] and nodes["samples"].tolist() == [0, 13, 13, 0, 12]
    for name in nodes.keys() - {"node", "rank", "liar", "samples"}:
        assert np.isfinite(nodes[name]).tolist() == [False, True, True, False, True], name
    assert summary["samples"] == 38 and summary["average_loss"] == pytest.approx(losses[:, HONEST].sum() / 38)
    np.testing.assert_allclose(result.rounds["loss"][:12], losses[:12, HONEST].mean(axis=1))
    assert summary["accuracy"] == pytest.approx(np.nansum(nodes["accuracy"] * nodes["samples"]) / 38)
    assert summary["communication"]["model_messages"] == 13 * 10 and not any(
        "no sample" in one for one in summary["notes"]
    )
    best = oracle.static_comparator(own)[0]
    assert summary["regret"]["static"] == pytest.approx(losses[:, HONEST].sum() - best, rel=1e-6)
    assert "liars" in summary["regret"]["bound"]["why_none"]
    assert result.rounds["disagreement"][-1] == pytest.approx(np.sqrt(played[-2, HONEST].var(axis=0).sum()))

    def loss(x, rows):
        return np.sum([oracle.logistic(x, a, y)[0] + oracle.L2 / 2 * x @ x for a, y in rows])

    by_round = [[(a[t], y[t]) for a, y in own if t < len(y)] for t in range(13)]
    regrets = [sum(map(loss, played[:, node], by_round)) - best for node in HONEST]
    found = summary["regret"]["global_worst"], result.rounds["global_regret_mean"][-1]
    assert found == pytest.approx((max(regrets), np.mean(regrets)), rel=1e-6)
    held_out, mean = list(zip(*oracle.dealt(features, labels, 1)[0], strict=True)), played[-1, HONEST].mean(axis=0)
    assert summary["test"]["rows"] == 63 and summary["test"]["mean_model"]["loss"] == pytest.approx(
        loss(mean, held_out) / 63
    )
    for round in (4, 13):
        scores = [loss(x, held_out) / 63 for x in played[round, HONEST]]
        found = result.rounds["test_loss"][round - 1], result.rounds["test_loss_worst"][round - 1]
        assert found == pytest.approx((np.mean(scores), max(scores)))
    np.testing.assert_allclose(result.scores(features)[:, 0], [a @ mean for a, _ in held_out])
    assert "2 nodes, by flip at scale 1; all scores are of the honest nodes" in describe_run(summary, result.folder)


def test_the_tracking_error_and_moving_comparators_cover_only_the_honest_nodes(run):
    """Alone, the first three nodes learn the same whether or not there are two more."""
    words = "rounds=20", "data.source=drift", "algorithm=local", "regret.path_budget=1"
    with_liars, without = run("nodes=5", "liars.nodes=[3,4]", *words), run("nodes=3", *words)
    for name in ("tracking_error", "true_path", "static", "dynamic"):
        assert with_liars.summary["regret"][name] == pytest.approx(without.summary["regret"][name], rel=1e-4), name


def test_a_liar_that_diverges_does_not_end_the_run_but_an_honest_node_does(run):
    features, labels = oracle.table()
    sites = [(features / 100 * (1e20 if node in LIARS else 1), labels) for node in range(5)]
    keys = {"data": {"path": sites, "test": sites, "standardize": False}, "loss": "squared", "output.test_every": 7}
    keys["regret.allow_disclosure"] = True
    result = run(*SMALL, "gossip.rule=trust", "step.size=0.01", **keys)
    assert np.isfinite(result.models).all(axis=1).tolist() == [False, True, True, False, True]
    assert result.average_loss < 0.6 and np.isfinite(result.rounds["disagreement"][-1])
    assert result.summary["regret"]["static"] > 0 and result.summary["test"]["mean_model"]["loss"] < 0.6
    with pytest.raises(DivergedError, match=r"gossip\.rule=mean did not withstand the liars"):
        run(*SMALL, "step.size=0.01", **keys)
    with pytest.raises(DivergedError, match=r"lower step\.size$"):
        run(*SMALL, "algorithm=local", "loss=squared", "step.size=1000")
    with pytest.raises(InputError, match=r"node 0 lied in .* and its model is not finite"):
        run("nodes=5", "liars.nodes=3", start_from=result.folder, **keys)
    shared = run(*SMALL, "algorithm=cog", "rounds=1", "step.size=1e-300", start_from=result.folder, **keys)
    np.testing.assert_allclose(shared.models[0], result.models[HONEST].mean(axis=0))


class Jitters(dog_mpi.Attack):
    def send(self, row):
        return row + self.scale * self.context.normal(len(row))


def test_a_users_attack_is_shown_one_liar_with_its_own_random_numbers(run):
    own, built_in = (run(*SMALL, "rounds=9", **{"liars.attack": attack}) for attack in (Jitters, "noise"))
    assert np.array_equal(own.models, built_in.models)


class Splits(dog_mpi.Attack):
    def send(self, row):
        return row + 1

    def send_to(self, receiver):
        TOLD.append((self.context.round, *self.context.nodes, receiver.senders.tolist(), receiver.liars.tolist()))
        return receiver.liar_rows + 1 / (3 + receiver.liars[:, None])


class Listens(dog_mpi.Rule):
    def mix(self, own, rows, weights):
        HEARD.append((self.context.round, *self.context.nodes, self.context.senders.tolist(), rows[:, 0].tolist()))
        return own


TOLD, HEARD = [], []


def test_each_liar_may_send_each_receiver_its_own_row_which_passes_the_codec(run):
    run(*SMALL, "rounds=1", "gossip.codec=float16", **{"liars.attack": Splits, "gossip.rule": Listens})
    assert TOLD == [(1, 1, [2], [0]), (1, 2, [1], [3]), (1, 4, [], [0, 3])]
    of_0, of_3 = np.float16([1 + 1 / 3, 1 + 1 / 6]).tolist()
    rows = [([1, 4], [0, 0]), ([0, 2], [of_0, 0]), ([1, 3], [0, of_3]), ([2, 4], [0, 0]), ([0, 3], [of_0, of_3])]
    assert [(1, node, *own) for node, own in enumerate(rows)] == HEARD


class Number(dog_mpi.Attack):
    def send(self, row):
        return row.mean()


class Numbers(dog_mpi.Attack):
    def send_to(self, receiver):
        return receiver.liar_weights


class Echo(dog_mpi.Attack):
    def send(self, rows):
        self.first = rows
        return rows


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"liars.nodes": [5]}, "liars.nodes has 5, which is no node"),
        ({"liars.nodes": [0, 1, 2, 3, 4, 4]}, "lists every node"),
        ({"liars.nodes": [-1]}, "a whole number from 0"),
        ({"liars.attack": "flipp"}, "did you mean 'flip'"),
        ({"liars.attack": dog_mpi.Attack}, "must be a subclass of dog_mpi.Attack that defines send"),
        ({"liars.attack": Number}, r"Number.send must give a row of the shape \(10,\), not \(\)"),
        ({"liars.attack": Numbers}, r"Numbers.send_to must give a row of the shape \(10,\), or one for each"),
        ({"liars.attack": "alie", "algorithm": "cog"}, "takes a mean over all nodes"),
        ({"liars.attack": "ipm", "algorithm": "event"}, "Event has a partial channel"),
        ({"liars.attack": "ipm", "algorithm": "power-gossip"}, "sends each neighbour a row of its own"),
        ({"liars.attack": Echo}, "Echo sets self.first after __init__"),
    ],
)
def test_refusals(run, keys, message):
    with pytest.raises(InputError, match=message):
        run("nodes=5", "rounds=3", **{"liars.nodes": LIARS} | keys)


def test_an_attack_without_liars_gets_a_note(run):
    assert run("nodes=3", "rounds=9", "liars.attack=noise").summary["notes"] == [
        "liars.attack has no effect without liars.nodes"
    ]
    notes = run("nodes=3", "rounds=9", "liars={nodes: 1, attack: labels, scale: 2}").summary["notes"]
    assert notes[0] == "liars.scale has no effect with liars.attack=labels"
