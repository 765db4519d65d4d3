"""The interface that every algorithm has. docs/algorithms.md explains it."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from dog_mpi.arrays import Array
from dog_mpi.comm.gossip import Gossip
from dog_mpi.config.options import Option
from dog_mpi.kernels.definitions import stepping
from dog_mpi.learning.context import Context
from dog_mpi.learning.soundness import EVERYTHING, Setting

Method = TypeVar("Method", bound=Callable[..., None])
Gradient = stepping.Gradient
Consensus = Annotated[
    float,
    Option("the share of the way to its neighbours that a node moves", above=0, at_most=1, key="algorithm.consensus"),
]


def takes_factored_gradient(learn: Method) -> Method:
    """Marks a `learn` that may be given a FactoredGradient instead of an array, which is faster.

    It must hand the gradient to one `descend` or `mix` that steps `self.models`, before it changes them otherwise.
    In a round in which `gossip.talks` is false, the algorithm must not use the models for anything else.
    In a user's own loop, a built-in one may be given TAKEN, and then finds the step already in the models.
    """
    learn.takes_factored_gradient = True  # type: ignore[attr-defined]
    return learn


class Algorithm:
    """Each round, the loop calls `share`, scores `models` on the round's samples, then calls `learn`.

    Every array has one row for each hosted node. `models` is float64 or float32, as the gradient is. It is updated
    in place, and the loop then projects it on the domain, if there is one. The further parameters of `__init__` are
    the algorithm's options.
    """

    state: tuple[str, ...] = ("models",)  # The arrays and numbers that carry over between rounds.
    # Keys that must stay the same for the state to keep its meaning; "step" is the step's size and schedule.
    # If one changes, `start_from` takes only the models.
    state_assumes: tuple[str, ...] = ()
    # Attributes with one number for each node. After each round, the nodes' mean of each goes to rounds.csv.
    curves: tuple[str, ...] = ()
    # It talks to neighbours through channels, and to everyone through `gossip.mean`.
    talks_to: Literal["neighbours", "everyone", "both", "nobody"] = "neighbours"
    uses_edges = False  # Whether it may ask for `context.edges` and `gossip.open_edges`.
    edge_state: tuple[str, ...] = ()  # Like `state`, for arrays with a row for each edge.
    needs_graph: Literal["any", "symmetric", "tree"] = "any"  # Symmetric: each W equals its transpose.
    sends: Literal["models", "gradient sums", "gradients"] = "models"
    # Whether `gossip.mean` must give the same bits on any ranks. Then every node's row travels, and no rank's sum.
    exact_mean = False
    sound_with: frozenset[Setting] = EVERYTHING
    uses_step = True
    step_scales_sum = False  # Whether the step multiplies the sum of all gradients so far, and so must not vanish.
    needs_convex_model: str | None = None  # Why it cannot train a neural model, if it cannot.
    has_regret_bound = False  # Whether the paper's theorem is about its update. Subclasses do not inherit it.
    # A row of `gossip.send` holds this many vectors as long as a model, and then this many more numbers.
    vectors_sent = 1
    extra_columns = 0
    sends_every = 1  # It sends only in every k-th round. For forecasts; `__init__` may set it.
    model_copies = 0  # How many further arrays as large as the models it keeps, for the check of a run's memory.

    context: Context  # It is there before `__init__` runs.

    def __init__(self, models: Array, gossip: Gossip) -> None:
        self.models, self.gossip = models, gossip

    @staticmethod
    def step_share(options: dict[str, Any]) -> float:
        """The factor on the default step, for an update that moves further or less far than a plain one."""
        return 1.0

    def share(self) -> None:
        """Start sending whatever does not depend on this round's samples, so that it travels while they are scored."""

    def learn(self, gradient: Array, step: float) -> None:
        """Update `models`, given the gradient at them."""
        raise NotImplementedError

    def node_columns(self) -> dict[str, Array]:
        """Further columns for nodes.csv, each with one number for each hosted node."""
        return {}
