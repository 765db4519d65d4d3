"""Optimizers and schedules, against the dense oracle. test_module_optimizers.py has PyTorch as a second one."""

import math
from unittest.mock import patch

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dog_mpi
import oracle
from dog_mpi import InputError, kernels
from dog_mpi.comm.startup import world
from dog_mpi.kernels import definitions
from dog_mpi.learning.algorithms import ALGORITHMS, algorithm_class
from helpers.cases import named

RING, ALONE = [oracle.metropolis(nx.cycle_graph(4))], [np.eye(1)]
SMALL = "nodes=4", "rounds=30", "regret.static=false"
LINEAR = "plugins_for_tests:linear_decay"
STEPPING = [name for name in ALGORITHMS if algorithm_class(name).uses_step]
OPTIMIZERS = [
    {"optimizer": "momentum"},
    {"optimizer": "adam", "clip": 1.5},
    {"optimizer": "nesterov", "momentum": 0.6, "clip": 2},
    {"optimizer": "adam", "momentum": 0.5},
    {"clip": 0.7},
]


def assert_close(models, played):
    np.testing.assert_allclose(models, played[-1], rtol=1e-9, atol=1e-11)


def cosine(size, rounds, warmup=1):
    return lambda t: size * (1 + math.cos(math.pi * (t - 1) / rounds)) / 2 * min(1, t / warmup)


def resumed(run, *words, **keys):
    stopped = run(*words, "output.block_rounds=7", "checkpoint.wall_seconds=1e-9", **keys)
    assert stopped.summary["status"] == "stopped" and stopped.summary["rounds"] > 0
    return dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null", progress=False)


@pytest.mark.parametrize("algorithm", STEPPING)
def test_every_algorithm_takes_an_optimizer_and_a_schedule_that_touches_zero(run, algorithm):
    def pausing(t):
        return (t % 8) / 7

    keys = OPTIMIZERS[STEPPING.index(algorithm) % len(OPTIMIZERS)]
    result = run(*SMALL, *named(algorithm), step=keys | {"size": 0.05, "schedule": pausing})
    least = 1e-300 * (algorithm == "ad-ftgl")  # Its equation divides by the step.
    steps = {"step": lambda t: 0.05 * pausing(t) + least, "optimizer": keys}
    assert_close(result.models, oracle.learn(oracle.synthetic(4, 30), RING, algorithm, **steps)[1])


@pytest.mark.parametrize("keys", OPTIMIZERS[:3], ids=str)
def test_nodes_that_are_down_or_have_no_sample_keep_their_state_through_a_resume(run, write, keys):
    """The labels come late, and two nodes' rows end a round before the others'."""
    rows = oracle.table(4 * 25 + 2)
    words = "nodes=4", f"data.path={write('a.csv', oracle.csv_text(*rows))}", "data.label_delay=3"
    result = resumed(
        run, *words, "faults.node_downtime=0.2", step=keys | {"size": 0.1, "schedule": "cosine", "warmup": 6}
    )
    streams = [oracle.in_batches(own, 1) + [([], [])] * 3 for own in oracle.dealt(*rows, 4)]
    others = {"optimizer": keys, "label_delay": 3, "faults": {"down": 0.2}}
    assert_close(result.models, oracle.learn(streams, RING, step=cosine(0.1, 29, 6), **others)[1])


def test_an_optimizer_gets_the_noisy_gradient(run):
    """The noise is far above the clip, so only a clip that comes after it bounds the step."""
    words = "nodes=4", "rounds=1", "algorithm=local", "privacy.epsilon=0.1"
    result = run(*words, step={"size": 1, "clip": 0.01, "optimizer": "momentum"})
    np.testing.assert_allclose(np.linalg.norm(result.models, axis=1), 0.01)


