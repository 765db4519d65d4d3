"""Notes on keys that were changed to no effect. They are no error, since sweeps and overrides leave such keys behind.

A key that one other key switches on says so in the schema, with `OnlyWith`. The table here has the rest.
"""

from dog_mpi.config.keys import KEYS, Trait, is_changed
from dog_mpi.config.schema import Topology
from dog_mpi.engine.setup.assembly import BaseRun, Run
from dog_mpi.support.plugins import is_plugin

RANDOM_GRAPHS = ("random-regular", "watts-strogatz", "erdos-renyi", "random-matching")
FILE_FORMAT_KEYS = "data.format data.encoding data.delimiter data.decimal data.header data.skip_rows"

Row = tuple[str, object, str]  # Some keys, whether they are idle, and why. A key's first row counts.


def notes_on_idle_keys(run: BaseRun) -> list[str]:
    causes: dict[str, str] = {}
    for keys, is_idle, cause in _rows_on_talk(run) + (_rows_on_data(run) if isinstance(run, Run) else []):
        if is_idle:
            for name in keys.split():
                causes.setdefault(name, cause)
    for name, key in KEYS.items():
        if key.only_with and not key.only_with.allows(switch := KEYS[key.only_with.switch].value_in(run.config)):
            causes.setdefault(name, f"with {key.only_with.switch}={switch}")
    return [f"{name} has no effect {causes[name]}" for name in KEYS if name in causes and is_changed(run.config, name)]


def _rows_on_talk(run: BaseRun) -> list[Row]:
    config, (_, kind, _, taken), audience = run.config, run.loop.chosen, run.loop.chosen.audience
    gossip, liars, algorithm = config.gossip, config.liars, f"with algorithm.name={config.algorithm.name}"
    has_sites = config.data.sites or (isinstance(run, Run) and run.dataset.groups)
    # A graph file may number the sites, or the nodes of the network, even if no model travels on its links.
    is_numbered_by_graph = config.topology.path and (has_sites or config.network.path)
    graph = f"with topology.name={config.topology.name}"
    return [
        ("algorithm.consensus", "algorithm.consensus" not in taken, algorithm),
        (_method_keys("step"), not kind.uses_step, algorithm),
        (_method_keys("topology"), not (audience.uses_graph or is_numbered_by_graph), algorithm),
        (_method_keys("gossip"), audience.is_nobody, algorithm),
        ("gossip.transport gossip.persistent", not audience.uses_graph, algorithm),
        ("gossip.transport gossip.persistent", run.team.size == 1, "on one rank"),
        ("faults.message_loss faults.link_failure", not audience.uses_graph, algorithm),
        ("network.server", not audience.takes_mean, algorithm),
        ("model.mix_statistics", not len(run.loop.family.statistics), "without running statistics in the model"),
        ("topology.seed", audience.uses_graph and not _is_random(config.topology), graph),
        ("topology.options", not is_plugin(config.topology.name), graph),
        ("topology.weights", not config.topology.path, "without topology.path"),
        ("gossip.options", not is_plugin(gossip.rule), f"with gossip.rule={gossip.rule}"),
        ("domain.diameter domain.options", not is_plugin(config.domain.name), f"with domain.name={config.domain.name}"),
        ("gossip.codec_options", not is_plugin(gossip.codec), f"with gossip.codec={gossip.codec}"),
        ("faults.outage_rounds", not config.faults.any, "without a fault"),
        ("liars.attack liars.scale liars.options", not liars.nodes, "without liars.nodes"),
        ("liars.scale", liars.attack == "labels", "with liars.attack=labels"),
        ("liars.options", not is_plugin(liars.attack), f"with liars.attack={liars.attack}"),
        ("network.jitter", not config.network.compute, "without network.compute"),
    ]


def _rows_on_data(run: Run) -> list[Row]:
    config, audience, labels, schema = run.config, run.loop.chosen.audience, run.dataset.labels, run.dataset.schema
    data, model, loss = config.data, config.model, f"with loss.name={config.loss.name}"
    algorithm, source = f"with algorithm.name={config.algorithm.name}", f"with data.source={data.source}"
    return [
        ("output.measure_links", not audience.uses_graph, f"{algorithm}, which uses no graph's links"),
        ("output.measure_links", run.team.size == 1, "on one rank"),
        (FILE_FORMAT_KEYS, data.source != "file" and not data.test, source),
        ("data.missing", not schema and data.missing != "zero", source),  # That value also serves `predict`.
        ("data.keep_unlabelled", data.source == "shards", source),
        ("data.classes", data.source == "shards" and not (data.positive or run.earlier), source),
        ("data.variance", data.source == "drift" and labels.kind != "numbers", loss),
        ("data.classes data.keep_unlabelled", data.is_generated, source),
        ("data.positive", labels.kind != "binary", loss),
        ("data.features", schema and not schema.indices, "on a file with columns"),
        ("data.check_sites", not data.has_node_files, "without {node} in data.path"),
        ("data.check_sites", not run.privacy.allows_site_check, "under these privacy keys, which allow no check"),
        ("data.time_format", not data.time, "without data.time"),
        ("model.options", not is_plugin(model.name), f"with model.name={model.name}"),
        ("step.options", not is_plugin(config.step.schedule), f"with step.schedule={config.step.schedule}"),
        ("step.warmup", run.steps.has_warmed_up(run.earlier_rounds), "with start_from, whose rounds count towards it"),
        ("model.start", config.start_from, "with start_from, whose models go on"),
        ("regret.tolerance regret.max_passes", not config.regret.budgets, "without regret.path_budget"),
        ("regret.allow_disclosure", not (data.is_per_site or data.has_node_test_files), "without per-site data"),
        ("privacy.delta privacy.clip privacy.allow_repeats", not run.privacy.mechanism, "without privacy.epsilon"),
        ("output.auc", labels.kind == "numbers" or labels.outputs > 2, "without two classes"),
    ]


def _is_random(keys: Topology) -> bool:
    if not is_plugin(keys.name):
        return keys.name in RANDOM_GRAPHS
    from dog_mpi.graphs.own.function import GRAPH, takes_random

    return takes_random(GRAPH.find(keys.name))


def _method_keys(section: str) -> str:
    """Those of the section that decide how the nodes learn."""
    return " ".join(name for name, key in KEYS.items() if name.startswith(f"{section}.") and Trait.METHOD in key.traits)
