"""The mixing rules, against their dense recomputation and at what they are for."""

import shutil

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.learning.algorithms import ALGORITHMS, algorithm_class
from dog_mpi.learning.attacks import ATTACKS as BUILT_IN
from dog_mpi.learning.rules import RULES
from helpers.cases import VARIANTS, named
from helpers.launch import ROOT, TESTS
from models_for_tests import Tanh, loss_through, tanh_scores
from oracle.rules import AIMED, ATTACKS, RobustWire
from plugins_for_tests import TwoChannels
from stateful_plugins import CenteredClipping

GRAPH = nx.wheel_graph(6)  # Its degrees and weights are unequal.
WHEEL, LIARS, ROUNDS = [oracle.metropolis(GRAPH)], [2, 4], 14
NAMES = {"clipped": f"{ROOT}/examples/rule.py:ClippedGossip", "swing": f"{ROOT}/examples/attack.py:Swing"}
SOUND = [name for name in ALGORITHMS if "mixing rule" in algorithm_class(name).sound_with and name != "local"]
DENSE = "nodes=32", "topology={name: random-regular, degree: 8}", "regret.static=false"


@pytest.fixture
def on_wheel(run, write):
    path = write("wheel.txt", "\n".join(nx.generate_edgelist(GRAPH)))
    words = (
        "nodes=6",
        f"rounds={ROUNDS}",
        "data.features=3",
        "step.size=0.3",
        "regret.static=false",
        f"liars.nodes={LIARS}",
    )
    return lambda *more, **keys: run(f"topology={{name: file, path: {path}}}", *words, *more, **keys)


def assert_matches(result, wire, streams, *arguments, **options):
    losses, played = oracle.learn(streams, WHEEL, *arguments, wire=wire, **options)
    np.testing.assert_allclose(result.models, played[-1], rtol=1e-9, atol=1e-11)
    assert result.summary["total_loss"] == pytest.approx(np.delete(losses, LIARS, axis=1).sum(), rel=1e-10)
    assert result.summary["communication"]["model_messages"] == wire.messages
    if wire.rule == "trust":
        table, pairs = result.table("trust.csv"), np.nonzero(wire.heard)
        np.testing.assert_array_equal([table["node"], table["neighbour"], table["heard"]], [*pairs, wire.heard[pairs]])
        np.testing.assert_allclose(table["trusted_share"], wire.trusted[pairs] / wire.heard[pairs])


@pytest.mark.parametrize("rule", [*RULES, "clipped"])
def test_every_rule_under_every_attack(on_wheel, rule):
    for attack in [*ATTACKS, *AIMED]:
        streams = oracle.synthetic(6, ROUNDS, 3)
        streams = [(a, -y if attack == "labels" and node in LIARS else y) for node, (a, y) in enumerate(streams)]
        words = f"gossip.rule={NAMES.get(rule, rule)}", f"liars.attack={NAMES.get(attack, attack)}", "liars.scale=0.7"
        assert_matches(on_wheel(*words), RobustWire(WHEEL, rule, 1, LIARS, attack, 0.7), streams)


@pytest.mark.parametrize("algorithm", SOUND)
def test_every_algorithm_that_takes_a_rule_with_all_that_it_is_sound_with(on_wheel, algorithm):
    kind = algorithm_class(algorithm)
    variants = [({}, "seed=0"), ({"codec": "float16"}, "gossip.codec=float16")]
    variants += [one for name in VARIANTS if name in kind.sound_with and name != "domain" for one in VARIANTS[name]]
    for place, (options, word) in enumerate(variants):
        for rule in [("nearest", "trimmed-mean")[place % 2], *["trust"] * (kind.sends == "models")]:
            result = on_wheel(*named(algorithm), f"gossip.rule={rule}", word)
            wire = RobustWire(WHEEL, rule, liars=LIARS, **options)
            assert_matches(result, wire, oracle.synthetic(6, ROUNDS, 3), algorithm)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"codec": "float16", "steps": 2}, "gossip={codec: float16, steps: 2}"),
        ({"delay": 2}, "gossip.delay=2"),
        ({"faults": {"loss": 0.5, "link": 0.2}}, "faults={message_loss: 0.5, link_failure: 0.2}"),
    ],
)
def test_aimed_attacks_and_a_rule_with_state_in_imperfect_exchanges(on_wheel, options, word):
    """Node 3 hears two liars and, after losses, often no honest node. A user's class is shown one receiver."""
    for attack in AIMED:
        for kind in (attack, type("Own", (dog_mpi.Attack,), {"send_to": BUILT_IN[attack].send_to})):
            result = on_wheel(word, "liars.scale=0.7", **{"liars.attack": kind, "gossip.rule": CenteredClipping})
            wire = RobustWire(WHEEL, "centered", 1, LIARS, attack, 0.7, **options)
            assert_matches(result, wire, oracle.synthetic(6, ROUNDS, 3))


