"""After the last round: regret, the paper's bound, and scores on held-out data."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from dog_mpi.arrays import Array
from dog_mpi.comm.masked import MaskedSum
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.data.stream import TILE_VALUES, Stream
from dog_mpi.engine.probes import Probe
from dog_mpi.engine.reducer import Curve
from dog_mpi.errors import OutOfRangeError
from dog_mpi.regret import comparators
from dog_mpi.regret.bound import ASSUMPTIONS, Constants, regret_bound
from dog_mpi.regret.objective import Objective, Problem

NO_REGRET = dict.fromkeys(["static", "static_comparator_loss", "dynamic", "dynamic_comparator_loss", "dynamic_gap"])


class Regrets(NamedTuple):
    facts: dict[str, Any]
    columns: dict[str, Array]  # For rounds.csv.
    comparator_norm: float = 0.0


def no_regret(reason: str | None) -> Regrets:
    return Regrets(NO_REGRET | {"why_none": reason}, {})


def measure_regret(
    team: Team, masked: MaskedSum, config: Config, problem: Problem, curve: Curve, before_pass: Callable[[], None]
) -> Regrets | None:
    """On rank 0; the other ranks serve it and get None."""
    settings = config.regret
    if not settings.static and not settings.budgets:
        return no_regret(None)
    if not problem.stream.replayable:
        return no_regret("a comparator needs a second look at the samples, and data.replayable is false")
    objective = Objective(team, masked, problem, before_pass)
    try:
        on_fresh_draws = None
        if settings.independent_draws:
            fresh = Objective(team, masked, independent_problem(config, problem), before_pass)
            on_fresh_draws = fresh.lead(lambda: comparators.fit_all(fresh, settings))
        return objective.lead(lambda: _regrets(objective, config, curve, on_fresh_draws))
    except OutOfRangeError as error:
        return no_regret(str(error))


def independent_problem(config: Config, problem: Problem) -> Problem:
    from dog_mpi.data.synthetic import SyntheticStream
    from dog_mpi.kernels.threefry import Purpose

    options = replace(config.data, batch=problem.batch * config.regret.independent_draws)
    stream = SyntheticStream(options, problem.stream.nodes, config.seed, Purpose.INDEPENDENT_SAMPLES)
    return problem._replace(stream=stream, batch=options.batch)


def _regrets(objective: Objective, config: Config, curve: Curve, on_fresh_draws: comparators.Fits | None) -> Regrets:
    settings, table = config.regret, curve.table()
    fits = comparators.fit_all(objective, settings)
    facts = NO_REGRET | comparators.regret_facts(fits, settings, curve["total_loss"], lambda fit: fit.loss)
    if on_fresh_draws:
        facts["independent"] = comparators.regret_facts(
            on_fresh_draws, settings, curve["total_loss"], lambda fit: comparators.loss_on(objective, fit)
        )
    names = {"static_regret": 0.0}
    for place, budget in enumerate(settings.budgets):
        names[f"dynamic_regret_{budget:g}" if place else "dynamic_regret"] = budget
    rounds = table["round"].astype(int)
    columns = {
        name: table["total_loss"] - comparators.cumulative_losses(objective, fits[budget], rounds)
        for name, budget in names.items()
    }
    return Regrets(facts, columns, max(float(np.linalg.norm(fit.models, axis=-1).max()) for fit in fits.values()))


def bound_facts(
    config: Config,
    problem: Problem,
    probes: list[Probe],
    regrets: Regrets,
    step: float,
    rho: float | None,
    graph_kind: str,
) -> dict[str, Any]:
    if not probes or problem.loss.max_curvature is None:
        return {"value": None, "why_none": "the loss states no max_curvature, or the models were too large to probe"}
    largest = Probe(*np.max(probes, axis=0).tolist())
    constants = Constants(
        G=largest.gradient,
        sigma=largest.noise,
        R=4 * max(largest.model, regrets.comparator_norm) ** 2,
        L=problem.loss.max_curvature * largest.sample**2 + problem.l2,
    )
    gossip, budget = config.gossip, next(iter(config.regret.budgets), 0.0)
    departures = {
        "another algorithm than dog": config.algorithm.name != "dog",
        "a decaying step": config.step.schedule == "inverse-sqrt",
        "a changing graph, skipped rounds or a codec": (graph_kind, gossip.every, gossip.codec)
        != ("static", 1, "none"),
        "mini-batches or after-update scoring": problem.batch > 1 or config.scoring != "before-update",
        "rho = 1, or an unknown rho": rho is None or rho >= 1,
    }
    facts = constants._asdict() | {"path_budget": budget, "assumptions": ASSUMPTIONS}
    if reason := next((name for name, applies in departures.items() if applies), None):
        return facts | {"value": None, "why_none": f"the theorem does not cover {reason}"}
    return facts | {"value": regret_bound(constants, problem.nodes, problem.rounds, step, rho or 0.0, budget)}


def score_held_out(stream: Stream, rows: int, models: Array, problem: Problem) -> Array:
    """Each model's average loss, with the penalty as in training, and its quality: (2, models)."""
    totals = np.zeros((2, len(models)))
    for tiles in stream.groups(rows, 1):
        for _, tile in tiles:
            size = max(1, 8 * TILE_VALUES // (tile.labels.size * problem.outputs))
            for start in range(0, len(models), size):
                chosen = slice(start, start + size)
                scores = tile.scores(models[chosen].reshape(-1, stream.width)).reshape(
                    tile.labels.size, -1, problem.outputs
                )
                labels = np.broadcast_to(tile.labels.T, scores.shape[:2])
                totals[0, chosen] += problem.loss.value(scores, labels).sum(axis=0)
                totals[1, chosen] += problem.loss.quality(scores, labels).sum(axis=0)
    totals /= rows
    totals[0] += problem.l2 / 2 * (models * models).sum(axis=1)
    return totals
