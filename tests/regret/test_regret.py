import networkx as nx
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import oracle
from dog_mpi import InputError
from dog_mpi.config.schema import Data
from dog_mpi.data.streams.synthetic import SyntheticStream
from dog_mpi.kernels.threefry import Purpose
from dog_mpi.learning.losses import Logistic


def cvxpy_comparator(streams, budget, loss="logistic", outputs=1):
    import cvxpy as cp

    rounds, width = len(streams[0][1]), streams[0][0].shape[1]
    path, terms = cp.Variable((rounds, outputs * width)), []
    for features, labels in streams:
        own = path[: len(labels)]
        scores = cp.vstack(
            [cp.sum(cp.multiply(own[:, k * width : (k + 1) * width], features), axis=1) for k in range(outputs)]
        )
        terms.append(oracle.L2 / 2 * cp.sum_squares(own))
        if loss == "logistic":
            terms.append(cp.sum(cp.logistic(-cp.multiply(labels, scores[0]))))
        elif loss == "squared":
            terms.append(cp.sum_squares(scores[0] - labels) / 2)
        else:
            chosen = np.eye(outputs)[labels.astype(int)].T
            terms.append(cp.sum(cp.log_sum_exp(scores, axis=0)) - cp.sum(cp.multiply(chosen, scores)))
    length = cp.sum(cp.norm(path[1:] - path[:-1], axis=1))
    return cp.Problem(cp.Minimize(sum(terms)), [length <= budget]).solve(solver=cp.CLARABEL, canon_backend="SCIPY")


def assert_certified(facts, best):
    loss, gap = facts["dynamic_comparator_loss"], facts["dynamic_gap"]
    assert loss - gap - 1e-6 * best <= best <= loss + 1e-6 * best


@pytest.mark.parametrize("seed", range(6))
def test_dynamic_comparators_agree_with_cvxpy(run, seed):
    random = np.random.default_rng(seed)
    nodes, rounds, features = (int(random.integers(*limits)) for limits in ((1, 6), (2, 25), (1, 12)))
    result = run(
        nodes=nodes,
        rounds=rounds,
        seed=seed,
        data={"features": features, "beta": 0.7},
        regret={"path_budget": [3, 0.1, 500]},
    )
    for facts in result.summary["regret"]["budgets"]:
        assert facts["dynamic_converged"] and facts["dynamic_gap"] <= 1.1e-5 * facts["dynamic_comparator_loss"]
        assert_certified(
            facts, cvxpy_comparator(oracle.synthetic(nodes, rounds, features, seed, beta=0.7), facts["path_budget"])
        )
    assert result.rounds["dynamic_regret"][-1] == pytest.approx(result.summary["regret"]["dynamic"])
    assert result.rounds["dynamic_regret_500"][-1] == pytest.approx(result.summary["regret"]["budgets"][2]["dynamic"])


@pytest.mark.parametrize(("loss", "outputs", "features"), [("squared", 1, 3), ("softmax", 3, 2), ("softmax", 3, 6)])
def test_dynamic_comparators_for_other_losses_and_uneven_nodes(run, write, loss, outputs, features):
    values, labels = oracle.table(32, features)[0], np.random.default_rng(0).integers(3, size=32).astype(float)
    result = run(
        "nodes=3",
        f"data.path={write('a.csv', oracle.csv_text(values, labels))}",
        f"loss={loss}",
        "regret.path_budget=2",
        "step.size=0.05",
    )
    assert result.summary["regret"]["dynamic_converged"]
    assert_certified(result.summary["regret"], cvxpy_comparator(oracle.dealt(values, labels, 3), 2, loss, outputs))


def test_an_unfinished_solve_says_so_and_its_gap_still_holds(run):
    summary = run("nodes=3", "rounds=30", "data.beta=0.7", "regret={path_budget: 20, max_passes: 2}").summary
    assert not summary["regret"]["dynamic_converged"] and "did not reach its tolerance" in summary["notes"][-1]
    assert_certified(summary["regret"], cvxpy_comparator(oracle.synthetic(3, 30, beta=0.7), 20))


def test_no_budget_is_the_static_case(run):
    regret = run("nodes=4", "rounds=50", "regret.path_budget=[0, 1e-9]").summary["regret"]
    assert regret["dynamic"] == regret["static"]
    assert regret["budgets"][1]["dynamic"] == pytest.approx(regret["static"], rel=1e-6)


def test_wide_data_needs_no_hessian(run):
    regret = run("nodes=3", "rounds=30", "data={features: 140, beta: 0.9}").summary["regret"]
    best = oracle.static_comparator(oracle.synthetic(3, 30, 140, beta=0.9))[0]
    assert regret["static_converged"] and regret["static_comparator_loss"] == pytest.approx(best, rel=1e-8)