def test_an_aimed_attack_on_a_changing_graph_with_two_channels(on_wheel):
    one_peer = [(np.eye(6) + np.roll(np.eye(6), shift, axis=0)) / 2 for shift in (1, 2, 4)]
    result = on_wheel("topology={name: one-peer-exponential, path: null}", "liars.attack=ipm", "algorithm=tracking")
    wire = RobustWire(one_peer, liars=LIARS, attack="ipm")
    assert_matches(result, wire, oracle.synthetic(6, ROUNDS, 3), "tracking")


def test_trust_keeps_a_record_for_each_graph_of_a_sequence(on_wheel):
    one_peer = [(np.eye(6) + np.roll(np.eye(6), shift, axis=0)) / 2 for shift in (1, 2, 4)]
    result = on_wheel("topology={name: one-peer-exponential, path: null}", "gossip={rule: trust, steps: 4}")
    assert_matches(result, RobustWire(one_peer, "trust", liars=LIARS, steps=4), oracle.synthetic(6, ROUNDS, 3))


class OwnLogistic(dog_mpi.learning.losses.Logistic):
    """The NumPy scorer serves it."""


def test_trust_with_batches_a_users_loss_and_a_users_model(on_wheel):
    streams, words = oracle.synthetic(6, ROUNDS, 3, batch=2), ("gossip={rule: trust, codec: none}", "data.batch=2")
    for keys in ({}, {"loss": OwnLogistic}):
        assert_matches(on_wheel(*words, **keys), RobustWire(WHEEL, "trust", liars=LIARS), streams, batch=2)
    result = on_wheel(*words, model=Tanh)
    neural = {"loss": loss_through(tanh_scores), "start": result.family.start(), "batch": 2}
    assert_matches(result, RobustWire(WHEEL, "trust", liars=LIARS), streams, **neural)


def test_trust_with_fourier_features(on_wheel):
    result = on_wheel("gossip.rule=trust", "model={name: fourier, features: 4}")
    streams = [(result.family.inputs_of(a), y) for a, y in oracle.synthetic(6, ROUNDS, 3)]
    assert_matches(result, RobustWire(WHEEL, "trust", liars=LIARS), streams)


class Garbage(dog_mpi.Attack):
    def send(self, rows):
        return rows * [np.nan, np.inf, -np.inf][self.context.round % 3]


@pytest.mark.parametrize("rule", ["trimmed-mean", "nearest", "trust", "clipped"])
def test_huge_and_non_finite_rows_stop_no_honest_node_even_beyond_what_it_tolerates(on_wheel, rule):
    for keys in ({"liars.attack": Garbage}, {"liars.scale": 1e300}, {"liars.scale": 1e300, "gossip.codec": "float16"}):
        result = on_wheel(f"gossip.rule={NAMES.get(rule, rule)}", **keys)
        assert np.abs(result.models).max() < 10 and result.average_loss < 0.6


def test_trust_keeps_the_gain_from_talking_and_names_the_liars(run):
    def losses(*words):
        return np.delete(run(*DENSE, *words).nodes["average_loss"], liars).mean()

    liars = [2, 7, 18, 29]
    alone, together = losses("algorithm=local"), losses()
    assert alone - losses("gossip.rule=trust") > 0.95 * (alone - together)
    for attack in ("labels", "pull", "flip"):
        result = run(*DENSE, "gossip.rule=trust", f"liars={{nodes: {liars}, attack: {attack}}}")
        assert alone - result.average_loss > 0.85 * (alone - together)
    assert result.summary["trust"]["distrusted"] == liars
    assert result.summary["trust"]["share"] > 0.9 > 0.1 > result.summary["trust"]["share_of_liars"]


