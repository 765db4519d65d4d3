"""What the ranks do together once the rounds and the evaluation are over."""

from typing import Any

import numpy as np

from dog_mpi import results
from dog_mpi.comm.sums.masked import Tally
from dog_mpi.engine.outer_loops.snapshots import loop_state
from dog_mpi.engine.recorders import root_values
from dog_mpi.engine.recorders.base import Recorder
from dog_mpi.engine.setup.assembly import BaseRun, Run
from dog_mpi.engine.storage.checkpoints import Checkpoints
from dog_mpi.engine.storage.teamwork import remove_folder
from dog_mpi.graphs.layout import Layout
from dog_mpi.results.findings import Columns, Findings
from dog_mpi.results.initial_values import write_initial_values
from dog_mpi.support.files import digest, writing


def conclude(
    run: Run, recorders: list[Recorder], checkpoints: Checkpoints, finished: bool, more: list[Findings], began: float
) -> dict[str, Any] | None:
    """Each rank writes its models and reports its nodes; rank 0 writes the rest, and returns the summary."""
    team, loop = run.team, run.loop
    further = {name: array for name, array in loop_state(run).items() if name not in loop.models.save()}
    with team.counting("evaluation"):
        links = _links(run) if run.config.output.measure_links and finished else None
        fingerprint = _fingerprint(run)
    own_columns = {name: np.where(run.may_tell, own, np.nan) for name, own in team.on_all(loop.node_columns).items()}
    own_values = {name: column for recorder in recorders for name, column in recorder.node_values().items()}
    for recorder in recorders:
        recorder.flush()
    with team.counting("reports"):
        node_values, columns = gathered(run, own_values), gathered(run, own_columns)

    def find(layout: Layout) -> list[Findings]:
        from dog_mpi.engine.finish.blow_up import refuse_blow_up
        from dog_mpi.engine.finish.description import description_of, description_of_data

        if links and "work_seconds" in node_values:
            from dog_mpi.engine.finish.links import time_word

            slowest_rank = np.bincount(layout.owners, node_values["work_seconds"]).max()
            links["suggested"] += " " + time_word("network.compute", slowest_rank)
        values = node_values | root_values(recorders)
        if finished:
            refuse_blow_up(run, values)
        return [
            description_of(run, layout, finished, began, description_of_data(run, checkpoints.notes)),
            *(recorder.findings(values) for recorder in recorders),
            *more,
            Findings({"communication": {"links": links}, "data": {"fingerprint": fingerprint}}, nodes=columns),
        ]

    @writing(f"the models in {run.folder}")
    def write_models() -> None:
        own = run.hosting.nodes, loop.models.current(), further, run.dataset.scaling
        results.write_models(run.folder, team.rank, *own, run.is_owner_only)

    @writing(f"the results in {run.folder}")
    def write(findings: list[Findings]) -> dict[str, Any]:
        from dog_mpi.engine.finish.result_files import write_results
        from dog_mpi.results.preparation import write_preparation

        write_preparation(run.folder, run.dataset, run.is_owner_only)
        if run.config.checkpoint.allow_changed_code and (run.folder / results.INITIAL).exists():
            write_initial_values(run.folder, run.family)  # The results are those of the code as it is now.
        return write_results(run.folder, findings)

    findings = team.on_root_with(run.layout, find)
    team.on_all(write_models)
    for recorder in recorders:
        recorder.write()
    summary = team.on_root_with(findings, write)
    if finished:
        checkpoints.discard()
        remove_folder(team, run.folder / results.PREDICTED)
    return summary


def _links(run: Run) -> dict[str, Any] | None:
    from dog_mpi.engine.finish.links import measure_links  # Few runs need it.

    return measure_links(run.team, run.config, run.hosting.graphs, run.layout, run.loop.channels.opened[0].row_bytes)


def gathered(run: BaseRun, own: Columns) -> Columns:
    """All nodes' values in node order, on rank 0."""
    by_rank = run.team.gather(own)
    if run.layout is None:
        return {}
    places = run.layout.gathered_places()
    return {name: np.concatenate([columns.pop(name) for columns in by_rank])[places] for name in list(own)}


def _fingerprint(run: Run) -> str | None:
    """Of the data's content, on rank 0."""
    if (checksums := run.dataset.stream.checksums()) is None:
        return None if run.dataset.fingerprint is None else digest(run.dataset.fingerprint)
    played = checksums.reshape(len(checksums), -1)[:, -1]
    terms = (played * (2 * run.hosting.nodes + 1) % (1 << 28))[:, None]  # It matters which node had which.
    return digest(run.masked.on_root(Tally(1).add(terms)).tolist())
