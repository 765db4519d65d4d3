"""A run's summary in a few readable lines."""

import shlex
from pathlib import Path
from typing import Any

from dog_mpi.errors import listing
from dog_mpi.results.bottlenecks import describe_bottleneck
from dog_mpi.support.units import counted, in_bytes, in_seconds


def describe_run(summary: dict[str, Any], folder: Path) -> str:
    traffic = summary["communication"]
    seconds = sorted(summary["seconds"].items(), key=lambda part: part[0] == "test")
    seconds = [(name, value) for name, value in seconds if name != "simulated"]
    crowded = " (ranks shared cores)" if summary["timing"]["oversubscribed"] else ""
    contents = "" if summary["sends"] in ("models", "nothing") else f" of {summary['sends']}"
    headers = f", with {in_bytes(traffic['header_bytes'])} of headers" if traffic["header_bytes"] else ""
    lost = f"; {counted(traffic['lost_messages'], 'message')} lost" if traffic["lost_messages"] else ""
    parameters, reason = counted(summary["parameters"], "parameter"), summary["regret"].get("why_none")
    online = [
        ("average loss", "not reported" if summary["average_loss"] is None else f"{summary['average_loss']:.6g}"),
        *_quality(summary),
        *_metrics_lines(summary),
    ]
    lines = [
        ("graph", describe_graph(summary["graph"], summary["rho"])),
        *_rule_lines(summary),
        *_data_lines(summary["data"]),
        *([] if summary["model"] == "linear" else [("model", f"{summary['model']}; {parameters}")]),
        *_step_lines(summary),
        *_held_out_lines(summary["test"]),
        *((name, value + " while learning" * bool(summary["test"])) for name, value in online),
        *_regret_lines(summary["regret"]),
        (
            "models sent" if summary["sends"] in ("models", "nothing") else "sent",
            f"{in_bytes(traffic['model_bytes'])}{contents} in {counted(traffic['model_messages'], 'message')}; "
            f"{in_bytes(traffic['mpi_model_bytes'])} of it between ranks{headers}{lost}",
        ),
        *_privacy_lines(summary["privacy"]),
        ("time", ", ".join(f"{name} {in_seconds(value)}" for name, value in seconds) + crowded),
        *_simulated_time_lines(summary),
        *suggestion_lines(summary),
        *(("note", note) for note in summary["notes"] if not (reason and reason in note)),
        ("results", shown_path(folder)),
    ]
    if summary["status"] == "stopped":
        launcher = f"mpirun -n {summary['ranks']} " if summary["ranks"] > 1 else ""
        lines.append(
            ("stopped early", f"go on with: {launcher}python -m dog_mpi resume {shlex.quote(shown_path(folder))}")
        )
    sizes = [counted(summary[f"{noun}s"], noun) for noun in ("node", "rank", "round", "feature")]
    title = f"{summary['algorithm']}: {sizes[0]} on {', '.join(sizes[1:])}, kernels: {summary['kernels']}"
    return tabulate(title, lines)


def tabulate(title: str, lines: list[tuple[str, str]]) -> str:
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


