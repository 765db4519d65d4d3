"""`graph` and `project`, which need no MPI."""

from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import asdict, replace

from dog_mpi.cli.arguments import one_path, required_path
from dog_mpi.cli.printout import Line, describe_graph, link_line, tabulate
from dog_mpi.config import Config
from dog_mpi.config.load import Settings, config_of, load_config, read_overrides, read_settings
from dog_mpi.config.resolve import resolve
from dog_mpi.config.schema.network import NetworkKeys
from dog_mpi.errors import InputError, listing
from dog_mpi.experiments.projection import AssumedLinks, ModelSize, forecast, model_of, projected_seconds
from dog_mpi.experiments.projection.plan import Forecast
from dog_mpi.experiments.projection.usage import Usage
from dog_mpi.graphs.from_files import count_nodes
from dog_mpi.graphs.network.file import read_network_file
from dog_mpi.learning.models import family_for
from dog_mpi.results import is_own_loop
from dog_mpi.results.reading import load
from dog_mpi.simulated_time.fit import BETWEEN, WITHIN
from dog_mpi.support.units import BYTES_PER_SECOND, SECONDS, counted, in_bytes, in_seconds, read_quantity

EXAMPLE_NODES = 64
LONGEST_LATENCY, LEAST_BANDWIDTH = 1e9, 1e-9  # As for the keys of `network`.


def graph(arguments: Namespace) -> None:
    ranks, ranks_per_host = arguments.ranks, arguments.ranks_per_host
    config = resolve(_config_on(load_config(one_path(arguments), arguments.overrides), ranks), _nodes_of_graph, ranks)
    if config.data.source == "own-loop":
        raise InputError("the config of your own loop lacks the module's size; give its folder to `project` instead")
    if ranks is None:
        ranks = 1 if ranks_per_host is None else config.nodes
    features = config.data.generated_features
    plan = forecast(config, ranks, ranks if ranks_per_host is None else ranks_per_host, _model_for(config, features))
    layout, (messages, size, between_ranks, between_hosts) = plan.layout, plan.each_round()
    lines = [
        ("graph", describe_graph(layout.graph, layout.rho)),
        ("separate parts", f"{layout.graph['components']:,}"),
        ("each round", f"{size:,.10g} bytes in {messages:,.10g} messages, for {features} features"),
    ]
    if arguments.ranks or ranks_per_host:
        lines.append(("between ranks", f"{between_ranks:,.10g} bytes each round, on {counted(ranks, 'rank')}"))
    if ranks_per_host:
        lines.append(("between hosts", f"{between_hosts:,.10g} bytes each round, on {_hosts(plan)}"))
    lines += [("assumes", plan.assumption), *(("note", note) for note in layout.notes)]
    print(tabulate(counted(len(layout.owners), "node"), lines))


def _model_for(config: Config, features: int, outputs: int = 1, has_intercept: bool = False) -> ModelSize:
    family = family_for(config, features, outputs, has_intercept)
    return ModelSize(features, family.parameters, family.row_type, len(family.statistics), family.layer_shapes)


def _config_on(config: Config, ranks: int | None) -> Config:
    if ranks is not None and ranks < 1:
        raise InputError(f"--ranks must be at least 1, not {ranks}")
    if config.nodes_per_rank and ranks is None:
        raise InputError("nodes_per_rank needs a number of ranks; give --ranks")
    return config


def _hosts(plan: Forecast) -> str:
    return counted(int(plan.layout.hosts.max()) + 1, "host")


def _nodes_of_graph(config: Config) -> int:
    if path := config.network.path:
        return len(read_network_file(path, config.network, None, None).names)
    return count_nodes(config.topology) or EXAMPLE_NODES


