"""The case of compare.py that measures what the mixing rules cost."""

from functools import partial
from pathlib import Path

from harness import LOOP_ONLY, RANDOM_GRAPH, dog_mpi, interleaved, microseconds, show

ROUNDS = 300
RULES = {
    "mean": (),
    **{
        f"{rule}, tolerate={tolerate}": (f"gossip.rule={rule}", f"gossip.tolerate={tolerate}")
        for rule in ("nearest", "trimmed-mean")
        for tolerate in (1, 3, 7)
    },
    "trust": ("gossip.rule=trust",),
}


def rules(scratch: Path, repeats: int) -> None:
    for ranks in (1, 2):
        plain = partial(dog_mpi, ranks, "nodes=10000", *RANDOM_GRAPH, f"rounds={ROUNDS}", LOOP_ONLY)
        results = interleaved(repeats, {name: partial(plain, *keys) for name, keys in RULES.items()})
        show(f"mixing rules, 10,000 nodes of degree 15 on {ranks}: a round", "us", microseconds(results, ROUNDS))
