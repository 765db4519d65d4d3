"""Every key, with its type, range, default and meaning. `--help` is made from this file."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

MAX_NODES = 10_000_000
MAX_FEATURES = 10_000_000
SYNTHETIC_ROUNDS = 2000
SYNTHETIC_FEATURES = 10

Count = Annotated[int, Meta(ge=1, le=10**15)]
Whole = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Positive = Annotated[float, Meta(gt=0)]
NonNegative = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]

Source = Literal["synthetic", "file", "shards", "python"]
Format = Literal["csv", "arff", "libsvm", "parquet", "numpy"]
Split = Literal["round-robin", "random", "cluster", "dirichlet", "column"]
Graph = Literal[
    "ring",
    "complete",
    "disconnected",
    "random-regular",
    "watts-strogatz",
    "erdos-renyi",
    "star",
    "torus",
    "exponential",
    "one-peer-exponential",
    "file",
]
CodecName = Literal["none", "float32", "float16", "top-k", "quantize"]


class Section(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class Data(Section):
    source: Annotated[Source | None, "where samples come from; by default it follows from path or stream"] = None
    batch: Annotated[Annotated[int, Meta(ge=1, le=10**6)], "samples for each node in each round"] = 1
    features: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_FEATURES)] | None, "synthetic: 10 by default; LIBSVM: the width, if fixed"
    ] = None
    beta: Annotated[Share, "synthetic: weight of the adversarial part"] = 0.1
    variance: Annotated[NonNegative, "synthetic: variance of the stochastic part"] = 1.0
    path: Annotated[str | list[str] | None, "a file, files in order, shards, or a pattern with {node}"] = None
    test: Annotated[str | list[str] | None, "held-out file on which the final models are scored"] = None
    format: Annotated[Format | None, "by default from the file's name and first line"] = None
    encoding: Annotated[str, "of text files, such as utf-16 or cp1252"] = "utf-8-sig"
    delimiter: Annotated[str | None, "CSV: one character, tab or space; found by default"] = None
    decimal: Annotated[Literal["point", "comma"] | None, "CSV: the decimal mark; found by default"] = None
    header: Annotated[bool | None, "CSV: whether the first row holds names; found by default"] = None
    skip_rows: Annotated[Whole, "CSV: lines to pass over at the top"] = 0
    label: Annotated[str | None, "the label's column: a name, or a position from 0 (-1 is the last)"] = None
    positive: Annotated[str | None, "the label that counts as +1"] = None
    classes: Annotated[list[str] | None, "all labels; needed for words in {node} files"] = None
    columns: Annotated[list[str] | None, "the feature columns; by default all but time stamps and row names"] = None
    drop: Annotated[list[str], "columns to leave out"] = []
    categories: Annotated[dict[str, list[str]], "column: its values, to be one-hot; needed in {node} files"] = {}
    missing: Annotated[Literal["error", "drop", "mean", "zero"], "what to do with missing values"] = "error"
    standardize: Annotated[bool, "files: scale features to mean 0 and deviation 1 over all nodes"] = True
    intercept: Annotated[bool, "files: append a constant feature"] = True
    split: Annotated[Split, "how one file's rows are dealt to nodes"] = "round-robin"
    stochastic_share: Annotated[Share, "cluster split: the share of rows dealt at random"] = 0.8
    alpha: Annotated[Positive, "dirichlet split: smaller gives more label skew"] = 0.5
    split_column: Annotated[str | None, "column split: each of its values goes to one node"] = None
    cache: Annotated[str | None, "folder for staged shards, shared by all ranks; ~/.cache/dog_mpi by default"] = None
    stream: Annotated[str | None, "module:function that takes a node and yields (features, label)"] = None
    replayable: Annotated[bool, "stream: calling it again gives the same samples"] = False
    options: Annotated[dict[str, Any], "stream: further arguments"] = {}

    @property
    def paths(self) -> list[str]:
        return as_list(self.path)

    @property
    def is_private(self) -> bool:
        return self.has_node_files or self.source == "python"

    @property
    def has_node_files(self) -> bool:
        return any("{node" in path for path in self.paths)


class Loss(Section):
    name: Annotated[str, "logistic, squared, softmax or module:Class"] = "logistic"
    l2: Annotated[NonNegative, "gamma in the penalty (gamma/2) |x|^2"] = 0.001
    options: Annotated[dict[str, Any], "arguments of your own class"] = {}


class Topology(Section):
    name: Annotated[Graph, "the graph"] = "ring"
    degree: Annotated[Whole | None, "random-regular (default 3), watts-strogatz (4), erdos-renyi (mean)"] = None
    rewire: Annotated[Share, "watts-strogatz: probability of rewiring an edge"] = 0.5
    probability: Annotated[Share | None, "erdos-renyi: probability of an edge; 2 ln(n) / n by default"] = None
    rows: Annotated[Count | None, "torus: its rows; the squarest shape by default"] = None
    path: Annotated[str | list[str] | None, "file: an edge list or GraphML; several take turns"] = None
    directed: Annotated[bool, "file: a line 'a b' means that a sends to b"] = False
    weights: Annotated[Literal["metropolis", "file"] | None, "by default the file's, if it has any"] = None
    seed: Annotated[Whole | None, "of a random graph; the run's seed by default"] = None
    placement: Annotated[Literal["graph", "blocks"], "nodes go to ranks along the graph, or by number"] = "graph"


class Algorithm(Section):
    name: Annotated[str, "dog, local, cog, dog-atc, choco, push-sum or module:Class"] = "dog"
    consensus: Annotated[Annotated[float, Meta(gt=0, le=1)], "choco: the consensus step"] = 0.3
    options: Annotated[dict[str, Any], "arguments of your own class"] = {}


class Step(Section):
    size: Annotated[Positive, "the step eta"] = 0.3
    schedule: Annotated[Literal["constant", "inverse-sqrt", "theory"], "size, size / sqrt(t), or eta*"] = "constant"
    G: Annotated[Positive | None, "theory: bound on the gradients' norm"] = None
    sigma: Annotated[NonNegative | None, "theory: bound on the gradients' noise"] = None
    R: Annotated[Positive | None, "theory: squared diameter of the domain"] = None
    M: Annotated[NonNegative | None, "theory: path budget; regret.path_budget or 0 by default"] = None


class Regret(Section):
    static: Annotated[bool, "regret against the best fixed model"] = True
    path_budget: Annotated[NonNegative | list[NonNegative] | None, "M, or several, for dynamic regret"] = None
    tolerance: Annotated[Positive, "dynamic: the relative gap at which the solver stops"] = 1e-5
    max_passes: Annotated[Count, "dynamic: most passes over the data for each budget"] = 100
    independent_draws: Annotated[Whole, "synthetic: also fit comparators to this many fresh draws a sample"] = 0
    allow_disclosure: Annotated[bool, "allow dynamic regret on private data; see docs/privacy.md"] = False

    @property
    def budgets(self) -> list[float]:
        return list(dict.fromkeys(as_list(self.path_budget)))


class Gossip(Section):
    every: Annotated[Count, "talk in every k-th round"] = 1
    codec: Annotated[CodecName, "the encoding on the wire"] = "none"
    keep: Annotated[Count | None, "top-k: entries sent; a tenth by default"] = None
    bits: Annotated[Annotated[int, Meta(ge=2, le=8)], "quantize: bits for each entry"] = 4
    persistent: Annotated[bool, "use persistent collectives where the library has them"] = True


class Checkpoint(Section):
    every_seconds: Annotated[NonNegative | None, "time between checkpoints; null for none"] = 300.0
    wall_seconds: Annotated[Positive | None, "stop with a checkpoint after this long"] = None
    margin_seconds: Annotated[NonNegative, "stop this long before Slurm's end time"] = 60.0
    stall_seconds: Annotated[Positive | None, "end the job when a rank is stuck for this long; null for never"] = 600.0


class Output(Section):
    models_every: Annotated[Count | None, "also keep the models after every k-th round"] = None
    block_rounds: Annotated[
        Annotated[int, Meta(ge=1, le=10**6)] | None, "rounds between loss reports and chances to stop"
    ] = None
    measure_links: Annotated[bool, "fit latency and bandwidth on the job's links, for `project`"] = False


class Config(Section):
    nodes: Annotated[Annotated[int, Meta(ge=1, le=MAX_NODES)] | None, "one to a rank by default"] = None
    rounds: Annotated[Count | None, "2000 on synthetic data; otherwise until the data ends"] = None
    seed: Annotated[Whole, "of the synthetic data, splits, graphs and rounding"] = 0
    data: Data = field(default_factory=Data)
    loss: Loss = field(default_factory=Loss)
    topology: Topology = field(default_factory=Topology)
    algorithm: Algorithm = field(default_factory=Algorithm)
    step: Step = field(default_factory=Step)
    scoring: Annotated[
        Literal["before-update", "after-update"], "after-update only reproduces the published curves"
    ] = "before-update"
    regret: Regret = field(default_factory=Regret)
    gossip: Gossip = field(default_factory=Gossip)
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    output: Output = field(default_factory=Output)


def as_list(value: Any) -> list[Any]:
    """The values of a key that takes none, one or several."""
    return [] if value is None else value if isinstance(value, list) else [value]
