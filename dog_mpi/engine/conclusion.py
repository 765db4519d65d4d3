"""What the ranks do together once the rounds and the comparators are over."""

from typing import Any

import numpy as np

from dog_mpi import results
from dog_mpi.arrays import Array
from dog_mpi.comm.link_fit import measure_links
from dog_mpi.comm.masked import Tally
from dog_mpi.engine.evaluation import Regrets, score_held_out
from dog_mpi.engine.run import Run
from dog_mpi.files import writing


def conclude(
    run: Run, finished: bool, regrets: Regrets | None, seconds: dict[str, float], began: float
) -> dict[str, Any] | None:
    """Each rank writes its models and reports its nodes; rank 0 writes the rest, and returns the summary."""
    team, loop = run.team, run.loop
    run.flush_probes()
    team.on_all(writing("the models")(lambda: results.write_models(run.folder, team.rank, run.seat.nodes, loop.models)))
    with team.counting("evaluation"):
        node_scores, mean_model_scores = _held_out_scores(run)
        links = measure_links(team, run.seat.turns[0]) if run.config.output.measure_links and finished else None
    with team.counting("reports"):
        latencies = loop.clock.latencies()
        team.sum_on_root(latencies)
        by_rank = team.gather((np.vstack([loop.node_totals, node_scores]), loop.clock.split()))

    @writing("the results")
    def write() -> dict[str, Any]:
        from dog_mpi.engine.summary import Outcome, write_outcome

        assert regrets is not None
        status = "done" if finished else "stopped"
        return write_outcome(
            run, Outcome(status, regrets, seconds, by_rank, latencies, mean_model_scores, links, began)
        )

    return team.on_root(write)


def _held_out_scores(run: Run) -> tuple[Array, Array | None]:
    """The hosted nodes' scores and, on rank 0, the mean model's."""
    models = run.loop.models
    if run.source.held_out is None:
        return np.empty((0, len(models))), None
    mean = run.masked.on_root(Tally(models.shape[1]).add(models)) / run.nodes
    scored = np.vstack([models, mean]) if run.team.is_root else models
    scores = score_held_out(*run.source.held_out[:2], scored, run.problem(run.loop.done))
    return scores[:, : len(models)], scores[:, -1]