def project(arguments: Namespace) -> None:
    result = load(required_path(arguments, "a run's folder"))
    overrides = read_overrides(arguments.overrides)
    ran = read_settings(result.config) | {"nodes": None if overrides.get("nodes_per_rank") else result.config.nodes}
    if result.is_own_loop:
        overrides = _for_own_loop(overrides, arguments.ranks)
    given, notes = _without_network(_config_on(config_of(ran | overrides), arguments.ranks))
    config, links = resolve(given, ranks=arguments.ranks), _assumed_links(arguments, result.summary, notes)
    model = model_of(result)
    if any(map(_resizes_model, overrides)):
        features = overrides.get("data.features", model.features)
        has_intercept = result.summary["data"].get("intercept", False)
        model = _model_for(config, features, result.family.outputs, has_intercept)
    ranks, rounds = arguments.ranks or config.nodes, config.rounds or result.summary["rounds"]
    ranks_per_host = links.usual_ranks_per_host if arguments.ranks_per_host is None else arguments.ranks_per_host
    plan = forecast(config, ranks, ranks_per_host, model, result)
    seconds = projected_seconds(plan, config.gossip, rounds, links)
    headers = f", and {in_bytes(size)} of headers" if (size := plan.header_bytes(rounds)) else ""
    overlap = "only delayed exchanges overlap, with each other" if config.gossip.delay else "nothing overlaps"
    lines = [
        ("graph", describe_graph(plan.layout.graph, plan.layout.rho)),
        ("model", f"{counted(model.parameters, 'parameter')}, sent with gossip.codec={config.gossip.codec}"),
        *_link_lines(links, plan, result.summary["timing"]["oversubscribed"]),
        ("between ranks", in_bytes(plan.mpi_bytes(rounds)) + headers),
        ("between hosts", in_bytes(plan.mpi_bytes(rounds, across_hosts=True))),
        ("communication", f"{seconds:.4g} s in all, {in_seconds(seconds / rounds)} a round"),
        ("assumes", plan.assumption),
        ("assumes", f"a host's ranks share its line, the switches keep up, and {overlap}"),
        *(("note", note) for note in notes),
    ]
    sizes = f"{counted(config.nodes, 'node')} on {counted(ranks, 'rank')} of {_hosts(plan)}, {counted(rounds, 'round')}"
    print(tabulate(f"A projection, not a measurement: {sizes}", lines))


def _resizes_model(key: str) -> bool:
    return key == "data.features" or (key.startswith("model.") and key != "model.mix_statistics")


def _for_own_loop(overrides: Settings, ranks: int | None) -> Settings:
    """Each of its ranks is one node."""
    if fixed := [key for key in overrides if _resizes_model(key) or key.startswith("data.")]:
        raise InputError(f"{fixed[0]} cannot change your own loop; make a short run of the changed script")
    if "nodes_per_rank" in overrides or (ranks and overrides.get("nodes", ranks) != ranks):
        raise InputError("in your own loop each rank is one node, so give only --ranks")
    return overrides | {"nodes": ranks} if ranks and ranks > 0 else overrides


def _assumed_links(arguments: Namespace, summary: dict[str, Any], notes: list[str]) -> AssumedLinks:
    measured = summary["communication"]["links"] or {}
    latency = _quantity("--latency", arguments.latency, SECONDS, "20ms")
    bandwidth = _quantity("--bandwidth", arguments.bandwidth, BYTES_PER_SECOND, "5MB/s")
    if not measured and None in (latency, bandwidth):
        advice = "this run did not measure its links: give --latency and --bandwidth"
        if not is_own_loop(summary):
            advice += ", or use output.measure_links=true in a run that gossips between ranks, and let it finish"
        raise InputError("; ".join([advice, *notes]))
    if not (0 <= (latency or 0) <= LONGEST_LATENCY and (bandwidth is None or bandwidth >= LEAST_BANDWIDTH)):
        raise InputError("--latency must be at least 0 and finite, and --bandwidth above 0")
    return AssumedLinks(measured, latency, bandwidth)


def _link_lines(links: AssumedLinks, plan: Forecast, shared_cores: bool) -> Iterator[Line]:
    """For each kind of link that the projection uses: its values, and where they come from."""
    widest = max(plan.channels, key=lambda one: one.row_bytes, default=Usage(0))
    cluster = links.cluster(plan, widest)
    kinds = {WITHIN: cluster.within, BETWEEN: cluster.between}
    for (kind, link), messages in zip(kinds.items(), plan.between_ranks(widest)[0], strict=True):
        if messages:
            source = links.source(kind)
            remarks = [f"measured only {source.replace('_', ' ')}"] if source and source != kind else []
            remarks += ["measured on shared cores"] * bool(source and shared_cores)
            if remarks and (links.latency, links.bandwidth) != (None, None) and not kind == source == WITHIN:
                remarks[0] = f"the {'latency' if links.latency is None else 'bandwidth'} was {remarks[0]}"
            name, values = link_line(kind, *link)
            yield name, values + (f" ({'; '.join(remarks)})" if remarks else "")


def _without_network(config: Config) -> tuple[Config, list[str]]:
    """The config, less the `network` keys unless its graph is built from them, and a note if it had any."""
    if not (given := [f"network.{name}" for name, value in asdict(config.network).items() if value is not None]):
        return config, []
    keys, advice = listing(given), "make a run to get its simulated time"
    if config.topology.name == "spanning-tree":
        return config, [f"project uses {keys} only to build the spanning tree; {advice}"]
    return replace(config, network=NetworkKeys()), [f"project ignores {keys}; {advice}"]


def _quantity(flag: str, text: str | None, units: Mapping[str, float], example: str) -> float | None:
    if text is None:
        return None
    with suppress(ValueError):
        return float(text)  # This also reads inf.
    try:
        return read_quantity(text, units)
    except (ValueError, OverflowError):
        raise InputError(f"{flag} must be a number, perhaps with a unit as in {example}, not {text!r}") from None
