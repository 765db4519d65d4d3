"""What the ranks do together once the rounds and the comparators are over."""

from typing import Any

import numpy as np

from dog_mpi import results
from dog_mpi.comm.link_fit import measure_links
from dog_mpi.comm.sums.masked import Tally
from dog_mpi.engine.outer_loops.block_loop import Rounds
from dog_mpi.engine.recorders.base import Columns, Findings
from dog_mpi.engine.recorders.regret import Regrets, bound_facts
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.support.files import digest, writing


def conclude(
    run: Run, rounds: Rounds, finished: bool, regrets: Regrets | None, sections: list[Findings], began: float
) -> dict[str, Any] | None:
    """Each rank writes its models and reports its nodes; rank 0 writes the rest, and returns the summary."""
    team, loop, state = run.team, run.loop, rounds.loop_state()
    further = {name: array for name, array in state.items() if name not in ("algorithm.models", "scales", "squares")}
    write_models = writing(f"the models in {run.folder}")(results.write_models)
    team.on_all(lambda: write_models(run.folder, team.rank, run.hosting.nodes, loop.current_models(), further))
    with team.counting("evaluation"):
        links = measure_links(team, run.hosting.graphs[0]) if run.config.output.measure_links and finished else None
        fingerprint = _fingerprint(run)
    own_columns = team.on_all(loop.node_columns)
    own_values = {name: column for recorder in run.recorders for name, column in recorder.node_values().items()}
    for recorder in run.recorders:
        recorder.flush()
    with team.counting("reports"):
        values, columns = _gathered(run, own_values), _gathered(run, own_columns)

    @writing(f"the results in {run.folder}")
    def write() -> dict[str, Any]:
        from dog_mpi.engine.finish.summary import opening, write_results

        assert regrets is not None
        bound = bound_facts(
            run.config, run.problem(rounds.done), run.probes.records, regrets, run.steps.size, run.layout, loop
        )
        losses, *measures = (recorder.section(values) for recorder in run.recorders)
        facts = {"regret": {"bound": bound}, "communication": {"links": links}, "data": {"fingerprint": fingerprint}}
        first = opening(run, rounds, finished, began)
        last = Findings(facts, nodes=columns)
        summary = write_results(run, [first, losses, regrets.section, *measures, run.losses.costs(), *sections, last])
        if finished:
            rounds.checkpoints.discard()
        return summary

    return team.on_root(write)


def _gathered(run: Run, own: Columns) -> Columns:
    """All nodes' values in node order, on rank 0."""
    by_rank = run.team.gather(own)
    if run.layout is None:
        return {}
    places = np.argsort(np.argsort(run.layout.owners, kind="stable"))
    return {name: np.concatenate([columns.pop(name) for columns in by_rank])[places] for name in list(own)}


def _fingerprint(run: Run) -> str | None:
    """Of the data's content, on rank 0."""
    if (checksums := run.source.stream.checksums()) is None:
        return None if run.source.fingerprint is None else digest(run.source.fingerprint)
    terms = (checksums * (2 * run.hosting.nodes + 1) % (1 << 28))[:, None]  # It matters which node had which.
    return digest(run.masked.on_root(Tally(1).add(terms)).tolist())
