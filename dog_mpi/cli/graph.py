"""`graph` and `project`, which need no MPI."""

from argparse import Namespace
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import asdict, replace

from dog_mpi.cli.arguments import one_path, required_path
from dog_mpi.cli.printout import describe_graph, suggestion_lines, tabulate
from dog_mpi.config import Config
from dog_mpi.config.load import config_of, load_config, read_overrides, read_settings
from dog_mpi.config.resolve import resolve
from dog_mpi.config.schema.network import NetworkKeys
from dog_mpi.errors import InputError, listing
from dog_mpi.experiments.projection import forecast, projected_seconds
from dog_mpi.graphs.from_files import count_nodes
from dog_mpi.graphs.network.file import read_network_file
from dog_mpi.learning.models import make_family
from dog_mpi.results.reading import load
from dog_mpi.support.units import BYTES_PER_SECOND, SECONDS, counted, in_bytes, in_seconds, read_quantity

EXAMPLE_NODES = 64


def graph(arguments: Namespace) -> None:
    config = resolve(load_config(one_path(arguments), arguments.overrides), _nodes_of_graph)
    features = config.data.generated_features
    plan = forecast(
        config, arguments.ranks or 1, make_family(config.model, config.seed, features, 1).parameters, features
    )
    layout, (messages, size, between) = plan.layout, plan.each_round()
    lines = [
        ("graph", describe_graph(layout.graph, layout.rho)),
        ("separate parts", f"{layout.graph['components']:,}"),
        ("each round", f"{size:,.10g} bytes in {messages:,.10g} messages, for {features} features"),
    ]
    if arguments.ranks:
        lines.append(("between ranks", f"{between:,.10g} bytes each round, on {counted(arguments.ranks, 'rank')}"))
    lines += [("assumes", plan.assumption), *(("note", note) for note in layout.notes)]
    print(tabulate(counted(len(layout.owners), "node"), lines))


def _nodes_of_graph(config: Config) -> int:
    if path := config.network.path:
        return len(read_network_file(path, config.network, None, None).names)
    return count_nodes(config.topology) or EXAMPLE_NODES


def project(arguments: Namespace) -> None:
    result = load(required_path(arguments, "a run's folder"))
    overrides = read_overrides(arguments.overrides)
    ran = read_settings(result.config) | {"nodes": result.config.nodes}
    config, notes = _without_network(config_of(ran | overrides))
    config = resolve(config)
    fitted = result.summary["communication"]["links"] or {}
    latency = _quantity("--latency", arguments.latency, SECONDS, "20ms", fitted.get("latency_seconds"))
    bandwidth = _quantity("--bandwidth", arguments.bandwidth, BYTES_PER_SECOND, "5MB/s", fitted.get("bytes_per_second"))
    if latency is None or bandwidth is None:
        advice = "this run did not measure its links: use output.measure_links=true, or --latency and --bandwidth"
        raise InputError("; ".join([advice, *notes]))
    if not (latency >= 0 and bandwidth > 0):
        raise InputError("--latency must be at least 0, and --bandwidth above 0")
    features, parameters = result.summary["features"], result.summary["parameters"]
    if any(name == "data.features" or name.startswith("model.") for name in overrides):
        features = overrides.get("data.features", features)
        has_intercept = result.summary["data"].get("intercept", False)
        parameters = make_family(config.model, config.seed, features, result.family.outputs, has_intercept).parameters
    ranks, rounds = arguments.ranks or config.nodes, config.rounds or result.summary["rounds"]
    plan = forecast(config, ranks, parameters, features, result)
    seconds = projected_seconds(plan, config.gossip, ranks, rounds, latency, bandwidth)
    uses_fit = None in (arguments.latency, arguments.bandwidth)
    crowded = " (measured on shared cores)" if uses_fit and result.summary["timing"]["oversubscribed"] else ""
    headers = f", and {in_bytes(size)} of headers" if (size := plan.header_bytes(rounds)) else ""
    overlap = "only delayed exchanges overlap, with each other" if config.gossip.delay else "nothing overlaps"
    lines = [
        ("graph", describe_graph(plan.layout.graph, plan.layout.rho)),
        ("model", f"{counted(parameters, 'parameter')}, sent with gossip.codec={config.gossip.codec}"),
        ("links", f"{in_seconds(latency)} a message, {in_bytes(bandwidth)}/s{crowded}"),
        ("between ranks", in_bytes(plan.mpi_bytes(rounds)) + headers),
        ("communication", f"{seconds:.4g} s in all, {in_seconds(seconds / rounds)} a round"),
        ("assumes", plan.assumption),
        ("assumes", f"the busiest rank sets the pace, links do not contend, and {overlap}"),
        *suggestion_lines(result.summary),
        *(("note", note) for note in notes),
    ]
    sizes = f"{counted(config.nodes, 'node')} on {counted(ranks, 'rank')}, {counted(rounds, 'round')}"
    print(tabulate(f"A projection, not a measurement: {sizes}", lines))


def _without_network(config: Config) -> tuple[Config, list[str]]:
    """The config, less the `network` keys unless its graph is built from them, and a note if it had any."""
    if not (given := [f"network.{name}" for name, value in asdict(config.network).items() if value is not None]):
        return config, []
    keys, advice = listing(given), "make a run to get its simulated time"
    if config.topology.name == "spanning-tree":
        return config, [f"project uses {keys} only to build the spanning tree; {advice}"]
    return replace(config, network=NetworkKeys()), [f"project ignores {keys}; {advice}"]


def _quantity(
    flag: str, text: str | None, units: Mapping[str, float], example: str, measured: float | None
) -> float | None:
    if text is None:
        return measured
    with suppress(ValueError):
        return float(text)  # This also reads inf.
    try:
        return read_quantity(text, units)
    except (ValueError, OverflowError):
        raise InputError(f"{flag} must be a number, perhaps with a unit as in {example}, not {text!r}") from None