def test_the_probes_measure_the_gradient_and_the_bound_is_not_claimed(run):
    def bound(**keys):
        return run("nodes=4", "rounds=30", step={"size": 1e-12} | keys).summary["regret"]["bound"]

    plain = bound()
    for keys, cause in [
        ({"optimizer": "adam"}, "step.optimizer=adam"),
        ({"clip": 0.01}, "clipped"),
        ({"warmup": 5}, "varies"),
        ({"schedule": "cosine"}, "decaying"),
    ]:
        found = bound(**keys)
        assert found["G"] == pytest.approx(plain["G"]) and cause in found["why_none"]


def test_start_from_keeps_the_optimizer_and_the_count_but_begins_a_cosine_anew(run, write):
    rows = oracle.table(80)
    days = [f"data.path={write(f'{at}.csv', oracle.csv_text(*(one[at : at + 40] for one in rows)))}" for at in (0, 40)]
    words, streams = ("nodes=4", "data={standardize: false, intercept: false}"), oracle.dealt(*rows, 4, False, False)
    for keys, step in [
        ({"warmup": 15}, lambda t: 0.01 * min(1, t / 15)),
        ({"warmup": 4, "schedule": "cosine"}, lambda t: cosine(0.01, 10, 4)((t - 1) % 10 + 1)),
        ({"schedule": LINEAR}, lambda t: 0.01 * (1 - t / (10 if t <= 10 else 20))),
    ]:
        keys |= {"size": 0.01, "optimizer": "adam"}
        later = run(*words, days[1], step=keys, start_from=run(*words, days[0], step=keys).folder)
        assert_close(later.models, oracle.learn(streams, RING, step=step, optimizer={"optimizer": "adam"})[1])
        assert not later.summary["notes"]
    other = run(*words, days[0], "step={size: 1e-30, optimizer: momentum}")
    fresh = run(*words, days[1], "step={size: 0.01, optimizer: adam, warmup: 10}", start_from=other.folder)
    second_day = [(features[10:], labels[10:]) for features, labels in streams]
    assert_close(fresh.models, oracle.learn(second_day, RING, step=0.01, optimizer={"optimizer": "adam"})[1])
    assert fresh.summary["notes"] == [
        f"{other.folder} had step.optimizer=momentum, so the optimizer began anew",
        "step.warmup has no effect with start_from, whose rounds count towards it",
    ]


@pytest.mark.parametrize("algorithm", ["diloco", "noloco"])
def test_an_anchor_begins_at_the_models_that_a_run_starts_from(run, write, algorithm):
    """Those of `diloco` must all be one."""
    rows = oracle.table(96)
    days = [f"data.path={write(f'{at}.csv', oracle.csv_text(*(one[at : at + 48] for one in rows)))}" for at in (0, 48)]
    words = "nodes=4", "data={standardize: false, intercept: false}", "step.size=1e-4"
    first = run(*words, days[0], "algorithm=local")
    later = run(*words, days[1], *named(algorithm), start_from=first.folder)
    start = first.models.mean(axis=0) if algorithm == "diloco" else first.models
    streams = oracle.dealt(*(one[48:] for one in rows), 4, False, False)
    wire, state = oracle.Wire(RING), {"x": start + 0 * first.models, "anchor": start + 0 * first.models, "y": 0}
    for wire.round in range(12):
        slopes = [
            oracle.logistic(x, a[wire.round], y[wire.round])[1] for x, (a, y) in zip(state["x"], streams, strict=True)
        ]
        getattr(oracle.methods, algorithm)(state, slopes + oracle.L2 * state["x"], 1e-4, wire)
    assert_close(later.models, [state["x"]])


@pytest.mark.parametrize("down", [0, 0.2])
def test_quasi_global_survives_a_step_that_rises_again(run, down):
    def dipping(t):
        return 1e-4 + math.cos(math.pi * t / 40) ** 2 * (t % 50 < 45)

    words = "nodes=8", "rounds=100", "regret.static=false", "algorithm=quasi-global", "gossip.every=5"
    words += (f"faults.node_downtime={down}",)
    steady = run(*words).average_loss
    assert run(*words, step={"schedule": dipping}).average_loss < 2 * steady
    for schedule in ("step.schedule=cosine", "step={schedule: cosine, warmup: 60}"):
        assert run(*words, schedule, start_from=run(*words, schedule).folder).average_loss < steady


