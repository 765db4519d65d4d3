"""What holds a run back in simulated time, in words."""

from typing import Any

from dog_mpi.support.units import in_seconds

ALIKE = 0.9  # A bottleneck stands out if the next one of its kind has less than this share of its seconds.
ALL_OF_A_KIND = {
    "compute": "computing",
    "latency": "the latency of links",
    "bandwidth": "the bandwidth of links",
    "access": "the nodes' access lines",
}


def describe_bottleneck(summary: dict[str, Any]) -> str:
    """One sentence, for a run that has a simulated time."""
    if not (bottlenecks := summary["network"]["bottlenecks"]):
        return "Nothing takes any simulated time."
    first, *others = bottlenecks
    cost = f"{in_seconds(first['seconds'])}, or {first['seconds'] / summary['seconds']['simulated']:.0%} of the run"
    if any(one["kind"] == first["kind"] and one["seconds"] >= ALIKE * first["seconds"] for one in others):
        largest = f"{ALL_OF_A_KIND[first['kind']]}, as with {_name(first)}"
        return f"No single node or link stands out. The largest cost is {largest}: {cost}."
    if first["kind"] == "compute":
        return f"The run is held back most by {_name(first)}, which computes for {cost}."
    what = (
        f"the access line of {_name(first)}" if first["kind"] == "access" else f"the {first['kind']} of {_name(first)}"
    )
    return f"The run is held back most by {what}, for which a node waits {cost}."


def _name(bottleneck: dict[str, Any]) -> str:
    nodes = [
        f"node {node}" + f" ({name})" * (name != str(node))
        for node, name in zip(bottleneck["nodes"], bottleneck["names"], strict=True)
    ]
    if bottleneck["kind"] in ("compute", "access"):
        return nodes[0]
    return f"the link from {nodes[0]} to {nodes[1]}" if len(nodes) > 1 else f"the links to {nodes[0]}"