@pytest.mark.parametrize("attack", ["flip", "constant", "labels", "pull"])
def test_with_half_of_the_nodes_lying_trust_is_no_worse_than_learning_alone(run, shared, attack):
    files = [f"{shared}/data/occupancy/{name}.txt" for name in ("datatest", "datatraining", "datatest2")]
    words = *DENSE, "algorithm=auto", f"liars={{nodes: {[*range(0, 32, 2)]}, attack: {attack}}}"
    alone, trusting = (
        run(*words, word, data={"path": files}) for word in ("topology=disconnected", "gossip.rule=trust")
    )
    assert trusting.average_loss < 1.02 * alone.average_loss


def test_trust_holds_liars_that_sway_slowly_to_the_pace_of_a_nodes_own_steps(run, shared):
    """Without the recent sums, about 40% of the gain is left."""
    files = [f"{shared}/data/occupancy/{name}.txt" for name in ("datatest", "datatraining", "datatest2")]
    sway = f"liars={{attack: '{NAMES['swing']}', scale: 0.3, options: {{rounds: 100}}}}"
    alone, together, trusting = (
        run(*DENSE, "algorithm=auto", "liars.nodes=[2,7,18,29]", *words, data={"path": files}).average_loss
        for words in (["topology=disconnected"], ["liars={attack: pull, scale: 0}"], [sway, "gossip.rule=trust"])
    )
    assert alone - trusting > 0.55 * (alone - together)


@pytest.mark.parametrize("algorithm", sorted(ALGORITHMS.keys() - {*SOUND, "local"}))
def test_an_algorithm_that_needs_the_mean_refuses_a_rule(run, algorithm):
    with pytest.raises(InputError, match=r"not sound with gossip\.rule=nearest: .* (sum of the nodes' rows|row apart)"):
        run("nodes=4", f"algorithm={algorithm}", "gossip.rule=nearest")


class WiderRows(TwoChannels):
    sound_with, extra_columns = frozenset({"mixing rule"}), 1


class MixesEarly(dog_mpi.Algorithm):
    def share(self):
        self.gossip.send(self.models)
        self.gossip.mix(self.models)

    def learn(self, gradient, step):
        self.models -= step * gradient


class NeedsTheSum(MixesEarly):
    sound_with = dog_mpi.EVERYTHING - {"mixing rule"}


class TakesOnlyMeans(dog_mpi.Algorithm):
    talks_to, learn = "everyone", MixesEarly.learn


class Scalar(dog_mpi.Rule):
    def mix(self, own, rows, weights):
        return rows.mean()


class Remembers(dog_mpi.Rule):
    def mix(self, own, rows, weights):
        self.last = own
        return own


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"privacy.epsilon": 1}, "trust is not sound with privacy.epsilon: whom a node trusts depends on its samples"),
        ({"topology": "random-matching"}, "trust is not sound with topology.name=random-matching"),
        ({"algorithm": "dual-averaging"}, "as models, and it sends gradient sums"),
        ({"algorithm": WiderRows}, "as a model of 10 parameters, but .* sends rows of 11"),
        ({"algorithm": MixesEarly}, "only learn may mix"),
        ({"algorithm": NeedsTheSum, "gossip.rule": "nearest"}, "not sound with gossip.rule=nearest: .* the sum"),
        ({"algorithm": TakesOnlyMeans, "gossip.rule": "nearest"}, "not sound with gossip.rule=nearest: .* no rule"),
        ({"gossip.rule": "trimed-mean"}, "did you mean 'trimmed-mean'"),
        ({"gossip.rule": Garbage}, "must be a subclass of dog_mpi.Rule"),
        ({"gossip.rule": Scalar}, r"Scalar.mix must give one row of the shape \(10,\), not \(\)"),
        ({"gossip.rule": Remembers}, "Remembers sets self.last after __init__"),
        ({"gossip.rule": NAMES["clipped"], "gossip.options": {"radios": 1}}, "did you mean 'radius'"),
    ],
)
def test_refusals(run, keys, message):
    with pytest.raises(InputError, match=message):
        run("nodes=4", "rounds=3", **{"gossip.rule": "trust"} | keys)


