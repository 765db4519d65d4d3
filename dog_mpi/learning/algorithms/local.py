from dog_mpi.arrays import Array
from dog_mpi.learning.algorithms.base import Algorithm


class Local(Algorithm):
    """Online gradient descent with no talking.

        x[i] <- x[i] - eta grad f[i](x[i])

    Try: python -m dog_mpi nodes=64 algorithm.name=local
    """

    talks_to = "nobody"

    def learn(self, gradient: Array, step: float) -> None:
        self.models -= step * gradient
