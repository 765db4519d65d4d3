"""Lets a module change its own parameters as it scores, as a clamp in `forward` or `nn.Embedding(max_norm=1)` does."""

from typing import cast

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.channels import Channels
from dog_mpi.engine.round.round_loop import RoundLoop
from dog_mpi.engine.round.stages import RoundCalls, Stage
from dog_mpi.kernels import Scorer
from dog_mpi.learning.algorithms import Algorithm, ChosenAlgorithm
from dog_mpi.learning.algorithms.cog import Cog
from dog_mpi.learning.models.neural import NodeByNodeScorer
from dog_mpi.learning.noise import GaussianMechanism

ADVICE = "use algorithm.name=dog"


def objection_to_changes(chosen: ChosenAlgorithm, mechanism: GaussianMechanism | None) -> str:
    """Why they cannot reach the nodes' models, if they cannot. An algorithm that allows a domain allows them."""
    if mechanism:
        return "which would get around the noise of privacy.epsilon; to bound the parameters, use domain.name=ball"
    kind = chosen.kind
    if kind is Cog or (kind.sends == "models" and "domain" in kind.sound_with and not chosen.audience.takes_mean):
        return ""
    return f"which the state of algorithm.name={chosen.name} cannot take up; {ADVICE}"


def own_changes(loop: RoundLoop) -> Stage | None:
    is_needed = loop.family.changed_parameter and not objection_to_changes(loop.chosen, loop.mechanism)
    return OwnChanges(loop.scorer, loop.algorithm, loop.channels) if is_needed else None


class OwnChanges(Stage):
    """A node scores first, and then shares its model as the module left it.

    A row in flight must not be written to. Nor may the change be added after the mix, since a module that rescales its
    weights would then drive the nodes apart.
    """

    def __init__(self, scorer: Scorer, algorithm: Algorithm, channels: Channels) -> None:
        cast(NodeByNodeScorer, scorer).keeps_changes = True
        self._models, self._channels, self._is_one_model = algorithm.models, channels, isinstance(algorithm, Cog)
        channels.budget.add(algorithm.models.nbytes, "the changes that the module makes to its parameters")
        self._before = np.empty_like(algorithm.models)

    def around(self, calls: RoundCalls) -> RoundCalls:
        return self._averaged(calls) if self._is_one_model else self._shared_late(calls)

    def _shared_late(self, calls: RoundCalls) -> RoundCalls:
        def score(index: int) -> None:
            calls.score(index)
            self._before[:] = self._models
            calls.share()
            if not np.array_equal(self._models, self._before, equal_nan=True):
                self._channels.refuse("its share may not change the models", f"since the module does; {ADVICE}")

        return RoundCalls(lambda: None, score, calls.learn)

    def _averaged(self, calls: RoundCalls) -> RoundCalls:
        """The nodes keep one model, so their changes go into the mean of their gradients."""

        def learn(gradient: Array, step: float) -> None:
            if not step:
                gradient, step = 0 * gradient, 1.0
            whole = gradient + (self._before - self._models) / step
            self._models[:] = self._before
            calls.learn(whole, step)

        return calls.preceded(lambda: np.copyto(self._before, self._models))._replace(learn=learn)
