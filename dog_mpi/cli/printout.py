"""A run's summary in a few readable lines."""

import math
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dog_mpi.errors import listing
from dog_mpi.results.bottlenecks import describe_bottleneck
from dog_mpi.results.costs import round_seconds, waiting_share
from dog_mpi.support.units import counted, in_bytes, in_seconds

Line = tuple[str, str]  # A name, and what stands beside it.


def describe_run(summary: dict[str, Any], folder: Path) -> str:
    traffic = summary["communication"]
    seconds = sorted(summary["seconds"].items(), key=lambda part: part[0] == "test")
    seconds = [(name, value) for name, value in seconds if name not in ("simulated", "learning")]
    crowded = " (ranks shared cores)" if summary["timing"]["oversubscribed"] else ""
    contents = "" if summary["sends"] in ("models", "nothing") else f" of {summary['sends']}"
    between_hosts = traffic["mpi"]["models"]["bytes_between_hosts"]
    has_hosts = between_hosts or len(summary["provenance"]["hosts"]) > 1  # An earlier job of the run may have had more.
    far = f", and {in_bytes(between_hosts)} between hosts" if has_hosts else ""
    headers = f", with {in_bytes(traffic['header_bytes'])} of headers" if traffic["header_bytes"] else ""
    lost = f"; {counted(traffic['lost_messages'], 'message')} lost" if traffic["lost_messages"] else ""
    reason = summary["regret"].get("why_none")
    lines = [
        ("graph", describe_graph(summary["graph"], summary["rho"])),
        *_rule_lines(summary),
        *_data_lines(summary["data"]),
        *_model_lines(summary),
        *_held_out_lines(summary["test"]),
        *((name, value + " while learning" * bool(summary["test"])) for name, value in _online_lines(summary)),
        *_regret_lines(summary["regret"]),
        *_curve_lines(summary.get("curves", {})),
        (
            "models sent" if summary["sends"] in ("models", "nothing") else "sent",
            f"{in_bytes(traffic['model_bytes'])}{contents} in {counted(traffic['model_messages'], 'message')}; "
            f"{in_bytes(traffic['mpi_model_bytes'])} of it between ranks{far}{headers}{lost}",
        ),
        *_privacy_lines(summary["privacy"]),
        ("time", ", ".join(f"{name} {in_seconds(value)}" for name, value in seconds) + crowded),
        *_learning_time_lines(summary),
        *_simulated_time_lines(summary),
        *link_lines(traffic["links"], summary["timing"]["oversubscribed"]),
        *(("note", note) for note in summary["notes"] if not (reason and reason in note)),
        *([("timeline", shown_path(folder / summary["trace"]["file"]))] if "trace" in summary else []),
        ("results", shown_path(folder)),
    ]
    if summary["status"] == "stopped":
        launcher = f"mpirun -n {summary['ranks']} " if summary["ranks"] > 1 else ""
        command = f"{launcher}python -m dog_mpi resume {shlex.quote(shown_path(folder))}"
        lines.append(("stopped early", f"go on with: {command}"))
    sizes = [counted(summary[f"{noun}s"], noun) for noun in ("node", "rank", "round", "feature")]
    title = f"{summary['algorithm']}: {sizes[0]} on {', '.join(sizes[1:])}, kernels: {summary['kernels']}"
    return tabulate(title, lines)


def tabulate(title: str, lines: list[Line]) -> str:
    text = "\n".join([title, *(f"  {name:16}{value}" for name, value in lines)])
    # Names from a file must not steer the terminal.
    return "".join(character if character.isprintable() or character == "\n" else "?" for character in text)


def shown_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def describe_graph(graph: dict[str, Any], rho: float | None) -> str:
    parts = [graph["name"] + ("" if graph["kind"] == "static" else f" ({graph['kind']})")]
    if degree := graph.get("degree"):
        spread = f" to {degree['max']} (mean {degree['mean']:.2f})" if degree["min"] < degree["max"] else ""
        parts.append(f"degree {degree['min']}{spread}")
    if rho is None:
        return ", ".join([*parts, "rho not computed"])
    return ", ".join([*parts, f"rho = 1 - {1 - rho:.2e}" if 0.9999 < rho < 1 else f"rho = {rho:.4f}"])