def test_quasi_global_keeps_its_equation_under_a_warm_up_and_a_decay(run):
    def plain(s, g, eta, W):
        moved = W(s["x"] - eta * (g + 0.9 * s["y"]))
        s.update(y=0.9 * s["y"] + 0.1 * (s["x"] - moved) / eta, x=moved)

    result = run(*SMALL, "algorithm=quasi-global", "step={size: 0.1, schedule: cosine, warmup: 8}")
    with patch.object(oracle.methods, "quasi_global", plain):
        assert_close(result.models, oracle.learn(oracle.synthetic(4, 30), RING, "quasi-global", cosine(0.1, 30, 8))[1])


def test_a_run_that_is_shorter_than_a_period_says_so(run):
    short, whole = (run("nodes=4", f"rounds={rounds}", "algorithm=diloco").summary["notes"] for rounds in (9, 10))
    assert short == ["nothing travelled, since the algorithm sends only once in 10 rounds"] and not whole


def test_a_learner_skips_and_is_saved_with_its_optimizer():
    [(features, labels)] = oracle.synthetic(1, 12)
    rounds = [
        ([row], [label]) if t % 4 else ([], []) for t, (row, label) in enumerate(zip(features, labels, strict=True))
    ]
    step = {"size": 0.1, "optimizer": "adam", "schedule": "cosine", "warmup": 3}
    for part in slice(6), slice(6, None):
        with dog_mpi.Learner(world(), 10, rounds=12, step=step) as learner:
            if part.start:
                learner.load("saved.npz")
            for rows, own in rounds[part]:
                learner.learn_one(rows[0], own[0]) if rows else learner.skip()
            learner.save("saved.npz")
            if part.start:
                with pytest.raises(InputError, match="cosine has ended, after rounds=12"):
                    learner.skip()
    played = oracle.learn([rounds], ALONE, "local", cosine(0.1, 12, 3), optimizer={"optimizer": "adam"})[1]
    assert_close(learner.model[None], played)


def test_a_learner_asks_a_schedule_only_for_the_rounds_that_it_plays():
    [stream] = streams = oracle.synthetic(1, 3)
    with dog_mpi.Learner(world(), 10, step={"size": 0.5, "schedule": lambda t: [1, 0.5, 0.2][t - 1]}) as learner:
        for row, label in zip(*stream, strict=True):
            learner.learn_one(row, label)
    assert_close(learner.model[None], oracle.learn(streams, ALONE, "local", lambda t: [0.5, 0.25, 0.1][t - 1])[1])


@pytest.mark.parametrize("schedule", ["cosine", LINEAR])
def test_a_schedule_that_needs_the_end_is_refused_without_it(run, schedule):
    with pytest.raises(InputError, match="must know when learning ends; set rounds"):
        dog_mpi.Learner(world(), 3, step={"schedule": schedule})
    with pytest.raises(InputError, match="must know when learning ends; set rounds"):
        run("nodes=2", "data.stream=plugins_for_tests:paper_stream", f"step.schedule={schedule}")


