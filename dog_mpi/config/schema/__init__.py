"""Every key, with its type, range, default, meaning and traits. `--help` and the checks follow from these."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from dog_mpi.config.schema.base import (
    Count,
    NonNegative,
    OnlyWith,
    Positive,
    Section,
    Share,
    Trait,
    Whole,
    as_list,
    name_or_code,
)
from dog_mpi.config.schema.codecs import CODECS
from dog_mpi.config.schema.data import SYNTHETIC_ROUNDS, Data
from dog_mpi.config.schema.network import NetworkKeys
from dog_mpi.config.schema.topology import Topology

MAX_NODES = 10_000_000

Width = Annotated[int, Meta(ge=1, le=10**9)]
LEARNING = Trait.METHOD | Trait.LEARNER
ONLY_THEORY = OnlyWith("step.schedule", "theory")


class LossKeys(Section):
    """How a prediction is scored."""

    traits = Trait.SETTING | Trait.LEARNER

    name: Annotated[str, "logistic (two classes), softmax (several), squared (numbers), or file.py:Class"] = "logistic"
    l2: Annotated[NonNegative, "gamma in the penalty (gamma/2) |x|^2"] = 0.001
    options: Annotated[dict[str, Any], "arguments of your own class"] = {}
    class_weights: Annotated[
        Literal["balanced"] | dict[str, Positive] | None,
        "label: the factor on its samples' loss; or balanced, which gives every class the same total weight",
    ] = None


class ModelKeys(Section):
    """What turns a sample's features into scores."""

    traits = Trait.SETTING | Trait.LEARNER  # So that a report credits talking with nothing that another model brought.

    name: Annotated[str, "linear, fourier, mlp, or file.py:build for a PyTorch module or a dog_mpi.Model"] = "linear"
    hidden: Annotated[list[Width], "mlp: the widths of its hidden layers", OnlyWith("model.name", "mlp")] = field(
        default_factory=lambda: [100]
    )
    features: Annotated[Width, "fourier: how many random features", OnlyWith("model.name", "fourier")] = 200
    width: Annotated[
        Positive | None,
        "fourier: the Gaussian kernel's width; by default sqrt(features of the data / 2)",
        OnlyWith("model.name", "fourier"),
    ] = None
    options: Annotated[dict[str, Any], "arguments of your own builder or class"] = {}
    start: Annotated[str | None, "a .npy file with the parameters that all nodes begin with"] = None
    mix_statistics: Annotated[
        bool, "whether the running statistics of a module's batch normalisation are mixed as its parameters are"
    ] = True


class AlgorithmKeys(Section):
    """The method by which the nodes learn."""

    traits = LEARNING

    name: Annotated[str, "a method that `--help algorithm` lists, or file.py:Class"] = "dog"
    consensus: Annotated[
        Annotated[float, Meta(gt=0, le=1)], "the share of the way to its neighbours that a node moves"
    ] = 0.3
    options: Annotated[dict[str, Any], "the algorithm's own options, as in algorithm.options.threshold=0.5"] = {}


class DomainKeys(Section):
    """A set that the models must stay in."""

    traits = Trait.SETTING | Trait.LEARNER

    name: Annotated[str, "none, ball, simplex, or file.py:function for a projection of your own"] = "none"
    radius: Annotated[Positive, "ball: its radius", OnlyWith("domain.name", "ball")] = 1.0
    diameter: Annotated[Positive | None, "your own: no two of its points lie further apart than this"] = None
    options: Annotated[dict[str, Any], "arguments of your own function"] = {}


class StepKeys(Section):
    """The step size, how it changes over the rounds, and the optimizer."""

    traits = LEARNING

    size: Annotated[
        Positive | None,
        "eta, the factor on the gradient in an update; by default, one that suits the loss, the model and the data",
        OnlyWith("step.schedule", but="theory"),
    ] = None
    schedule: Annotated[
        str,
        "constant, inverse-sqrt, cosine, theory (the paper's best step), or file.py:function, which is given the "
        "round and returns a factor on step.size",
    ] = "constant"
    options: Annotated[dict[str, Any], "arguments of your own schedule"] = {}
    warmup: Annotated[Whole, "the rounds over which the step rises from 0 to the schedule's"] = 0
    optimizer: Annotated[
        Literal["sgd", "momentum", "nesterov", "adam"], "what turns a node's gradient into the direction of its step"
    ] = "sgd"
    momentum: Annotated[
        Annotated[float, Meta(ge=0, lt=1)],
        "the share of its mean of gradients that the optimizer keeps in a round",
        OnlyWith("step.optimizer", but="sgd"),
    ] = 0.9
    clip: Annotated[Positive | None, "cut a node's gradient to this norm, before the optimizer"] = None
    G: Annotated[Positive | None, "theory: bound on the gradients' norm", ONLY_THEORY] = None
    sigma: Annotated[NonNegative | None, "theory: bound on the gradients' noise", ONLY_THEORY] = None
    R: Annotated[
        Positive | None, "theory: squared diameter of the domain; by default that of domain.name", ONLY_THEORY
    ] = None
    M: Annotated[NonNegative | None, "theory: path budget; regret.path_budget or 0 by default", ONLY_THEORY] = None