def link_lines(links: dict[str, Any] | None, shared_cores: bool) -> Iterator[Line]:
    """The links that a job measured, the `network.*` words that describe them, and why those may mislead."""
    if not links:
        return
    for kind in ("within_hosts", "between_hosts"):
        if links[kind]:
            yield link_line(kind, links[kind]["latency_seconds"], links[kind]["bytes_per_second"] or math.inf)
    yield "to simulate", links["suggested"]
    caveats = {
        f"for messages of {in_bytes(links['message_bytes'])}": True,
        f"with up to {links['nodes_per_rank']:,} nodes on a rank": links["nodes_per_rank"] > 1,
        "measured within one host": not links["between_hosts"],
        "ranks shared cores": shared_cores,
    }
    yield "", f"({'; '.join(caveat for caveat, applies in caveats.items() if applies)})"


def link_line(kind: str, latency: float, bandwidth: float) -> Line:
    holder = "rank" if kind == "within_hosts" else "host"
    rate = f"{in_bytes(bandwidth)}/s for each {holder}" if bandwidth < math.inf else "no limit of bandwidth"
    return "links", f"{kind.replace('_', ' ')}: a latency of {in_seconds(latency)}, and {rate}"


def _rule_lines(summary: dict[str, Any]) -> Iterator[Line]:
    if liars := summary["liars"]:
        attack = f"{liars['attack'].rpartition(':')[2]} at scale {liars['scale']:g}"
        yield "liars", f"{counted(liars['count'], 'node')}, by {attack}; all scores are of the honest nodes"
    if summary["rule"] not in (None, "mean"):
        yield "mixing rule", summary["rule"].rpartition(":")[2]
    trust = summary.get("trust")
    if trust and trust["share"] is not None:
        of_liars = "" if trust["share_of_liars"] is None else f", and {trust['share_of_liars']:.0%} of the liars'"
        yield "trusted", f"{trust['share']:.0%} of the {'honest ' * bool(liars)}nodes' rows{of_liars}"
    if trust and trust["distrusted"]:
        yield "distrusted", f"node {listing(trust['distrusted'], count=trust['distrusted_count'])}"


def _model_lines(summary: dict[str, Any]) -> Iterator[Line]:
    if summary["model"] != "linear":
        yield "model", f"{summary['model']}; {counted(summary['parameters'], 'parameter')}"
    if summary["step_size"] is not None:
        yield "step", f"{summary['step_size']:g}" + ", the default for this run" * summary["step_is_default"]


def _data_lines(data: dict[str, Any]) -> Iterator[Line]:
    if "label" not in data:
        return
    columns = listing(data["columns"], count=data["column_count"])
    yield "columns", columns + (", and an intercept" if data["intercept"] else "")
    classes = f" ({listing(data['classes'])})" if "classes" in data else ""
    yield "label", data["label"] + classes + (f"; positive: {data['positive']}" if data.get("positive") else "")
    if data["left_out"]:
        reasons = (f"{name} ({reason})" for name, reason in data["left_out"].items())
        yield "left out", listing(reasons, count=data["left_out_count"])


def _quality(scores: dict[str, Any]) -> Iterator[Line]:
    if scores.get("accuracy") is not None:
        yield "accuracy", f"{scores['accuracy']:.2%}"
    elif scores.get("mean_squared_error") is not None:
        yield "squared error", f"{scores['mean_squared_error']:.6g}"


def _online_lines(summary: dict[str, Any]) -> Iterator[Line]:
    """The metrics are shown only on the user's own data."""
    yield "average loss", "not reported" if summary["average_loss"] is None else f"{summary['average_loss']:.6g}"
    yield from _quality(summary)
    titles = {"auc": "AUC", "f1": "F1", "macro_f1": "macro F1", "balanced_accuracy": "balanced accuracy"}
    titles |= {"mean_absolute_error": "absolute error", "r2": "R^2"}
    means = summary.get("mean_of_nodes", {}) if summary["data"]["source"] not in ("synthetic", "drift") else {}
    if found := [f"{title} {means[key]:.4g}" for key, title in titles.items() if means.get(key) is not None]:
        yield "mean of nodes", ", ".join(found)


