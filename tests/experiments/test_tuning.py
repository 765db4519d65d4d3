import itertools
import math
from pathlib import Path

import pytest

import dog_mpi
from dog_mpi.experiments.report import answer
from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.report.topics import liars
from dog_mpi.experiments.sweep.grid import read_sweep
from dog_mpi.experiments.sweep.tuning import search
from helpers.launch import ROOT

MOMENTUM = f"{ROOT}/examples/algorithm.py:Momentum"
BASE = {"nodes": 4, "rounds": 30, "regret.static": False}


def test_any_key_is_tuned_for_the_methods_that_take_it(run):
    steps, decays = [0.1, 1.0, 10.0], [0.1, 0.9]
    tune = {"step.size": steps, "algorithm.options.decay": decays, "seeds": 1}
    grid = {"method": {"mine": {"algorithm": MOMENTUM}, "dog": {}}}
    result = dog_mpi.sweep({"base": BASE, "grid": grid, "tune": tune}, out="out", progress=False)
    losses = {
        (step, decay): run(
            f"step.size={step}", f"algorithm.options.decay={decay}", algorithm=MOMENTUM, seed=1000, **BASE
        )
        for step, decay in itertools.product(steps, decays)
    }
    tried = result.frame("tuning")
    assert tried.method.tolist() == ["mine"] * 6 + ["dog"] * 3
    assert tried.average_loss[:6].tolist() == [one.average_loss for one in losses.values()]
    step, decay = min(losses, key=lambda pair: losses[pair].average_loss)
    (mine,) = result.runs(method="mine")
    assert (mine.config.step.size, mine.config.algorithm.options, step) == (step, {"decay": decay}, 1)
    assert result.results["at_edge"].tolist() == ["algorithm.options.decay", ""]
    assert "mine: the best algorithm.options.decay is at the edge of its grid." in answer.warnings(
        read_studies([result.folder])[0]
    )


def test_with_a_budget_every_method_tries_as_many_candidates():
    tune = {
        "steps": [0.01, 0.03, 0.1, 0.3, 1, 3],
        "methods": {"dog": {"gossip.every": [1, 2, 4]}},
        "seeds": 1,
        "budget": 6,
    }
    result = dog_mpi.sweep(
        {"base": BASE, "grid": {"algorithm": ["dog", "local"]}, "tune": tune}, out="out", progress=False
    )
    tried = result.frame("tuning").groupby("algorithm.name").average_loss
    assert tried.size().tolist() == [6, 6]
    best = result.frame("tuning").loc[tried.idxmin()]
    assert best.step_size.tolist() == result.results["step_size"].tolist()
    assert best["gossip.every"].iloc[0] == result.runs()[0].config.gossip.every


def test_a_search_within_its_budget_walks_to_the_bottom_of_a_bowl():
    space = {"a": list(range(15)), "b": list(range(9))}
    found = search(space, 36, lambda point: (point[0] - 2) ** 2 + (point[1] - 7) ** 2)
    assert (found.best, len(found.losses), found.waiting) == ((2, 7), 36, [])


def test_each_candidate_of_a_method_is_judged_by_its_worst_attack():
    losses = [[1, 9, 2], [4, 3, 5], [0, 0, 7]]
    found = search({"step.size": [0, 1, 2], "liars.scale": [0, 1, 2]}, None, lambda at: losses[at[0]][at[1]])
    assert (found.best, len(found.losses)) == ((1, 2), 9)


def test_a_search_for_the_worst_is_not_held_by_a_peak_in_the_middle():
    def harm(at):
        return max(1 - math.dist(at, (7, 4)), 6 - math.dist(at, (1, 8)))

    found = search({"liars.scale": list(range(15)), "liars.options.a": list(range(9))}, 30, harm)
    assert (found.best, len(found.losses), found.waiting) == ((1, 8), 30, [])


def test_the_liars_keys_are_tuned_for_the_worst_against_each_method(run):
    base, scales = BASE | {"liars.nodes": [1], "liars.attack": "pull", "topology": "complete"}, [0.1, 1.0, 30.0]
    grid = {"method": {"alone": {"algorithm": "local"}, "mean": {}, "trust": {"gossip.rule": "trust"}}}
    tune = {"liars.scale": scales, "seeds": 1}
    result = dog_mpi.sweep({"base": base, "grid": grid, "tune": tune}, out="out", progress=False)
    assert result.frame("tuning").method.tolist() == ["mean"] * 3 + ["trust"] * 3
    words = "gossip.rule=trust", "seed=1000"
    worst = max(scales, key=lambda scale: run(*words, f"liars.scale={scale}", **base).average_loss)
    assert [(one.config.liars.scale, one.config.seed) for one in result.runs()] == [(1, 0), (30, 0), (worst, 0)]
    (study,) = read_studies([result.folder])
    assert not list(liars.warnings(study))
    assert "For mean; trust, liars.scale is the worst of 0.1, 1, 30." in study.tuning
    assert "mean: the worst liars.scale is at the edge of its grid." in answer.warnings(study)


def test_a_key_that_no_method_takes_is_refused():
    with pytest.raises(dog_mpi.InputError, match=r"no method takes algorithm\.options\.decy"):
        dog_mpi.sweep({"base": {"algorithm": MOMENTUM}, "tune": {"algorithm.options.decy": [1, 2]}}, out="out")


@pytest.mark.parametrize("axis", ["algorithm.options.decay: [0.1, 1e-2]", "algorithm: {options: {decay: [0.1, 1e-2]}}"])
def test_an_option_is_an_axis(write, axis):
    write("sweep.yaml", f"base: {{rounds: 3, algorithm: '{MOMENTUM}'}}\ngrid: {{{axis}}}")
    result = dog_mpi.sweep("sweep.yaml", out="out", progress=False)
    assert [run.config.algorithm.options for run in result.runs()] == [{"decay": 0.1}, {"decay": 0.01}]
    assert result.results["algorithm.options.decay"].tolist() == [0.1, 0.01]


def test_a_method_can_be_exempt_from_an_axis(write):
    path = write("sweep.yaml", "grid: {gossip.every: [2, 3], algorithm: [dog, local]}\nexempt: {local: gossip.every}")
    points = read_sweep(path, {}, quick=False).points
    assert [point.settings.get("gossip.every") for point in points] == [2, None, 3, None]


def test_keys_of_the_step_and_options_are_tuned_only_where_they_act():
    methods = {"auto": {"algorithm": "auto"}, "diloco": {"algorithm": "diloco"}, "nag": {"step.optimizer": "nesterov"}}
    tune = {"step.momentum": [0.5, 0.8], "algorithm.options.threshold": [1], "seeds": 1}
    base = {"nodes": 3, "rounds": 12, "regret.static": False}
    methods |= {"event": {"algorithm": "event"}}
    sweep = dog_mpi.sweep({"base": base, "grid": {"method": methods}, "tune": tune, "seeds": 1}, out="sweep")
    configs = [dog_mpi.load(folder).config for folder in Path("sweep/runs").iterdir()]
    assert sweep and {one.step.optimizer for one in configs if one.step.momentum != 0.9} == {"nesterov"}