def test_curves_of_regret_and_disagreement(run):
    result, streams = run("nodes=5", "rounds=100"), oracle.synthetic(5, 100)
    losses, played = oracle.learn(streams, [oracle.metropolis(nx.cycle_graph(5))])
    best = oracle.static_comparator(streams)[1]
    theirs = sum(
        np.logaddexp(0, -labels * (features @ best)) + oracle.L2 / 2 * best @ best for features, labels in streams
    )
    np.testing.assert_allclose(result.rounds["static_regret"], np.cumsum(losses.sum(axis=1) - theirs), atol=1e-4)
    probed = np.flatnonzero(np.isfinite(result.rounds["disagreement"]))
    assert (probed + 1).tolist() == [1, 8, 16, 24, 32, 48, 64, 100]
    np.testing.assert_allclose(
        result.rounds["disagreement"][probed], np.sqrt(played[probed].var(axis=1).sum(axis=1)), atol=1e-9
    )


def test_the_papers_regret_uses_a_comparator_from_other_draws(run):
    summary = run("nodes=3", "rounds=60", "data.beta=0.5", "regret={independent_draws: 2, path_budget: 1}").summary
    stream = SyntheticStream(Data(features=10, beta=0.5, batch=2), np.arange(3), 0, Purpose.INDEPENDENT_SAMPLES)
    fresh = stream.read_rounds(0, 60)
    best = oracle.static_comparator(list(zip(fresh.features, fresh.labels, strict=True)))[1]
    loss = (
        sum(np.logaddexp(0, -y * (a @ best)).sum() for a, y in oracle.synthetic(3, 60, beta=0.5))
        + 90 * oracle.L2 * best @ best
    )
    regret = summary["regret"]
    assert regret["independent"]["static"] == pytest.approx(summary["total_loss"] - loss, abs=1e-4)
    assert regret["independent"]["static"] < regret["static"] and regret["independent"]["dynamic"] < regret["dynamic"]


def test_the_bound_is_the_papers_formula_and_is_withheld_where_it_does_not_apply(run):
    summary = run("nodes=5", "rounds=100", "regret.path_budget=2").summary
    G, sigma, R, L = (summary["regret"]["bound"][name] for name in ("G", "sigma", "R", "L"))
    C = (L + 1.8 * L**2) / (1 - summary["rho"]) ** 2 + 2 * L
    expected = 20 * 0.3 * 500 * G**2 + 30 * sigma**2 + C * 500 * 0.09 * G**2 + 5 * (8 * R**0.5 + R) / 0.6
    assert summary["regret"]["bound"]["value"] == pytest.approx(expected)
    assert np.sqrt(np.mean([a[0] @ a[0] / 4 for a, _ in oracle.synthetic(5, 1)])) <= G * (1 + 1e-12)
    assert "rho = 1" in run("nodes=5", "rounds=10", "topology=disconnected").summary["regret"]["bound"]["why_none"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["loss.l2=0"], "needs loss.l2 > 0"),
        (["data.path=site-{node}.csv"], "allow_disclosure"),
        (["data.stream=plugins_for_tests:paper_stream"], "allow_disclosure"),
        (["data.features=5000"], "the limits are"),
    ],
)
def test_dynamic_regret_is_refused_up_front(run, words, message):
    with pytest.raises(InputError, match=message):
        run("regret.path_budget=1", *words)


@pytest.mark.parametrize("l2", [0.001, 0])
@pytest.mark.parametrize("features", [6, 140])
@pytest.mark.parametrize("domain", ["{name: ball, radius: 0.3}", "{name: ball, radius: 1.5}", "simplex"])
def test_comparators_on_a_domain_agree_with_cvxpy(run, domain, features, l2):
    import cvxpy as cp

    result = run(
        "nodes=3", "rounds=30", f"data={{features: {features}, beta: 0.7}}", f"domain={domain}", f"loss.l2={l2}"
    )
    a, y = map(np.concatenate, zip(*oracle.synthetic(3, 30, features, beta=0.7), strict=True))
    x, radius = cp.Variable(features), result.config.domain.radius
    within = [x >= 0, cp.sum(x) == 1] if domain == "simplex" else [cp.norm(x) <= radius]
    total = cp.sum(cp.logistic(-cp.multiply(y, a @ x))) + 45 * l2 * cp.sum_squares(x)
    best, regret = cp.Problem(cp.Minimize(total), within).solve(solver=cp.CLARABEL), result.summary["regret"]
    assert regret["static_converged"] and regret["static_comparator_loss"] == pytest.approx(best, rel=1e-6)
    assert regret["static_gap"] < 1e-5 * best and regret["bound"]["R"] == (2 if domain == "simplex" else 4 * radius**2)


