"""What holds a run back in simulated time, in words."""

from typing import Any

from dog_mpi.support.units import in_seconds

LEAST_SHARE = 0.25  # Of the run's time, for a node or link to be named.
COSTS = {"compute": "computing", "latency": "latency", "bandwidth": "links' bandwidth", "access": "access lines"}
BOTTLENECKS = {
    "compute": "the computing of {}",
    "latency": "the latency between {} and {}",
    "bandwidth": "the bandwidth between {} and {}",
    "access": "the access line of {}",
}


def describe_bottleneck(summary: dict[str, Any]) -> str:
    """One sentence, for a run that has a simulated time."""
    if not (total := summary["seconds"]["simulated"]):
        return "Nothing takes any simulated time."
    first = next(iter(summary["network"]["bottlenecks"]), None)
    if first and first["seconds"] >= LEAST_SHARE * total:
        nodes = zip(first["nodes"], first["names"], strict=True)
        what = BOTTLENECKS[first["kind"]].format(*(f"node {n}" + f" ({name})" * (name != str(n)) for n, name in nodes))
        cost = f"{in_seconds(first['seconds'])}, or {first['seconds'] / total:.0%} of the time"
        return f"The run is held back most by {what}, which takes {cost}."
    costs = sorted(summary["network"]["critical_path_seconds"].items(), key=lambda cost: -cost[1])
    shares = (f"{COSTS[kind]} ({seconds / total:.0%})" for kind, seconds in costs if seconds > 0.005 * total)
    return f"No single node or link stands out; the time goes on {', '.join(shares)}."