def _learning_time_lines(summary: dict[str, Any]) -> Iterator[Line]:
    """An earlier job may have had other ranks, so a round's time and the waiting are this job's."""
    if (each := round_seconds(summary)) is None:
        return
    first, share = summary["timing"]["from_round"], waiting_share(summary) if summary["ranks"] > 1 else None
    since, waiting = f"from round {first:,} on, " * (first > 1), f", {share:.0%} of it waiting" if share else ""
    yield "", f"learning took {in_seconds(summary['seconds']['learning'])}: {since}{in_seconds(each)} a round{waiting}"


def _simulated_time_lines(summary: dict[str, Any]) -> Iterator[Line]:
    if (seconds := summary["seconds"].get("simulated")) is not None:
        each = f", {in_seconds(seconds / summary['rounds'])} a round" if summary["rounds"] else ""
        yield "simulated time", in_seconds(seconds) + each
        yield "", describe_bottleneck(summary)


def _privacy_lines(privacy: dict[str, Any] | None) -> Iterator[Line]:
    if privacy:
        yield "privacy", f"epsilon = {privacy['epsilon']:.4g}, delta = {privacy['delta']:g} for {privacy['unit']}"
        yield "against", privacy["against"]
        for gap in privacy["leaves_out"]:
            yield "leaves out", gap


def _held_out_lines(test: dict[str, Any] | None) -> Iterator[Line]:
    if not test:
        return
    yield "held out", "the final models, on " + counted(test["rows"], f"{test['source']} row")
    titles = {"mean_of_nodes": "a node on average", "worst_node": "the worst node", "mean_model": "the mean model"}
    for key, title in titles.items():
        if test[key]["loss"] is None:
            yield "", f"{title}: no finite loss"
        else:
            yield "", f"{title}: " + ", ".join([*map(" ".join, _quality(test[key])), f"loss {test[key]['loss']:.6g}"])


def _curve_lines(last_values: dict[str, float | None]) -> Iterator[Line]:
    for name, value in last_values.items():
        yield "own curve", f"{name} ends at {'no finite value' if value is None else f'{value:,.6g}'} (the nodes' mean)"


def _regret_lines(regret: dict[str, Any]) -> Iterator[Line]:
    titles = {"true_path": "against the true path", "given": "against the given comparator"}
    titles["against_final_mean"] = "against the nodes' mean final model"
    known = [("regret", f"{regret[key]:,.6g} {title}") for key, title in titles.items() if regret.get(key) is not None]
    if regret.get("tracking_error") is not None:
        known.append(("tracking error", f"{regret['tracking_error']:.4g}"))
    if regret["static"] is None:
        yield from known
        if reason := regret.get("why_none"):
            yield ("static regret", f"none: {reason}") if known else ("no regret", reason)
        return
    yield "static regret", f"{'' if regret.get('static_converged', True) else 'at least '}{regret['static']:,.6g}"
    for one in regret["budgets"]:
        yield "dynamic regret", f"{one['dynamic']:,.6g} at M = {one['path_budget']:g} (gap {one['dynamic_gap']:.1e})"
    if (worst := regret.get("global_worst")) is not None:
        yield "global regret", f"{worst:,.6g} at the worst node, {regret['global_mean']:,.6g} on average"
    yield from known
    if fresh := regret.get("independent"):
        dynamic = [f"{one['dynamic']:,.6g} at M = {one['path_budget']:g}" for one in fresh["budgets"]]
        yield "paper's regret", ", ".join([f"{fresh['static']:,.6g} static", *dynamic]) + " (independent draws)"
    if (bound := regret["bound"])["value"] is not None:
        constants = ", ".join(f"{name} = {bound[name]:.3g}" for name in ("G", "sigma", "R"))
        yield "paper's bound", f"{bound['value']:.3g} at M = {bound['path_budget']:g}, from estimated {constants}"
