"""A researcher's own convex problem: a given comparator with any model, convex models, domains and curves."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from mpi4py import MPI

import dog_mpi
import oracle
from convex_problems import Distance, Squares, Watched, ball, box, half_space
from dog_mpi import InputError
from dog_mpi.cli.printout import describe_run
from dog_mpi.experiments.report.figures.curves import curve_figures
from dog_mpi.experiments.report.method_tables import results_table
from dog_mpi.experiments.report.reading import read_studies
from dog_mpi.experiments.report_options import read_report_options
from dog_mpi.learning.domains import OwnDomain
from models_for_tests import Tanh, loss_through, mlp_scores, sines, tanh_scores

SHORT = "nodes=3", "rounds=12", "step.size=0.1", "gossip.codec=none", "data={features: 4, beta: 0.7}"
STREAMS, RING = oracle.synthetic(3, 12, 4, beta=0.7), [oracle.metropolis(nx.cycle_graph(3))]
ROWS, LABELS = map(np.concatenate, zip(*STREAMS, strict=True))
FIRST_ENTRY, SUMMED = "algorithm_latest_test_accuracy_worst", "algorithm_loss"


def given_losses(result):
    rounds = result.rounds
    return rounds["average_loss"] * rounds["samples"] - rounds["given_regret"]


@pytest.mark.parametrize("rows", [1, 12])
@pytest.mark.parametrize(
    ("model", "scores", "size"), [({"name": "mlp", "hidden": [3]}, mlp_scores(4, 3, 1), 19), (Tanh, tanh_scores, 10)]
)
def test_a_given_comparator_with_a_neural_model(run, model, scores, size, rows):
    np.save("given.npy", path := sines(rows * size).reshape(rows, size))
    result = run(*SHORT, "regret.comparator=given.npy", "liars.nodes=[1]", "data.batch=2", model=model)
    loss, streams = loss_through(scores), oracle.synthetic(3, 12, 4, batch=2, beta=0.7)[::2]
    theirs = [
        sum(loss(x, a[k], y[k])[0] + oracle.L2 / 2 * x @ x for a, y in streams for k in (2 * t, 2 * t + 1))
        for t, x in enumerate(np.broadcast_to(path, (12, size)))
    ]
    np.testing.assert_allclose(given_losses(result), np.cumsum(theirs), rtol=1e-12)
    regret = result.summary["regret"]
    assert (
        regret["static"] is None
        and "not convex" in regret["why_none"]
        and "no regret" not in str(result.summary["notes"])
    )


@pytest.mark.parametrize("rows", [1, 12])
def test_module_as_a_given_comparator_needs_its_buffers(run, rows):
    torch = pytest.importorskip("torch")
    words = *SHORT, "data.batch=2", "model=modules_for_tests:regularised", "loss.l2=0"
    first = run(*words)
    np.save("given.npy", first.models[0])
    with pytest.raises(InputError, match="then its buffers"):
        run(*words, "regret.comparator=given.npy")
    np.save("given.npy", np.hstack([first.models, first.buffers])[np.arange(rows) % 3])
    modules, total = [first.module(node) for node in range(3)], 0.0
    for a, y in oracle.synthetic(3, 12, 4, batch=2, beta=0.7):
        scores = [modules[k // 2 % rows % 3](torch.tensor(a[k : k + 1]).float()).item() for k in range(24)]
        total += np.logaddexp(0, -y * scores).sum()
    assert given_losses(run(*words, "regret.comparator=given.npy"))[-1] == pytest.approx(total, rel=1e-6)


@pytest.mark.parametrize(
    ("model", "domain", "l2"),
    [
        (Squares, {"name": "none"}, 0.01),
        (Squares, {"name": "ball", "radius": 0.4}, 0),
        (Squares, {"name": box}, 0.01),
        ("linear", {"name": box, "diameter": 0.8}, 0),
        ("linear", {"name": half_space}, 0.01),
    ],
)
def test_the_static_comparator_of_an_own_problem_agrees_with_cvxpy(run, model, domain, l2):
    import cvxpy as cp

    regret = run(*SHORT, f"loss.l2={l2}", model=model, domain=domain).summary["regret"]
    rows = ROWS if model == "linear" else np.hstack([ROWS, ROWS**2])
    x = cp.Variable(width := rows.shape[1])
    sets = {"ball": cp.norm(x) <= 0.4, box: cp.abs(x) <= 0.2, half_space: x @ np.sin(np.arange(width) + 1) <= -0.1}
    total = cp.sum(cp.logistic(-cp.multiply(LABELS, rows @ x))) + 18 * l2 * cp.sum_squares(x)
    within = [sets[domain["name"]]] if domain["name"] in sets else []
    best = cp.Problem(cp.Minimize(total), within).solve(solver=cp.CLARABEL)
    assert regret["static_converged"] and regret["static_gap"] < 1e-6 * best
    assert regret["static_comparator_loss"] == pytest.approx(best, rel=1e-6)
    assert (regret["bound"]["value"] is None) == (model is Squares)


def test_a_convex_model_that_is_not_linear_has_global_regret_and_auto(run):
    words = "nodes=3", "loss={name: squared, l2: 0.1}", "data.standardize=false", "regret.global_loss=true"
    result = run(*words, "algorithm=auto", model=Distance, data=(ROWS, 0 * LABELS))
    best = ROWS.mean(axis=0) / 1.1
    least = (36 + ((ROWS - best) ** 2).sum() + 3.6 * best @ best) / 2
    regret = result.summary["regret"]
    assert regret["static_comparator_loss"] == pytest.approx(least, rel=1e-9) and regret["global_worst"] > 0


def test_the_gap_holds_wherever_the_solver_stops():
    random, domain = np.random.default_rng(0), OwnDomain("box", box, diameter=0.8)
    for _ in range(100):
        point, slope = box(random.normal(0, 0.3, 4)), random.normal(size=4) * 10.0 ** random.integers(-3, 3, 4)
        fall = slope @ point + 0.2 * np.abs(slope).sum()
        assert fall - 1e-12 <= domain.deepest_fall(point, slope) <= fall + 0.1 * np.linalg.norm(slope)


class Boasting(Tanh):
    is_convex = True


class WrongGradient(Squares):
    def pullback(self, parameters, rows, slopes):
        return 2 * super().pullback(parameters, rows, slopes)


@pytest.mark.parametrize("model", [Boasting, WrongGradient])
def test_a_false_claim_of_convexity_gets_no_regret(run, model):
    with pytest.raises(InputError, match="sets is_convex, but its loss lies below"):
        run(*SHORT, model=model)
    # Under privacy no row may stop a run, so only the solver finds out.
    regret = run(*SHORT, "privacy.epsilon=5", model=model).summary["regret"]
    assert regret["static"] is None and "sets is_convex" in regret["why_none"]


def sparse(model):
    return np.where(np.abs(model) >= np.sort(np.abs(model))[-2], model, 0)


def shrunken(model):
    """It ends in a convex set, but not at the nearest point."""
    return model / max(np.abs(model).sum(), 1)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"domain": sparse}, "nearest point of a convex set"),
        ({"domain": shrunken}, "nearest point of a convex set"),
        ({"domain": box, "loss": {"l2": 0}}, "no domain.diameter"),
        ({"model": Squares, "loss": {"l2": 0}}, "no domain,"),
    ],
)
def test_no_static_regret_without_a_proof(run, keys, reason):
    regret = run(*SHORT, **keys).summary["regret"]
    assert regret["static"] is None and reason in regret["why_none"]
    with pytest.raises(InputError, match=f"global_loss needs the best fixed model, but .*{reason}"):
        run(*SHORT, "regret.global_loss=true", **keys)


@pytest.mark.parametrize("width", [2, 7, 3000])
def test_the_trial_tells_true_projections_from_others(width):
    def by_bisection(model):
        low, high = model.min() - 1, model.max()
        while high - low > 1e-10 * max(1, abs(high)) * 1e-3:
            middle = (low + high) / 2
            low, high = (middle, high) if np.maximum(model - middle, 0).sum() > 1 else (low, middle)
        return np.maximum(model - high, 0)

    for projection in (box, ball, half_space, by_bisection, lambda model: np.maximum(model, 5)):
        assert OwnDomain("", projection, None).is_convex(width)
    for projection in (shrunken, np.round, np.tanh, lambda model: model / np.linalg.norm(model)):
        assert not OwnDomain("", projection, None).is_convex(width)


@pytest.mark.parametrize("nodes", [4, 9])
@pytest.mark.parametrize("projection", [box, ball, half_space, np.sort, lambda model: model - model[0]])
def test_a_projection_gives_each_node_what_it_would_get_alone(projection, nodes):
    calls, rows = [], np.random.default_rng(0).normal(size=(nodes, 4))
    domain, alone = OwnDomain("", lambda model: calls.append(1) or projection(model), None), list(map(projection, rows))
    domain.project(rows.copy())
    calls.clear()
    domain.project(rows)
    assert np.array_equal(rows, alone) and (len(calls) == 1 or projection is not box)


@pytest.mark.parametrize(
    ("domain", "message"),
    [
        ("bal", "did you mean 'ball'"),
        (lambda model: None, r"must return a model of the shape \(4,\), not None"),
        (lambda model: model[:1], r"not the shape \(1,\)"),
        (lambda model: model / (model[0] == 0), "into one that is not"),
        (lambda model: model.clip(axis=1), "failed at .*test_own_problem.py"),
        (lambda model: model * np.random.default_rng().random(), "two results for one model"),
        ({"name": box, "diameter": 0.5}, "lie 0.8 apart"),
        ({"name": box, "options": {"limt": 1}}, "did you mean 'limit'"),
    ],
)
def test_a_bad_projection_is_refused(run, domain, message):
    with pytest.raises(InputError, match=message):
        run(*SHORT, domain=domain)


def test_a_comparator_must_lie_in_an_own_domain(run):
    np.save("given.npy", np.linspace(0, 0.22, 12)[:, None] * np.ones(4))
    with pytest.raises(InputError, match=r"row 12 of .* lies outside the domain"):
        run(*SHORT, "regret.comparator=given.npy", domain=box)
    wider = {"name": box, "options": {"limit": 0.22}}
    assert run(*SHORT, "regret.comparator=given.npy", domain=wider).summary["regret"]["given_path_length"] > 0.43


def test_curves_are_the_honest_nodes_means_after_the_projection(run):
    result = run(*SHORT, "output.block_rounds=5", algorithm=Watched, domain=ball)
    played = oracle.learn(STREAMS, RING, step=0.1, domain=0.4)[1].mean(axis=1)
    np.testing.assert_allclose(result.rounds[FIRST_ENTRY], played[1:, 0], atol=1e-14)
    np.testing.assert_allclose(result.rounds[SUMMED], played[:-1, 1].cumsum(), atol=1e-14)
    assert result.summary["curves"]["loss"] == result.rounds[SUMMED][-1]
    assert "loss ends at" in describe_run(result.summary, result.folder)
    lied_to = run(*SHORT, "liars.nodes=[0]", algorithm=Watched)
    assert lied_to.rounds[FIRST_ENTRY][-1] == pytest.approx(lied_to.models[1:, 0].mean(), rel=1e-14)
    with dog_mpi.Learner(MPI.COMM_SELF, 4, algorithm=Watched, domain=box, step={"size": 9}) as learner:
        learner.learn_one(np.ones(4), 1)
        learner.skip()
        assert learner.curves == {"loss": 0.2, "latest_test_accuracy_worst": 0.2}


class Spiky(Watched):
    def learn(self, gradient, step):
        super().learn(gradient, step)
        self.loss[:] = {3: np.nan, 5: -1e300}.get(self.context.round, -self.context.round)


def test_a_wild_value_blanks_only_its_own_round_and_long_curves_are_thinned(run):
    values = run(*SHORT, algorithm=Spiky).rounds[SUMMED]
    np.testing.assert_array_equal(values[:6], [-1, -2, np.nan, -4, np.nan, -6])
    rounds = run("nodes=4", "rounds=10003", "regret.static=false", "output.block_rounds=9000", algorithm=Spiky).rounds
    assert len(rounds["round"]) < 6000 and np.array_equal(rounds[SUMMED], -rounds["round"])


def test_curves_are_withheld_where_losses_are(run):
    sites = *SHORT[:3], "rounds=40", "data.stream=plugins_for_tests:paper_stream", "data.replayable=true"
    hidden = run(*SHORT, "privacy={epsilon: 5, report_losses: false}", algorithm=Watched)
    for result in (hidden, run(*sites, algorithm=Watched)):
        assert SUMMED not in result.rounds and "curves" not in result.summary
        assert any("curves are not recorded" in note for note in result.summary["notes"])
    stopped = run(*sites, "checkpoint.wall_seconds=1e-9", "output.block_rounds=7", algorithm=Watched)
    told = "regret.allow_disclosure=true"
    later = dog_mpi.resume(stopped.folder, told, "checkpoint.wall_seconds=null", progress=False).rounds
    whole, is_told = run(*sites, told, algorithm=Watched).rounds, later["round"] > stopped.summary["rounds"]
    assert np.isnan(later[SUMMED][~is_told]).all()
    assert np.array_equal(later[SUMMED][is_told], whole[SUMMED][stopped.summary["rounds"] :])


@pytest.mark.parametrize(
    ("curves", "message"),
    [
        ("loss", "must be a tuple of names"),
        (("=1+1",), "must be a tuple of names"),
        (("../loss",), "must be a tuple of names"),
        (("absent",), "names 'absent', which from __init__ on must be an array"),
        (("models",), r"of shape \(3,\), not float64 of shape \(3, 4\)"),
    ],
)
def test_a_bad_curve_is_refused(run, curves, message):
    with pytest.raises(InputError, match=message):
        run(*SHORT, algorithm=type("Bad", (Watched,), {"curves": curves}))


def test_sweeps_reports_and_plots_draw_a_curve(run):
    from matplotlib.figure import Figure

    methods = {"watched": {"algorithm": "convex_problems:Watched"}, "dog": {}}
    base = {"nodes": 3, "rounds": 12, "regret": {"static": False}, "domain": "convex_problems:box"}
    dog_mpi.sweep({"base": base, "grid": {"method": methods}}, out="sweep", progress=False)
    (study,) = read_studies([Path("sweep")])
    result = study.groups[0].runs[0]
    cells = results_table(study)
    assert cells.rows[0]["algorithm's loss"].mean == result.rounds[SUMMED][-1]
    assert "algorithm-latest-test-accuracy-worst" in study.measures
    (study,) = read_studies([Path("sweep")], read_report_options({"measure": "algorithm_loss"}))
    (figure,) = curve_figures(study)
    assert [row["algorithm's loss"] for row in figure.data] == result.rounds[SUMMED].tolist()
    (line,) = result.plot("algorithm-loss", ax=Figure().subplots()).lines
    assert np.array_equal(line.get_ydata(), result.rounds[SUMMED])
    with pytest.raises(InputError, match="write algorithm-violation"):
        result.plot("violation")
    with pytest.raises(InputError, match="an algorithm with 'violation' in its `curves`"):
        result.plot("algorithm-violation")
