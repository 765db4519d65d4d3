"""A user's own loop on all nodes, in one process. An optimizer's move is a method's gradient, with a step of 1."""

from unittest.mock import patch

import numpy as np
import torch

import oracle
from oracle import methods


def flat(tensors):
    return np.concatenate([[], *(one.detach().cpu().double().numpy().ravel() for one in tensors)])


def fill(tensors, row):
    with torch.no_grad():
        for one, part in zip(tensors, torch.tensor(row).split([one.numel() for one in tensors]), strict=True):
            one.copy_(part.reshape(one.shape))


def trainable(module):
    return [one for one in module.parameters() if one.requires_grad]


def statistics(module):
    return [one for name, one in module.named_buffers() if name.endswith(("running_mean", "running_var"))]


class Recomputation:
    """`scripts` has each node's script. `algorithm` is a name or an update, as in `methods`.

    `mix_statistics` maps all nodes' running statistics to the mixed ones.
    """

    def __init__(self, scripts, wire, algorithm="dog", domain=None, mix_statistics=None):
        self.scripts, self.wire, self.mix_statistics = scripts, wire, mix_statistics
        self.update = algorithm if callable(algorithm) else getattr(methods, algorithm.replace("-", "_"))
        for script in scripts[1:]:
            script.module.load_state_dict(scripts[0].module.state_dict())
        self.trained = [trainable(script.module) for script in scripts]  # A script may freeze some later.
        wire.shapes = [one.shape for one in self.trained[0]]
        self.state = oracle.first_state(algorithm, wire, flat(trainable(scripts[0].module)), domain)
        self.hand_out()

    @property
    def models(self):
        return np.array(list(map(flat, self.trained)))

    @property
    def buffers(self):
        return np.array([flat(script.module.buffers()) for script in self.scripts])

    def hand_out(self):
        for own, row in zip(self.trained, self.state["x"], strict=True):
            fill(own, row)

    def play(self, lengths):
        """A round for each batch. A node whose batches are used up, or whose step is skipped, has a move of 0."""
        lengths = np.broadcast_to(lengths, len(self.scripts))
        for batch in range(lengths.max()):
            before = self.models
            stepped = [batch < length and script.step() for script, length in zip(self.scripts, lengths, strict=True)]
            with patch.object(methods, "L2", 0):  # Any penalty is the user's own affair.
                oracle.advance(self.state, self.update, before - self.models, 1, self.wire)
            self.hand_out()
            if self.mix_statistics and self.wire.talks:
                held = [statistics(script.module) for script in self.scripts]
                for own, row in zip(held, self.mix_statistics(np.array(list(map(flat, held)))), strict=True):
                    fill(own, row)
            before = self.models
            for script in np.compress(stepped, self.scripts):
                script.after_step()
            self.state["x"] = np.where(self.models == before, self.state["x"], self.models)
            self.wire.round += 1
        return self
