import numpy as np

from dog_mpi import Algorithm, Gossip, Gradient, InputError, takes_factored_gradient
from dog_mpi.kernels import combine, descend

FLOAT16_COUNTS = 2048  # Float16 has all whole numbers up to this one.


class RelaySum(Algorithm):
    """RelaySGD (Vogels et al., 2021): a tree relays every model to every node with its full weight, a hop a round.

        y[i] = (x[i] - eta grad f[i](x[i]), 1)
        m[i -> j] <- y[i] + sum of m[k -> i] over the other neighbours k
        (S, C) = y[i] + sum_j m[j -> i]
        x[i] <- (S + (n - C) x1) / n,  where x1 is the model that the node began with

    Try: python -m dog_mpi nodes=64 algorithm.name=relay-sum topology.name=binary-tree
    """

    uses_edges, needs_graph = True, "tree"
    state, edge_state = ("models", "first", "relayed"), ("heard",)
    sound_with = frozenset({"skipped rounds", "domain", "privacy"})
    model_copies = 3

    def __init__(self, models: np.ndarray, gossip: Gossip) -> None:
        super().__init__(models, gossip)
        self.edges, width = self.context.edges, models.shape[1] + 1
        self.channel, self.first = gossip.open_edges(width), models.copy()
        if self.channel.row_bytes < 4 * width and self.context.node_count > FLOAT16_COUNTS:
            raise InputError(f"relay-sum sends counts of nodes, so beyond {FLOAT16_COUNTS:,} it needs float32 or more")
        self.heard, self.told = np.zeros((2, len(self.edges), width), models.dtype)
        # Each node's sum of `heard`, without and with its own y.
        self.relayed, self.total = np.zeros((2, len(models), width), models.dtype)

    @takes_factored_gradient
    def learn(self, gradient: Gradient, step: float) -> None:
        x, relayed, total, n = self.models, self.relayed, self.total, self.context.node_count
        descend(x, gradient, step)
        if not self.channel.talks:
            return
        combine(total[:, :-1], 1, x, 1, relayed[:, :-1])
        np.add(relayed[:, -1], 1, total[:, -1])
        total.take(self.edges.owners, 0, self.told, "clip")
        self.told -= self.heard
        self.channel.send(self.told)
        self.channel.receive(self.heard)
        self.edges.sum(self.heard, out=relayed)
        combine(x, 1 / n, x, 1 / n, relayed[:, :-1])
        if (missing := n - 1 - relayed[:, -1:]).any():  # Only until the farthest node has been heard.
            x += missing / n * self.first
