"""The results of a user's own loop."""

from dataclasses import replace
from typing import Any

import numpy as np

from dog_mpi import results
from dog_mpi.data.columns.scaling import Scaling
from dog_mpi.engine.finish.conclusion import gathered
from dog_mpi.engine.outer_loops.snapshots import loop_state
from dog_mpi.engine.own_loop.run import OwnRun
from dog_mpi.engine.recorders import root_values
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.engine.recorders.curve import row_stride
from dog_mpi.errors import listing
from dog_mpi.graphs.layout import Layout
from dog_mpi.results.curves import is_held_out
from dog_mpi.results.findings import Findings
from dog_mpi.support.files import writing


def conclude(run: OwnRun, recorders: list[Recorder[Any]], began: float) -> None:
    """All ranks call it together."""
    team, loop, row = run.team, run.loop, run.family.row
    run.family.read(loop.buffers[0])
    state = {name: array for name, array in loop_state(run).items() if name not in loop.models.save()}
    state["buffers"] = run.family.stored_buffers()[None]
    for recorder in recorders:
        recorder.end_rounds(True)
    own_values = {name: column for recorder in recorders for name, column in recorder.node_values().items()}
    own_values["is_finite"] = np.isfinite(row.min(axis=1)) & np.isfinite(row.max(axis=1))
    for recorder in recorders:
        recorder.flush()
    with team.counting("reports"):
        node_values, columns = gathered(run, own_values), gathered(run, team.on_all(loop.node_columns))

    def find(layout: Layout) -> list[Findings]:
        from dog_mpi.engine.finish.description import description_of

        values = node_values | root_values(recorders)
        facts = {
            "data": {
                "source": run.config.data.source,
                "start": run.start_checksum,
                "frozen": run.family.frozen_checksum(),
            },
            # An algorithm gets the optimizer's update in place of a gradient.
            "sends": loop.chosen.audience.receives(loop.chosen.kind.sends).replace("gradient", "update"),
            "optimizer": run.optimizers.description,
            "communication": {"links": None},
        }
        diverged = np.flatnonzero(~values["is_finite"]).tolist()
        notes = [f"the final model of node {listing(diverged)} is not finite"] * bool(diverged)
        found = [recorder.findings(values) for recorder in recorders]
        description = description_of(run, layout, True, began, Findings(facts, notes=notes))
        return _thinned([description, *found, Findings(nodes=columns)])

    @writing(f"the models in {run.folder}")
    def write_models() -> None:
        results.write_models(run.folder, team.rank, run.hosting.nodes, row, state, Scaling(), owner_only=True)

    @writing(f"the results in {run.folder}")
    def write(findings: list[Findings]) -> None:
        from dog_mpi.engine.finish.result_files import write_results

        write_results(run.folder, findings)

    findings = team.on_root_with(run.layout, find)
    team.on_all(write_models)
    for recorder in recorders:
        recorder.write()
    team.on_root_with(findings, write)


def _thinned(findings: list[Findings]) -> list[Findings]:
    """To the rows that a run of this length has: every so many rounds, those with held-out scores, and the last."""
    columns = {name: column for one in findings for name, column in one.rounds.items()}
    rounds = columns["round"]
    is_kept = (rounds % row_stride(len(rounds)) == 0) | (rounds == len(rounds))
    for name in columns:
        is_kept |= is_held_out(name) and ~np.isnan(columns[name])
    return [replace(one, rounds={name: own[is_kept] for name, own in one.rounds.items()}) for one in findings]
