"""The case of compare.py that measures what simulating the time costs."""

from functools import partial
from pathlib import Path

from harness import LOOP_ONLY, RANDOM_GRAPH, dog_mpi, interleaved, microseconds, require_same_loss, show

NETWORK = "network={latency: 20ms, bandwidth: 1e6, access: 1e7, compute: 10ms}"
MANY = "nodes=10000", *RANDOM_GRAPH
SETTINGS = {
    "10,000 nodes of degree 15, 1 rank": (1, 500, *MANY),
    "the same on 2 ranks": (2, 500, *MANY),
    "the same with 100 features": (2, 60, *MANY, "data.features=100"),
    "jitter": (2, 500, *MANY),
    "event": (2, 300, *MANY, "algorithm=event"),
    "link failures": (2, 150, *MANY, "faults.link_failure=0.1"),
    "random matchings": (2, 300, "nodes=10000", "topology=random-matching"),
    "64 nodes on a ring, 1 rank": (1, 20_000, "nodes=64"),
}


def simulated_time(scratch: Path, repeats: int) -> None:
    for title, (ranks, rounds, *keys) in SETTINGS.items():
        plain = partial(dog_mpi, ranks, *keys, f"rounds={rounds}", LOOP_ONLY)
        jitter = ["network.jitter=0.2"] * (title == "jitter")
        results = interleaved(repeats, {"without": plain, "with": partial(plain, NETWORK, *jitter)})
        require_same_loss(*(own[0] for own in results.values()), tolerance=0)
        show(f"simulated time, {title}: a round", "us", microseconds(results, rounds))
    for nodes in (10_000, 100_000):
        plain = partial(dog_mpi, None, f"nodes={nodes}", *RANDOM_GRAPH, "rounds=20", LOOP_ONLY, watch=True)
        more = plain(NETWORK).peaks[0] - plain().peaks[0]
        print(f"  {nodes:,} nodes of degree 15: {more / 1e6:.0f} MB more, or {more / (15 * nodes):.0f} B for each link")
