"""topology.name=random-matching: a fresh partner in each exchange."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

import oracle
from dog_mpi import InputError
from dog_mpi.graphs.matching import RandomMatching
from oracle.methods import Wire
from oracle.seconds import matchings

MATCHING = "topology=random-matching", "regret.static=false", "step.size=0.1"


@pytest.mark.parametrize(("nodes", "kinds"), [(4, 3), (5, 15), (6, 15)])
def test_all_matchings_are_equally_likely_whatever_came_before_and_shrink_disagreement_by_rho(nodes, kinds):
    matching = RandomMatching(nodes, seed=3)
    drawn = np.array([matching.partners(exchange) for exchange in range(2500)])
    assert (np.take_along_axis(drawn, drawn, 1) == np.arange(nodes)).all()
    successive = Counter(map(tuple, np.hstack([drawn[:-1], drawn[1:]])))
    assert len(successive) == kinds**2 and stats.chisquare(list(successive.values())).pvalue > 0.001
    values = np.arange(nodes) - (nodes - 1) / 2
    squares = ((values + values[np.unique(drawn, axis=0)]) / 2) ** 2
    assert matching.rho == pytest.approx(np.sqrt(np.mean(squares) / np.mean(values**2)))


@pytest.mark.parametrize(
    ("nodes", "algorithm", "options", "words"),
    [
        (1, "dog", {}, []),
        (6, "dog", {}, []),
        (7, "dog-atc", {"every": 2, "steps": 2}, ["gossip={every: 2, steps: 2}"]),
        (7, "dog", {"delay": 3, "codec": "float16"}, ["gossip={delay: 3, codec: float16}"]),
        (6, "dog", {"faults": {"link": 0.2, "loss": 0.2}}, ["faults={link_failure: 0.2, message_loss: 0.2}"]),
        (5, "push-sum", {}, []),
    ],
)
def test_the_models_and_the_counts_are_the_oracles(run, nodes, algorithm, options, words):
    rounds = 70  # More than the matchings that a forecast looks at.
    wire = Wire(matchings(nodes, rounds, seed=4), **options)
    expected = oracle.learn(oracle.synthetic(nodes, rounds), None, algorithm, 0.1, wire=wire)[1][-1]
    result = run(*MATCHING, "topology.seed=4", *words, nodes=nodes, rounds=rounds, algorithm=algorithm)
    np.testing.assert_allclose(result.models, expected, atol=1e-12)
    traffic = result.summary["communication"]
    assert (traffic["model_messages"], traffic["lost_messages"]) == (wire.messages, wire.lost)


@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        ("choco", "not sound with a changing graph"),
        ("plugins_for_tests:TwoChannels", "partial channel, which is not sound with topology.name=random-matching"),
    ],
)
def test_what_needs_the_same_neighbours_is_refused(run, algorithm, message):
    with pytest.raises(InputError, match=message):
        run(*MATCHING, nodes=4, rounds=5, algorithm=algorithm)
