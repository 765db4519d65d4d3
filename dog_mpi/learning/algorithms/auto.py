import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.gossip import Gossip
from dog_mpi.kernels import adagrad_step, adahedge, combine, squared_norms, weighted_mean
from dog_mpi.learning.algorithms.base import Algorithm
from dog_mpi.learning.soundness import IRREGULAR_GOSSIP

# The learners: one that talks, a shrunken copy of it, the zero model, and four silent ones.
TALKING, SHRUNKEN, ZERO = 0, 1, 2
SCALES = np.array([2, 0, 0, 1 / 16, 1 / 4, 1, 4])
FIRST_WEIGHTS = np.array([0.4, 0.4, 0.04, 0.04, 0.04, 0.04, 0.04])
SHRINKAGE = 0.4
MEMORY = 0.99  # Of the weights' rate, which must rise again when the data changes.
RETURN = 0.1  # In round t the weights move a share RETURN / (t + 1) back to their start, so that none dies.


class Auto(Algorithm):
    """Needs no step, and no choice between talking and not talking: each node plays a weighted mean of learners.

    A learner steps by scale * unit * g / sqrt(sum of its |g|^2). The unit is how far the zero model would have to move
    to lose nothing, if its loss were linear, times sqrt(features). The weights follow AdaHedge (de Rooij et al.).
    Neither depends on the loss's scale. Only one learner talks, so the bytes are those of `dog`.

    Try: python -m dog_mpi nodes=64 algorithm.name=auto data.beta=0.5
    """

    state = ("models", "learners", "squares", "weights", "gaps", "zero_losses", "zero_norms")
    sound_with = IRREGULAR_GOSSIP | {"one-way loss", "mixing rule"}
    uses_step = False
    needs_convex_model = "it plays the mean of models that learn apart, and for neural models that is worse than each"
    model_copies = 2 * len(SCALES)

    def __init__(self, models: Array, gossip: Gossip) -> None:
        super().__init__(models, gossip)
        self.learners = np.repeat(models[:, None], len(SCALES), axis=1)
        self.learners[:, ZERO] = 0
        self.talking, self.shrunken = self.learners[:, TALKING], self.learners[:, SHRUNKEN]
        self.weights, self.gaps = np.tile(FIRST_WEIGHTS, (len(models), 1)), np.zeros(len(models))
        self.squares, self.losses = np.zeros((2, *self.weights.shape))
        self.gradients, self.scales = np.zeros_like(self.learners), SCALES * self.context.features**0.5
        self.zero_sums, self.zero_terms = np.zeros((2, 2, len(models)))
        (self.zero_losses, self.zero_norms), (self.loss_term, self.norm_term) = self.zero_sums, self.zero_terms
        self.zero_norms += np.finfo(float).tiny
        self.zero_loss, self.zero_gradient = self.losses[:, ZERO], self.gradients[:, ZERO]

    def learn(self, gradient: Array, step: float) -> None:
        self.context.evaluate(self.learners, (self.losses, self.gradients))
        np.abs(self.zero_loss, self.loss_term)
        np.sqrt(squared_norms(self.zero_gradient), self.norm_term)
        combine(self.zero_sums, 1, self.zero_sums, 1, self.zero_terms)
        adagrad_step(self.learners, self.gradients, self.squares, self.zero_losses / self.zero_norms, self.scales)
        self.gossip.send(self.talking)
        adahedge(self.weights, self.gaps, self.losses, MEMORY, FIRST_WEIGHTS, RETURN / (self.context.round + 1))
        self.gossip.mix(self.talking)
        combine(self.shrunken, SHRINKAGE, self.talking)
        weighted_mean(self.models, self.weights, self.learners)

    def node_columns(self) -> dict[str, Array]:
        return {"talking_weight": self.weights[:, TALKING] + self.weights[:, SHRUNKEN]}
