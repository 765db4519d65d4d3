import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.gossip import Gossip
from dog_mpi.kernels import combine
from dog_mpi.learning.algorithms.base import Algorithm
from dog_mpi.learning.soundness import IRREGULAR_GOSSIP


class Tracking(Algorithm):
    """Gradient tracking, after DIGing (Nedic, Olshevsky and Shi): y follows the nodes' mean gradient.

        y <- W y + g - g_old
        x <- W x - eta y

    Try: python -m dog_mpi nodes=64 algorithm.name=tracking step.size=0.1
    """

    state = ("models", "tracker", "old_gradient")
    sends = "gradient sums"
    sound_with = IRREGULAR_GOSSIP | {"domain", "privacy"}
    vectors_sent = 2
    model_copies = 3

    def __init__(self, models: Array, gossip: Gossip) -> None:
        super().__init__(models, gossip)
        self.message = np.zeros((len(models), 2 * models.shape[1]), models.dtype)  # x and y, which travel together.
        self.sent_models, self.tracker = np.hsplit(self.message, 2)
        self.old_gradient = np.zeros_like(models)

    def share(self) -> None:
        combine(self.sent_models, 1, self.models)
        self.gossip.send(self.message)

    def learn(self, gradient: Array, step: float) -> None:
        self.gossip.mix(self.message)
        combine(self.tracker, 1, self.tracker, 1, gradient, -1, self.old_gradient)
        combine(self.models, 1, self.sent_models, -step, self.tracker)
        combine(self.old_gradient, 1, gradient)
