"""What was run, and on what: the part of the results that no recorder measures."""

import platform
import time
from collections import Counter
from typing import Any

import numpy as np

from dog_mpi import results
from dog_mpi.comm.startup import library_name
from dog_mpi.data.columns.timeline import label_delay
from dog_mpi.engine.finish.idle_keys import notes_on_idle_keys
from dog_mpi.engine.round.optimizers import Optimizer
from dog_mpi.engine.setup.assembly import BaseRun, Run
from dog_mpi.graphs.layout import Layout
from dog_mpi.kernels import KERNELS
from dog_mpi.learning.rules import rule_class
from dog_mpi.learning.steps import departure_from_theory, follows_theory
from dog_mpi.results.findings import Findings, Table
from dog_mpi.support.units import counted
from dog_mpi.version import __version__

NAMED_COLUMNS = 1000  # The summary names this many; the rest are in the preparation file.
SPARSE_ADVICE = (
    "standardising makes sparse rows dense; with data.standardize=false, "
    "a round that sends nothing costs only their non-zeros"
)
WIDTH_ADVICE = "the default model.width suits standardised features; with data.standardize=false, set it yourself"


def description_of(run: BaseRun, layout: Layout, finished: bool, began: float, of_data: Findings) -> Findings:
    _, kind, options, _ = chosen = run.loop.chosen
    liars, family = run.config.liars, run.loop.family
    versions = {"dog_mpi": __version__, "python": platform.python_version(), "numpy": np.__version__}
    facts = {
        "format_version": results.FORMAT_VERSION,
        "status": "done" if finished else "stopped",
        "algorithm": run.config.algorithm.name,
        "algorithm_options": options,
        "sends": chosen.audience.receives(kind.sends),
        "rule": run.config.gossip.rule if chosen.audience.uses_graph else None,
        "liars": {"count": len(liars.nodes), "attack": liars.attack, "scale": liars.scale} if liars.nodes else None,
        "nodes": run.config.nodes,
        "ranks": run.team.size,
        "rounds": run.done,
        "earlier_rounds": run.earlier_rounds,
        "features": None,
        "model": family.layout,
        "parameters": family.parameters,
        "step_size": None,
        "step_is_default": False,
        "rho": layout.rho,
        "graph": layout.graph,
        "kernels": KERNELS,
        "test": None,
        "privacy": None,
        "data": None,
        "provenance": {
            "began": time.strftime("%Y-%m-%dT%H:%M:%S%z", time.localtime(began)),
            "versions": versions | family.versions(),
            "mpi_library": library_name(),
            "machine": platform.machine(),
            "hosts": dict(Counter(run.team.hosts)),
        },
    }
    ids = {"id": np.array(layout.node_names, dtype=object)} if layout.node_names else {}
    nodes = {"node": np.arange(run.config.nodes), "rank": layout.owners} | ids | of_data.nodes
    nodes |= {"liar": np.isin(nodes["node"], liars.nodes).astype(int)} if liars.nodes else {}
    edges = {} if layout.edges is None else {results.EDGES: Table(["sender", "receiver"], layout.edges)}
    notes = [*of_data.notes, *layout.notes, *family.notes, *run.loop.notes, *_notes(run, layout)]
    return Findings(facts | of_data.facts, nodes=nodes, notes=notes, tables=edges)


def description_of_data(run: Run, resume_notes: list[str]) -> Findings:
    facts = {
        "features": run.dataset.stream.width,
        "step_size": run.steps.size if run.loop.chosen.kind.uses_step else None,
        "step_is_default": "step.size" in run.config.chosen and not follows_theory(run.config.step),
        "data": _data_facts(run),
    }
    sites = run.config.data.sites or run.dataset.groups
    notes = [*run.dataset.site_notes, *run.dataset.notes, *run.handover_notes, *resume_notes, *_notes_on_data(run)]
    return Findings(facts, nodes={"site": np.array(sites, dtype=object)} if sites else {}, notes=notes)


def _data_facts(run: Run) -> dict[str, Any]:
    schema, labels = run.dataset.schema, run.dataset.labels
    facts: dict[str, Any] = {"source": run.config.data.source, "label_delay": label_delay(run.config.data)}
    if labels.kind != "numbers":
        facts |= {
            "classes": labels.classes,
            "positive": labels.classes[labels.positive] if labels.kind == "binary" else None,
        }
    if schema is not None:
        facts |= {
            "label": schema.label.name,
            "columns": [f"indices {schema.indices[0]} to {schema.indices[1] - 1}"]
            if schema.indices
            else schema.feature_names()[:NAMED_COLUMNS],
            "column_count": schema.width,
            "intercept": run.dataset.scaling.intercept,
            "left_out": dict(list(schema.left_out.items())[:NAMED_COLUMNS]),
            "left_out_count": len(schema.left_out),
            "dropped_rows": run.dataset.dropped_rows,
            "unlabelled_rows": run.dataset.unlabelled_rows,
        }
    if pass_rounds := run.dataset.stream.pass_rounds:
        facts |= {
            "passes": run.config.data.passes,
            "pass_rounds": pass_rounds,
            "scores_seen_samples": run.done > pass_rounds,
        }
    if run.config.data.validation:
        facts["validation"] = run.config.data.validation
    return facts


def _notes(run: BaseRun, layout: Layout) -> list[str]:
    config, parts = run.config, layout.graph["components"]
    every = run.loop.algorithm.sends_every
    has_graph = run.loop.chosen.audience.uses_graph and config.topology.name != "disconnected"
    what = "the function's first graphs have" if config.topology.is_endless else "the graph has"
    notes = {
        f"nothing travelled, since the algorithm sends only once in {every:,} rounds": every > 1
        and run.loop.clock.round // every == run.earlier_rounds // every,
        "the NumPy kernels ran, which are slower; install with a C compiler for the compiled ones": KERNELS == "numpy",
        f"{what} {parts} separate parts, which never hear from each other": has_graph and parts > 1,
    }
    on_rule = rule_class(config.gossip.rule).notes(config.gossip, layout.graph) if has_graph else []
    return [*notes_on_idle_keys(run), *on_rule, *(note for note, applies in notes.items() if applies)]


def _notes_on_data(run: Run) -> list[str]:
    config, stream, unlabelled = run.config, run.dataset.stream, run.dataset.unlabelled_rows
    departure = departure_from_theory(config.gossip, config.faults, config.liars)
    notes = {
        f"step.schedule=theory assumes plain gossip, and does not apply with {departure}": departure
        and follows_theory(config.step),
        "step.optimizer and step.clip acted on the gradient that learn was given, and not on those of "
        "context.evaluate": run.loop.has_evaluated and any(isinstance(one, Optimizer) for one in run.loop.stages),
        f"{run.dataset.dropped_rows:,} rows with missing values were dropped": run.dataset.dropped_rows,
        f"{counted(unlabelled, 'row')} had no label, and went unscored and unlearnt": unlabelled,
        "each sample was scored after learning from it, which flatters the loss": config.scoring == "after-update",
        WIDTH_ADVICE: config.model.name == "fourier" and not (config.model.width or config.data.standardize),
        SPARSE_ADVICE: stream.has_sparse_tiles and run.dataset.scaling.centre is not None,
    }
    return [note for note, applies in notes.items() if applies]