def suggestion_lines(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """The `network.*` words of a run that measured its links, and why they may mislead."""
    if not (words := (summary["communication"]["links"] or {}).get("suggested")):
        return []
    caveats = {
        "as if each node had a rank of its own": summary["nodes"] > summary["ranks"],
        "measured within one host": len(summary["provenance"]["hosts"]) == 1,
        "ranks shared cores": summary["timing"]["oversubscribed"],
    }
    said = "; ".join(caveat for caveat, applies in caveats.items() if applies)
    return [("to simulate", words), *([("", f"({said})")] if said else [])]


def _rule_lines(summary: dict[str, Any]) -> list[tuple[str, str]]:
    lines, trust = [], summary.get("trust")
    if liars := summary["liars"]:
        attack = f"{liars['attack'].rpartition(':')[2]} at scale {liars['scale']:g}"
        lines.append(("liars", f"{counted(liars['count'], 'node')}, by {attack}; all scores are of the honest nodes"))
    if summary["rule"] not in (None, "mean"):
        lines.append(("mixing rule", summary["rule"].rpartition(":")[2]))
    if trust and trust["share"] is not None:
        of_liars = "" if trust["share_of_liars"] is None else f", and {trust['share_of_liars']:.0%} of the liars'"
        lines.append(("trusted", f"{trust['share']:.0%} of the {'honest ' * bool(liars)}nodes' rows{of_liars}"))
    if trust and trust["distrusted"]:
        lines.append(("distrusted", f"node {listing(trust['distrusted'], count=trust['distrusted_count'])}"))
    return lines


def _step_lines(summary: dict[str, Any]) -> list[tuple[str, str]]:
    if summary["step_size"] is None:
        return []
    return [("step", f"{summary['step_size']:g}" + ", the default for this run" * summary["step_is_default"])]


def _data_lines(data: dict[str, Any]) -> list[tuple[str, str]]:
    if "label" not in data:
        return []
    classes = f" ({listing(data['classes'])})" if "classes" in data else ""
    columns = listing(data["columns"], count=data["column_count"])
    lines = [
        ("columns", columns + (", and an intercept" if data["intercept"] else "")),
        ("label", data["label"] + classes + (f"; positive: {data['positive']}" if data.get("positive") else "")),
    ]
    if data["left_out"]:
        reasons = (f"{name} ({reason})" for name, reason in data["left_out"].items())
        lines.append(("left out", listing(reasons, count=data["left_out_count"])))
    return lines


def _quality(scores: dict[str, Any]) -> list[tuple[str, str]]:
    if scores.get("accuracy") is not None:
        return [("accuracy", f"{scores['accuracy']:.2%}")]
    error = scores.get("mean_squared_error")
    return [] if error is None else [("squared error", f"{error:.6g}")]


def _metrics_lines(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """On the user's own data."""
    titles = {"auc": "AUC", "f1": "F1", "macro_f1": "macro F1", "balanced_accuracy": "balanced accuracy"}
    titles |= {"mean_absolute_error": "absolute error", "r2": "R^2"}
    means = summary.get("mean_of_nodes", {}) if summary["data"]["source"] not in ("synthetic", "drift") else {}
    found = [f"{title} {means[key]:.4g}" for key, title in titles.items() if means.get(key) is not None]
    return [("mean of nodes", ", ".join(found))] if found else []


def _simulated_time_lines(summary: dict[str, Any]) -> list[tuple[str, str]]:
    if (seconds := summary["seconds"].get("simulated")) is None:
        return []
    each = f", {in_seconds(seconds / summary['rounds'])} a round" if summary["rounds"] else ""
    return [("simulated time", in_seconds(seconds) + each), ("", describe_bottleneck(summary))]


def _privacy_lines(privacy: dict[str, Any] | None) -> list[tuple[str, str]]:
    if privacy is None:
        return []
    promise = f"epsilon = {privacy['epsilon']:.4g}, delta = {privacy['delta']:g} for {privacy['unit']}"
    return [
        ("privacy", promise),
        ("against", privacy["against"]),
        *(("leaves out", gap) for gap in privacy["leaves_out"]),
    ]


def _held_out_lines(test: dict[str, Any] | None) -> list[tuple[str, str]]:
    if not test:
        return []
    titles = {"mean_of_nodes": "a node on average", "worst_node": "the worst node", "mean_model": "the mean model"}
    scores = [
        f"{title}: " + ", ".join([*map(" ".join, _quality(test[key])), f"loss {test[key]['loss']:.6g}"])
        if test[key]["loss"] is not None
        else f"{title}: no finite loss"
        for key, title in titles.items()
    ]
    rows = counted(test["rows"], f"{test['source']} row")
    return [("held out", f"the final models, on {rows}"), *(("", line) for line in scores)]


def _regret_lines(regret: dict[str, Any]) -> list[tuple[str, str]]:
    titles = {"true_path": "against the true path", "given": "against the given comparator"}
    titles["against_final_mean"] = "against the nodes' mean final model"
    known = [("regret", f"{regret[key]:,.6g} {title}") for key, title in titles.items() if regret.get(key) is not None]
    if regret.get("tracking_error") is not None:
        known.append(("tracking error", f"{regret['tracking_error']:.4g}"))
    if regret["static"] is None:
        if not (reason := regret.get("why_none")):
            return known
        return [*known, ("static regret", f"none: {reason}")] if known else [("no regret", reason)]
    lines = [("static regret", f"{regret['static']:,.6g}")]
    for one in regret["budgets"]:
        lines.append(
            ("dynamic regret", f"{one['dynamic']:,.6g} at M = {one['path_budget']:g} (gap {one['dynamic_gap']:.1e})")
        )
    if regret.get("global_worst") is not None:
        lines.append(
            (
                "global regret",
                f"{regret['global_worst']:,.6g} at the worst node, {regret['global_mean']:,.6g} on average",
            )
        )
    lines += known
    if fresh := regret.get("independent"):
        dynamic = [f"{one['dynamic']:,.6g} at M = {one['path_budget']:g}" for one in fresh["budgets"]]
        lines.append(
            ("paper's regret", ", ".join([f"{fresh['static']:,.6g} static", *dynamic]) + " (independent draws)")
        )
    if (bound := regret["bound"])["value"] is not None:
        constants = ", ".join(f"{name} = {bound[name]:.3g}" for name in ("G", "sigma", "R"))
        lines.append(
            ("paper's bound", f"{bound['value']:.3g} at M = {bound['path_budget']:g}, from estimated {constants}")
        )
    return lines
