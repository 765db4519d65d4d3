"""After the last round: regret, and the paper's bound."""

from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from dog_mpi.comm.sums.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.engine.recorders.base import Findings
from dog_mpi.engine.recorders.curve import Curve
from dog_mpi.engine.recorders.global_loss import GlobalLoss, check_global_loss
from dog_mpi.engine.recorders.probes import Probe
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.setup.distribution import Layout
from dog_mpi.errors import InputError
from dog_mpi.learning.steps import departure_from_theory, rho_of_a_round
from dog_mpi.regret import comparators
from dog_mpi.regret.bound import ASSUMPTIONS, Constants, regret_bound
from dog_mpi.regret.given import read_comparator
from dog_mpi.regret.objective import Objective, Problem, Supervisor

NO_REGRET = dict.fromkeys(["static", "static_comparator_loss", "dynamic", "dynamic_comparator_loss", "dynamic_gap"])
NOT_REPLAYABLE = "a comparator needs a second look at the samples, and data.replayable is false"


class Regrets(NamedTuple):
    section: Findings
    comparator_norm: float = 0.0


def no_regret(reason: str | None, notes: list[str] | None = None) -> Regrets:
    return Regrets(Findings({"regret": NO_REGRET | {"why_none": reason}}, notes=notes or []))


def check_regret(config: Config, problem: Problem, team: Team) -> None:
    """Refuse now what could not be measured after the last round."""
    keys = config.regret
    if (keys.global_loss or keys.comparator) and not problem.stream.replayable:
        raise InputError(f"regret.{'global_loss' if keys.global_loss else 'comparator'}: {NOT_REPLAYABLE}")
    if keys.global_loss:
        check_global_loss(problem, team.size)
    if keys.comparator and team.is_root:
        read_comparator(keys.comparator, config.rounds, problem.parameters)
    if any(keys.budgets) and problem.stream.replayable:
        comparators.check_dynamic(problem)
        if keys.independent_draws:
            comparators.check_dynamic(independent_problem(config, problem))


def measure_regret(
    team: Team,
    masked: MaskedSum,
    config: Config,
    problem: Problem,
    curve: Curve,
    global_loss: GlobalLoss | None,
    supervisor: Supervisor,
) -> Regrets | None:
    """On rank 0; the other ranks serve it and get None."""
    keys = config.regret
    fits = bool(keys.static or keys.budgets or keys.global_loss)
    if not (fits or keys.comparator or problem.stream.true_path(0, 1) is not None):
        return no_regret(None)
    if reason := _obstacle(config, problem):
        return no_regret(reason)
    objective = Objective(team, masked, problem._replace(stream=problem.stream.replay()), supervisor)

    def solve() -> Regrets:
        regrets = _fitted(objective, config, curve, global_loss, on_fresh_draws) if fits else no_regret(None)
        _add_known_paths(regrets.section, objective, config, curve)
        return regrets

    try:
        on_fresh_draws = None
        if keys.independent_draws and fits:
            fresh = Objective(team, masked, independent_problem(config, problem), supervisor)
            on_fresh_draws = fresh.lead(lambda: comparators.fit_all(fresh, keys))
        return objective.lead(solve)
    except InputError as error:  # The run itself is sound, and must not be lost.
        return no_regret(str(error), [f"there is no regret: {error}"])


def _obstacle(config: Config, problem: Problem) -> str | None:
    privacy = config.privacy
    if not problem.stream.replayable:
        return NOT_REPLAYABLE
    if not privacy.report_losses:
        return "privacy.report_losses is false"
    if privacy.epsilon is not None and config.data.is_private and not config.regret.allow_disclosure:
        return "comparators are fitted without noise and sent to all ranks; see regret.allow_disclosure"
    return None


def independent_problem(config: Config, problem: Problem) -> Problem:
    from dog_mpi.data.streams.synthetic import SyntheticStream
    from dog_mpi.kernels.threefry import Purpose
    from dog_mpi.results import rounds_before

    options = replace(config.data, batch=config.data.batch * config.regret.independent_draws)
    nodes, first_round = problem.stream.nodes, rounds_before(config.start_from)
    return problem._replace(
        stream=SyntheticStream(options, nodes, config.seed, Purpose.INDEPENDENT_SAMPLES, first_round)
    )