class RegretKeys(Section):
    """The comparators that the run's loss is measured against."""

    traits = Trait.MEASURE | Trait.FREE

    static: Annotated[bool, "regret against the best fixed model; on per-site data, against the mean final one"] = True
    path_budget: Annotated[
        NonNegative | list[NonNegative] | None,
        "turns on dynamic regret: how far its comparator may move in all, or a list",
    ] = None
    tolerance: Annotated[Positive, "dynamic: the relative gap at which the solver stops"] = 1e-5
    max_passes: Annotated[Count, "dynamic: most passes over the data for each budget"] = 100
    independent_draws: Annotated[Whole, "synthetic: also fit comparators to this many fresh draws a sample"] = 0
    allow_disclosure: Annotated[
        bool, "on per-site data, fit comparators and report every round, which discloses samples; see docs/privacy.md"
    ] = False
    global_loss: Annotated[
        bool, "also score each node's models on all nodes' samples; the work grows as nodes squared", Trait.MEASURE
    ] = False
    comparator: Annotated[str | None, "a .npy or .csv file with your own comparator: one model, or one a round"] = None

    @property
    def budgets(self) -> list[float]:
        return list(dict.fromkeys(as_list(self.path_budget)))


class GossipKeys(Section):
    """How often the nodes talk, how their messages are encoded, and how a node mixes what it hears."""

    traits = LEARNING

    every: Annotated[Count, "talk in every k-th round"] = 1
    steps: Annotated[Annotated[int, Meta(ge=1, le=10_000)], "mix this many times over, so that W becomes W^k"] = 1
    delay: Annotated[Annotated[int, Meta(ge=0, le=1000)], "mix what was sent this many rounds ago"] = 0
    codec: Annotated[
        Annotated[str, name_or_code(CODECS, "file.py:Class")],
        "the encoding on the wire; a neural model's default is float32",
    ] = "none"
    codec_options: Annotated[dict[str, Any], "arguments of your own codec"] = {}
    keep: Annotated[Count | None, "top-k: entries sent; a tenth by default", OnlyWith("gossip.codec", "top-k")] = None
    bits: Annotated[
        Annotated[int, Meta(ge=1, le=8)],
        "quantize: bits for each entry; 1 is the sign",
        OnlyWith("gossip.codec", "quantize"),
    ] = 4
    transport: Annotated[
        Literal["neighbourhood", "point-to-point"] | None,
        "how ranks exchange rows; by default by neighbourhood collectives, unless those who talk vary",
        LEARNING | Trait.FREE,
    ] = None
    persistent: Annotated[bool, "use persistent requests where the library has them", LEARNING | Trait.FREE] = True
    rule: Annotated[str, "how a node mixes what it hears: mean, trimmed-mean, nearest, trust, or file.py:Class"] = (
        "mean"
    )
    tolerate: Annotated[
        Annotated[int, Meta(ge=0, le=MAX_NODES)],
        "trimmed-mean, nearest: how many of a node's neighbours may lie",
        OnlyWith("gossip.rule", "trimmed-mean", "nearest"),
    ] = 1
    options: Annotated[dict[str, Any], "arguments of your own rule"] = {}


class LiarKeys(Section):
    """Simulated nodes that send something else than their own rows. The results cover only the other nodes."""

    traits = Trait.SETTING

    nodes: Annotated[list[Whole], "the nodes that lie, such as [2, 7]"] = []
    attack: Annotated[
        str, "how they lie: flip, noise, constant, labels, pull, alie, ipm, dissensus, or file.py:Class"
    ] = "flip"
    scale: Annotated[float, "the size of the lie"] = 1.0
    options: Annotated[dict[str, Any], "arguments of your own attack"] = {}


class FaultKeys(Section):
    """Simulated lost messages, failed links and nodes that go down."""

    traits = LEARNING

    message_loss: Annotated[Share, "the chance that a message is lost, one way"] = 0.0
    link_failure: Annotated[Share, "the chance that a link is down, both ways"] = 0.0
    node_downtime: Annotated[Share, "the chance that a node is down, so that it neither learns nor talks"] = 0.0
    outage_rounds: Annotated[Count, "the rounds that each fault lasts"] = 1

    @property
    def any(self) -> bool:
        return bool(self.message_loss or self.link_failure or self.node_downtime)


class PrivacyKeys(Section):
    """Local differential privacy."""

    traits = LEARNING

    epsilon: Annotated[Positive | None, "add noise for (epsilon, delta) local differential privacy"] = None
    delta: Annotated[Annotated[float, Meta(gt=0, le=0.5)], "the chance that the guarantee fails"] = 1e-5
    clip: Annotated[Positive, "the largest norm of one sample's gradient"] = 1.0
    report_losses: Annotated[
        bool, "false keeps losses and metrics, which have no noise, on their own ranks", Trait.MEASURE
    ] = True
    allow_repeats: Annotated[
        bool, "let a resume play rounds again that neighbours have heard, at a larger epsilon", Trait.FREE
    ] = False


