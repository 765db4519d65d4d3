import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.gossip import Gossip
from dog_mpi.kernels import descend
from dog_mpi.learning.algorithms.base import Algorithm
from dog_mpi.learning.soundness import IRREGULAR_GOSSIP


class PushSum(Algorithm):
    """Online push-sum (He et al., 2019), for directed graphs. A weight w, from 1, undoes the bias of one-way links.

        z[i] <- sum_j W[i,j] (z[j] - eta grad f[j](x[j]))
        w[i] <- sum_j W[i,j] w[j]
        x[i] <- z[i] / w[i]

    Try: python -m dog_mpi configs/directed.yaml
    """

    state = ("models", "mass")
    extra_columns = 1
    sound_with = IRREGULAR_GOSSIP | {"directed graph", "privacy"}
    model_copies = 1

    def __init__(self, models: Array, gossip: Gossip) -> None:
        super().__init__(models, gossip)
        self.mass = np.column_stack([models, np.ones(len(models), models.dtype)])  # z and w travel together.
        self.sums, self.weights = self.mass[:, :-1], self.mass[:, -1:]

    def learn(self, gradient: Array, step: float) -> None:
        descend(self.sums, gradient, step)
        self.gossip.send(self.mass)
        self.gossip.mix(self.mass)
        np.divide(self.sums, self.weights, self.models)