def test_global_regret_scores_every_model_on_every_sample(run):
    result, streams = (
        run("nodes=4", "rounds=30", "data.batch=2", "regret.global_loss=true"),
        oracle.synthetic(4, 30, batch=2),
    )
    played, (best_loss, _) = (
        oracle.learn(streams, [oracle.metropolis(nx.cycle_graph(4))], batch=2)[1],
        oracle.static_comparator(streams),
    )
    a, y = (np.array(part).reshape(4, 30, 2, -1) for part in zip(*streams, strict=True))
    losses = np.logaddexp(0, -y * np.einsum("jtsd,tid->jtsi", a, played[:-1])).sum(axis=(0, 2))
    running = (losses + 4 * oracle.L2 * (played[:-1] ** 2).sum(axis=2)).cumsum(axis=0)
    np.testing.assert_allclose(result.nodes["global_regret"], running[-1] - best_loss, rtol=1e-7)
    assert result.summary["regret"]["global_worst"] == pytest.approx(running[-1].max() - best_loss)
    above_mean = result.rounds["global_regret_worst"] - result.rounds["global_regret_mean"]
    np.testing.assert_allclose(above_mean, running.max(axis=1) - running.mean(axis=1), atol=1e-10)


def test_regret_against_the_true_path_and_against_a_given_one(run):
    from dog_mpi.data.streams.drift import DriftStream

    words = "nodes=3", "rounds=50", "data={source: drift, path_length: 4}", "output.models_every=1"
    first = run(*words)
    stream = DriftStream(first.config.data, np.arange(3), 0, all_nodes=3, rounds=50, l2=oracle.L2, is_regression=False)
    path, block = stream.true_path(0, 50), stream.read_rounds(0, 50)
    theirs = np.logaddexp(0, -block.labels * (block.features * path).sum(axis=2)) + oracle.L2 / 2 * (path**2).sum(
        axis=1
    )
    expected = np.cumsum(3 * first.rounds["loss"] - theirs.sum(axis=0))
    np.testing.assert_allclose(first.rounds["true_path_regret"], expected, atol=1e-10)
    played = np.array([0 * first.models, *first.history.values()])[:-1]
    np.testing.assert_allclose(
        first.rounds["tracking_error"], np.linalg.norm(played - path[:, None], axis=2).mean(axis=1)
    )
    np.savetxt("path.csv", path, delimiter=",")
    regret = run(*words, "regret.comparator=path.csv").summary["regret"]
    assert (regret["given"], regret["given_path_length"]) == pytest.approx((expected[-1], 4))
    np.save("zero.npy", 0 * path[0])
    np.savetxt("zero.csv", 0 * path[0])
    for name in ("zero.npy", "zero.csv"):
        regret = run(*words, f"regret.comparator={name}").summary["regret"]
        assert regret["given_comparator_loss"] == pytest.approx(150 * np.log(2))
    with pytest.raises(InputError, match="a row for each of the 49 rounds"):
        run(*words, "regret.comparator=path.csv", "rounds=49")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["regret.global_loss=true", "data.path=site-{node}.csv"], "allow_disclosure"),
        (["regret.global_loss=true", "nodes=100000"], "hours"),
        (["regret.path_budget=1", "domain=ball"], "cannot be solved on a domain"),
    ],
)
def test_a_regret_that_cannot_be_measured_is_refused_up_front(run, words, message):
    with pytest.raises(InputError, match=message):
        run(*words)


def test_a_warm_start_from_a_subsample_finds_the_same_comparator(run):
    result = run("nodes=500", "rounds=400")
    regret = result.summary["regret"]
    a, y = map(np.concatenate, zip(*oracle.synthetic(500, 400), strict=True))
    x = (
        LogisticRegression(C=1 / (oracle.L2 * len(y)), fit_intercept=False, solver="newton-cholesky", tol=1e-12)
        .fit(a, y)
        .coef_[0]
    )
    best = np.logaddexp(0, -y * (a @ x)).sum() + len(y) * oracle.L2 / 2 * x @ x
    assert regret["static_comparator_loss"] == pytest.approx(best, rel=1e-10) and regret["static_passes"] <= 4
    theirs = (np.logaddexp(0, -y * (a @ x)) + oracle.L2 / 2 * x @ x).reshape(500, 400).sum(axis=0).cumsum()
    ours = 500 * result.rounds["round"] * result.rounds["average_loss"]
    np.testing.assert_allclose(ours - result.rounds["static_regret"], theirs, rtol=1e-5)


class Counted(Logistic):
    values = curvatures = 0

    def value(self, scores, labels):
        Counted.values += labels.size
        return super().value(scores, labels)

    def curvature(self, scores, labels):
        Counted.curvatures += labels.size
        return super().curvature(scores, labels)


def test_static_regret_reads_drifting_samples_little_more_than_three_times(run):
    nodes, rounds = 2500, 400
    result = run(f"nodes={nodes}", f"rounds={rounds}", "data={source: drift, features: 4}", loss=Counted)
    assert result.summary["regret"]["static_gap"] < 1e-12 * result.summary["regret"]["static_comparator_loss"]
    # The loop and the true path take the loss once each.
    assert Counted.values / (nodes * rounds) < 2 + 3.4 and Counted.curvatures / (nodes * rounds) < 2.4