class CheckpointKeys(Section):
    """When a run saves its state, stops early, or is ended as stuck."""

    traits = Trait.FREE

    every_seconds: Annotated[NonNegative | None, "time between checkpoints; null for none"] = 300.0
    wall_seconds: Annotated[Positive | None, "stop with a checkpoint after this long"] = None
    margin_seconds: Annotated[NonNegative, "stop this long before Slurm's end time"] = 60.0
    stall_seconds: Annotated[Positive | None, "end the job when a rank is stuck for this long; null for never"] = 600.0
    allow_changed_code: Annotated[
        bool, "resume, or start from a run, although your own code, such as an algorithm or a model, has been edited"
    ] = False


class OutputKeys(Section):
    """What else a run measures and writes."""

    traits = Trait.MEASURE

    models_every: Annotated[Count | None, "also keep the models after every k-th round"] = None
    test_every: Annotated[Count | None, "also score the held-out rows after every k-th round"] = None
    block_rounds: Annotated[
        Annotated[int, Meta(ge=1, le=10**6)] | None, "rounds between loss reports and chances to stop"
    ] = None
    measure_links: Annotated[
        bool, "fit latency and bandwidth on the job's links, for `project`", Trait.MEASURE | Trait.FREE
    ] = False
    trace: Annotated[
        list[Count] | None,
        "the first and last round of a timeline in trace.json, which Perfetto opens, such as [100, 200]",
        Trait.MEASURE | Trait.FREE,
    ] = None
    probes: Annotated[bool, "measure the nodes' disagreement, and the constants of the bound, in a few rounds"] = True
    auc: Annotated[bool | None, "whether to measure each node's AUC; by default, up to 2,000 nodes"] = None
    predictions: Annotated[str | None, "a CSV file for each node's predictions, such as out/site-{node}.csv"] = None


class Config(Section):
    """The numbers of nodes and rounds, the seed, and an earlier run to go on from."""

    traits = Trait.SETTING

    nodes: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_NODES)] | None,
        "how many nodes learn; by default one for each site's file, and at least one for each rank",
    ] = None
    nodes_per_rank: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_NODES)] | None, "in place of nodes: this many for each rank, for weak scaling"
    ] = None
    rounds: Annotated[
        Count | None,
        "how many rounds; 2000 on synthetic data, and otherwise until the data ends",
        Trait.SETTING | Trait.LEARNER,
    ] = None
    # Runs that differ in their seed are repeats of one setting and method.
    seed: Annotated[
        Whole,
        "fixes the synthetic data, splits, graphs, models, rounding, faults, attacks and jitter",
        Trait.MEASURE | Trait.LEARNER,
    ] = 0
    start_from: Annotated[
        str | None, "a finished or stopped run, whose models and scaling to go on from", Trait.METHOD
    ] = None
    data: Data = field(default_factory=Data)
    model: ModelKeys = field(default_factory=ModelKeys)
    loss: LossKeys = field(default_factory=LossKeys)
    topology: Topology = field(default_factory=Topology)
    algorithm: AlgorithmKeys = field(default_factory=AlgorithmKeys)
    domain: DomainKeys = field(default_factory=DomainKeys)
    step: StepKeys = field(default_factory=StepKeys)
    scoring: Annotated[
        Literal["before-update", "after-update"],
        "when a sample is scored; after-update flatters the loss, as the paper's curves do",
    ] = "before-update"
    regret: RegretKeys = field(default_factory=RegretKeys)
    gossip: GossipKeys = field(default_factory=GossipKeys)
    faults: FaultKeys = field(default_factory=FaultKeys)
    liars: LiarKeys = field(default_factory=LiarKeys)
    network: NetworkKeys = field(default_factory=NetworkKeys)
    privacy: PrivacyKeys = field(default_factory=PrivacyKeys)
    checkpoint: CheckpointKeys = field(default_factory=CheckpointKeys)
    output: OutputKeys = field(default_factory=OutputKeys)
    chosen: Annotated[
        dict[str, Any],
        "in a run's config.yaml: the values that it chose itself, and a new run chooses anew",
        Trait.FREE,
    ] = {}

    @property
    def shields_samples(self) -> bool:
        """Whether no figure that leaves a rank may single out a sample."""
        return self.data.is_per_site and not self.regret.allow_disclosure

    @property
    def generated_rounds(self) -> int:
        """The length of a run on samples that are drawn from the seed."""
        return self.rounds or SYNTHETIC_ROUNDS

    @property
    def code_names(self) -> dict[str, str]:
        """For each part of a run that may be the user's own code, the name that the config gives it."""
        return {
            "stream": self.data.stream or "",
            "loss": self.loss.name,
            "algorithm": self.algorithm.name,
            "model": self.model.name,
            "schedule": self.step.schedule,
            "domain": self.domain.name,
            "graph": self.topology.name,
            "codec": self.gossip.codec,
            "rule": self.gossip.rule,
            "attack": self.liars.attack if self.liars.nodes else "",
        }


class ResolvedConfig(Config):
    """What `resolve` makes of a Config, and what the engine takes. Its number of nodes is known."""

    nodes: int = 1