def test_a_schedule_in_a_file_takes_options_and_may_not_change_before_a_resume(run, write):
    path = write("mine.py", "def halving(round, every):\n    return 0.5 ** (round // every)\n")
    words = *SMALL, "step={size: 0.2, schedule: 'mine.py:halving'}", "step.options.every=9"
    result = resumed(run, *words)
    assert_close(result.models, oracle.learn(oracle.synthetic(4, 30), RING, step=lambda t: 0.2 / 2 ** (t // 9))[1])
    assert result.config.step.schedule == f"{path}:halving" and not result.summary["notes"]
    stopped = run(*words, "output.block_rounds=7", "checkpoint.wall_seconds=1e-9")
    with pytest.raises(InputError, match="rounds"):
        dog_mpi.resume(stopped.folder, "rounds=40", progress=False)
    path.write_text(path.read_text().replace("0.5", "0.75"))
    with pytest.raises(InputError, match="the schedule's code has changed"):
        dog_mpi.resume(stopped.folder, progress=False)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"step.schedule": "cosin"}, "did you mean 'cosine'"),
        ({"step.schedule": "math:pi"}, "must be a function of the round"),
        ({"step.schedule": lambda: 1}, "must take 1 argument"),
        ({"step.schedule": lambda t: 1 - t / 20}, "0 or more, but gave -0.05.* for round 21"),
        ({"step.schedule": lambda t: math.nan}, "finite number"),
        ({"step.schedule": lambda t: None}, "gave None for round 1"),
        ({"step.schedule": lambda t: np.ones(2)}, "finite number"),
        ({"step.schedule": lambda t: 1 / (30 - t)}, "failed at .*ZeroDivisionError"),
        ({"step.schedule": lambda t: np.random.rand()}, "must depend on the round alone"),
        ({"step.schedule": lambda t: -(t == 77), "rounds": 200}, "gave -1 for round 77"),
        ({"step.schedule": LINEAR, "step.options.flor": 1}, "did you mean 'floor'"),
        ({"step.momentum": 1}, "step.momentum must be"),
        ({"step": {"optimizer": "adam", "schedule": "theory"}}, "best step for plain gradients"),
        ({"step.schedule": "cosine", "algorithm": "dual-averaging"}, "back to its first model"),
        ({"step.schedule": LINEAR, "algorithm": "dual-averaging"}, "back to its first model"),
        ({"algorithm": "diloco", "algorithm.options.momentum": 1}, "algorithm.options.momentum must be"),
    ],
)
def test_what_is_refused(run, keys, message):
    with pytest.raises(InputError, match=message):
        run(**{"nodes": 4, "rounds": 30} | keys)


def test_keys_without_effect_change_nothing_and_get_a_note(run):
    for words, idle in [(["algorithm=auto"], "step.optimizer=adam"), ([], "step.momentum=0.5")]:
        result = run(*SMALL, *words, idle)
        assert np.array_equal(result.models, run(*SMALL, *words).models)
        assert result.summary["notes"][0].startswith(f"{idle.partition('=')[0]} has no effect")


def test_an_algorithm_that_evaluates_gets_plain_gradients_there(run):
    class Evaluates(dog_mpi.Algorithm):
        def learn(self, gradient, step):
            self.models -= step * self.context.evaluate(self.models)[1]

    result = run(*SMALL, algorithm=Evaluates, step={"size": 0.1, "optimizer": "adam"})
    assert_close(result.models, oracle.learn(oracle.synthetic(4, 30), RING, "local", 0.1)[1])
    assert "not on those of context.evaluate" in result.summary["notes"][0]


@given(st.integers(1, 150), st.sampled_from(["f4", "f8"]), st.sampled_from([0.5, math.inf]), st.booleans())
def test_the_kernels_follow_their_definitions(width, kind, clip, looks_ahead):
    found = []
    for module in (kernels, definitions):
        random, weights = np.random.default_rng(width), np.zeros((5, 2))
        first, second, velocity, means, squares = state = np.zeros((5, 5, width), kind)
        for _ in range(3):
            gradient, counts = random.normal(size=(5, width)).astype(kind), random.integers(3, size=5)
            module.momentum_direction(first, gradient, counts, clip, velocity, 0.8, looks_ahead)
            module.adam_direction(second, gradient, counts, clip, means, squares, weights, 0.8)
        found.append(np.append(state, weights))
    np.testing.assert_allclose(*found, rtol=1e-12 if kind == "f8" else 1e-6, atol=1e-14)


@pytest.mark.parametrize("module", [kernels, definitions])
@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_a_fading_velocity_ends_at_zero(module, kind):
    (out, gradient), velocity = np.zeros((2, 1, 3), kind), np.full((1, 3), np.finfo(kind).tiny, kind)
    module.momentum_direction(out, gradient, np.ones(1, np.int64), math.inf, velocity, 0.9, False)
    assert not velocity.any()
