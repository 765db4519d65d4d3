"""The keys that say who talks to whom."""

from typing import Annotated, Any, Literal, get_args

from dog_mpi.config.schema.base import Count, OnlyWith, Section, Share, Trait, Whole, name_or_code
from dog_mpi.support.plugins import is_plugin

GraphName = Literal[
    "ring",
    "complete",
    "disconnected",
    "random-regular",
    "watts-strogatz",
    "erdos-renyi",
    "star",
    "binary-tree",
    "torus",
    "exponential",
    "one-peer-exponential",
    "base",
    "random-matching",
    "spanning-tree",
    "file",
]
GraphFormat = Literal["edges", "adjacency-list", "matrix", "matrix-market", "graphml", "gml"]

ONLY_FILES = OnlyWith("topology.name", "file")


class Topology(Section):
    """The graph that says which nodes are neighbours."""

    traits = Trait.METHOD | Trait.LEARNER

    name: Annotated[Annotated[str, name_or_code(get_args(GraphName), "file.py:function")], "the graph"] = "ring"
    options: Annotated[dict[str, Any], "arguments of your own function, after the nodes and the round"] = {}
    degree: Annotated[
        Whole | None,
        "random-regular (default 3), watts-strogatz (4), erdos-renyi (mean), base (at most; 1)",
        OnlyWith("topology.name", "random-regular", "watts-strogatz", "erdos-renyi", "base"),
    ] = None
    rewire: Annotated[
        Share, "watts-strogatz: probability of rewiring an edge", OnlyWith("topology.name", "watts-strogatz")
    ] = 0.5
    probability: Annotated[
        Share | None,
        "erdos-renyi: probability of an edge; 2 ln(n) / n by default",
        OnlyWith("topology.name", "erdos-renyi"),
    ] = None
    rows: Annotated[
        Count | None, "torus: its rows; the squarest shape by default", OnlyWith("topology.name", "torus")
    ] = None
    path: Annotated[str | list[str] | None, "file: an edge list, matrix, GraphML or GML; several take turns"] = None
    format: Annotated[
        Literal[GraphFormat, "mixing-matrix"] | None, "file: by default from its name and content", ONLY_FILES
    ] = None
    header: Annotated[bool | None, "edge list: whether the first row holds titles; found by default", ONLY_FILES] = None
    directed: Annotated[bool, "file: a line 'a b' means that a sends to b"] = False
    weights: Annotated[Literal["metropolis", "file"] | None, "by default the file's, if it has mixing weights"] = None
    seed: Annotated[Whole | None, "of a random graph; the run's seed by default"] = None
    placement: Annotated[
        Literal["graph", "blocks"],
        "nodes go to hosts and ranks along the graph, or by number",
        Trait.MEASURE | Trait.LEARNER,
    ] = "graph"

    @property
    def is_endless(self) -> bool:
        """Whether each exchange has a graph of its own, which is made when it is needed."""
        return self.name == "random-matching" or is_plugin(self.name)