def _fitted(
    objective: Objective,
    config: Config,
    curve: Curve,
    global_loss: GlobalLoss | None,
    on_fresh_draws: comparators.Fits | None,
) -> Regrets:
    keys, table = config.regret, curve.table()
    fits = comparators.fit_all(objective, keys)
    facts: dict[str, Any] = NO_REGRET | comparators.regret_facts(fits, keys, curve["total_loss"], lambda fit: fit.loss)
    if on_fresh_draws:
        facts["independent"] = comparators.regret_facts(
            on_fresh_draws, keys, curve["total_loss"], lambda fit: comparators.loss_on(objective, fit)
        )
    names = {"static_regret": 0.0}
    for place, budget in enumerate(keys.budgets):
        names[f"dynamic_regret_{budget:g}" if place else "dynamic_regret"] = budget
    rounds = table["round"].astype(int)
    theirs = {name: comparators.cumulative_losses(objective, fits[budget], rounds) for name, budget in names.items()}
    section = Findings({"regret": facts}, {name: table["total_loss"] - losses for name, losses in theirs.items()})
    if global_loss:
        section.nodes["global_regret"] = regrets = global_loss.totals - fits[0.0].loss
        facts |= {"global_worst": float(regrets.max()), "global_mean": float(regrets.mean())}
        for name in ("worst", "mean"):
            section.rounds[f"global_regret_{name}"] = global_loss.curve.table()[name] - theirs["static_regret"]
    if not facts["static_converged"]:
        section.notes.append("the static comparator did not reach its tolerance")
    section.notes += [
        f"the comparator for M = {one['path_budget']:g} did not reach its tolerance: "
        f"the regret may be up to {one['dynamic_gap']:.3g} larger"
        for one in facts["budgets"]
        if not one["dynamic_converged"] and one["dynamic_gap"] is not None
    ]
    return Regrets(section, max(float(np.linalg.norm(fit.models, axis=-1).max()) for fit in fits.values()))


def _add_known_paths(section: Findings, objective: Objective, config: Config, curve: Curve) -> None:
    """Regret against the source's true path, and against the user's own comparator."""
    problem, table, facts = objective.problem, curve.table(), section.facts["regret"]
    rounds, losses = table["round"].astype(int), {}
    if problem.stream.true_path(0, 1) is not None:
        losses["true_path"] = objective.path_losses(None).cumsum()[rounds - 1]
    if config.regret.comparator:
        path = read_comparator(config.regret.comparator, problem.rounds, problem.parameters)
        is_fixed = len(path) == 1
        losses["given"] = (
            objective.losses_up_to(path[0], rounds) if is_fixed else objective.path_losses(path).cumsum()[rounds - 1]
        )
        facts["given_path_length"] = float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())
    for name, theirs in losses.items():
        section.rounds[f"{name}_regret"] = table["total_loss"] - theirs
        facts |= {name: curve["total_loss"] - float(theirs[-1]), f"{name}_comparator_loss": float(theirs[-1])}


def bound_facts(
    config: Config,
    problem: Problem,
    probes: list[Probe],
    regrets: Regrets,
    step: float,
    layout: Layout | None,
    loop: RoundLoop,
) -> dict[str, Any]:
    assert layout is not None
    if not probes or problem.loss.max_curvature is None:
        return {"value": None, "why_none": "the loss states no max_curvature, or the models were not probed"}
    largest = Probe(*np.max(probes, axis=0).tolist())
    constants = Constants(
        G=largest.gradient,
        sigma=largest.noise,
        R=problem.domain.squared_diameter if problem.domain else 4 * max(largest.model, regrets.comparator_norm) ** 2,
        L=problem.loss.max_curvature * largest.sample**2 + problem.l2,
    )
    rho, budget = rho_of_a_round(config, layout.rho), next(iter(config.regret.budgets), 0.0)
    departure = departure_from_theory(config)
    departures = {
        # A subclass does not inherit the proof.
        "another algorithm than dog": not vars(loop.chosen.kind).get("has_regret_bound"),
        "a decaying step": config.step.schedule == "inverse-sqrt",
        str(departure): departure,
        "a changing graph or a codec": layout.graph["kind"] != "static" or config.gossip.codec != "none",
        "mini-batches or after-update scoring": problem.stream.batch > 1 or config.scoring != "before-update",
        "clipped and noisy gradients": config.privacy.epsilon is not None,
        "nodes that start from different models": config.start_from,
        "rho = 1, or an unknown rho": rho is None or rho >= 1,
    }
    facts = constants._asdict() | {"path_budget": budget, "assumptions": ASSUMPTIONS}
    if reason := next((name for name, applies in departures.items() if applies), None):
        return facts | {"value": None, "why_none": f"the theorem does not cover {reason}"}
    return facts | {"value": regret_bound(constants, problem.nodes, problem.rounds, step, rho or 0.0, budget)}