def test_notes_on_a_rule_that_drops_everything_and_on_unused_keys(run):
    small = "nodes=5", "rounds=9"
    trimmed, alone = run(*small, "gossip.rule=trimmed-mean"), run(*small, "algorithm=local", "gossip.rule=trust")
    np.testing.assert_allclose(trimmed.models, alone.models, rtol=1e-12)
    assert "no node has more neighbours" in trimmed.summary["notes"][0]
    assert alone.summary["notes"] == ["gossip.rule has no effect with algorithm.name=local"]
    assert "some nodes have no more" in run(*small, "gossip.rule=nearest", "topology=star").summary["notes"][0]
    assert run(*small, "gossip={rule: trust, tolerate: 2, options: {a: 1}}").summary["notes"] == [
        "gossip.tolerate has no effect with gossip.rule=trust",
        "gossip.options has no effect with gossip.rule=trust",
    ]


def test_trust_without_a_neighbour_is_learning_alone(run):
    result = run("nodes=3", "rounds=9", "gossip.rule=trust", "topology=disconnected")
    assert np.array_equal(result.models, run("nodes=3", "rounds=9", "algorithm=local").models)
    assert result.summary["trust"] == {"share": None, "share_of_liars": None, "distrusted": [], "distrusted_count": 0}


def test_withheld_losses_withhold_whom_a_node_trusted(run):
    result = run("nodes=4", "rounds=9", "gossip.rule=trust", "privacy.report_losses=false")
    assert "trust" not in result.summary and not (result.folder / "trust.csv").exists()


def test_trust_goes_on_in_a_run_that_starts_from_another(on_wheel):
    words = "gossip={rule: trust, delay: 2}", "liars.attack=noise"
    later = on_wheel(
        *words, "rounds=5", "gossip.tolerate=2", start_from=on_wheel(*words, f"rounds={ROUNDS - 5}").folder
    )
    assert np.array_equal(later.models, on_wheel(*words).models)
    assert set(later.table("trust.csv")["heard"]) == {5}
    assert "judged their neighbours anew" in on_wheel("gossip.rule=trust", start_from=later.folder).summary["notes"][0]


def test_nodes_that_have_learnt_alone_come_together_under_trust(run):
    words = "nodes=8", "topology=complete", "regret.static=false"
    alone = run(*words, "topology=disconnected")
    joined = run(*words, "rounds=100", "gossip.rule=trust", start_from=alone.folder)
    assert joined.summary["trust"]["share"] > 0.9
    assert joined.rounds["disagreement"][-1] < alone.rounds["disagreement"][-1] / 4


@pytest.mark.parametrize("archive", sorted(TESTS.glob("stored/trust/*.zip")), ids=lambda path: path.stem)
def test_a_stored_checkpoint_leads_to_the_stored_result(archive):
    shutil.unpack_archive(archive)
    resumed, whole = dog_mpi.resume("stopped", "checkpoint.wall_seconds=null", progress=False), dog_mpi.load("finished")
    assert resumed.summary["timing"]["from_round"] > 1
    np.testing.assert_allclose(resumed.models, whole.models, atol=1e-12)
    assert resumed.frame("trust").equals(whole.frame("trust"))


@pytest.mark.parametrize(
    ("column", "factor", "shift"), [(0, 1, 273.15), (4, 1000, 0), (4, 1, 1e6 * (np.arange(300) == 9))]
)
def test_a_site_with_another_unit_or_a_wild_label_costs_the_others_nothing_in_regression(run, column, factor, shift):
    random = np.random.default_rng(0)
    features = random.normal(size=(4, 300, 4))
    sites = np.dstack([21 + features, features @ [1, -1, 2, 0.5] + random.normal(size=(4, 300)) / 2])
    sites[2, :, column] = factor * sites[2, :, column] + shift
    keys = {"data.path": [(site[:, :4], site[:, 4]) for site in sites], "loss": "squared", "algorithm": "auto"}
    plain, guarded, alone = (
        run(*words, "regret.static=false", "data.check_sites=false", **keys).nodes["average_loss"][[0, 1, 3]]
        for words in ([], *(["data.standardize=node", word] for word in ("gossip.rule=trust", "topology=disconnected")))
    )
    assert (guarded < alone).all() and plain.mean() > 1.5 * alone.mean()
