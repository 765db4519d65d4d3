"""The combinations that the shared tests go through. They follow from each algorithm's own declarations."""

from typing import get_args

from dog_mpi.config.schema.codecs import CODECS
from dog_mpi.config.schema.topology import GraphName
from dog_mpi.learning.algorithms import ALGORITHMS, algorithm_class

# For each feature, the oracle's arguments, and the keys that ask for the same.
VARIANTS = {
    "skipped rounds": [({"every": 3}, "gossip.every=3")],
    "repeated gossip": [({"steps": 3}, "gossip.steps=3")],
    "delay": [({"delay": 4}, "gossip.delay=4")],
    "link failure": [
        ({"faults": {"link": 0.3, "outage": 2}}, "faults={link_failure: 0.3, outage_rounds: 2}"),
        ({"faults": {"down": 0.2}}, "faults.node_downtime=0.2"),
    ],
    "one-way loss": [({"faults": {"loss": 0.3}}, "faults.message_loss=0.3")],
    "domain": [
        ({"domain": 0.4}, "domain={name: ball, radius: 0.4}"),
        ({"domain": "simplex"}, "domain=simplex"),
        ({"domain": "box"}, "domain={name: 'convex_problems:box', options: {limit: 0.05}}"),
    ],
}
OPTIONS = {"ad-ftgl": ["algorithm.options.block=4"], "event": ["algorithm.options.threshold=0.2"]}
OPTIONS |= {name: ["algorithm.options.period=4"] for name in ("diloco", "noloco")}
OPTIONS["relay-sum"] = ["topology.name=binary-tree"]


def codecs(algorithm):
    is_sound = "harsh codec" in algorithm_class(algorithm).sound_with
    return [codec for codec in CODECS if is_sound or codec not in ("top-k", "quantize")]


def variants(algorithm):
    return [
        one for feature in VARIANTS if feature in algorithm_class(algorithm).sound_with for one in VARIANTS[feature]
    ]


def named(algorithm):
    return f"algorithm.name={algorithm}", *OPTIONS.get(algorithm, [])


ALGORITHMS_AND_CODECS = [(algorithm, codec) for algorithm in ALGORITHMS for codec in codecs(algorithm)]
GRAPHS = [name for name in get_args(GraphName) if name not in ("file", "spanning-tree")]  # Those need files.
