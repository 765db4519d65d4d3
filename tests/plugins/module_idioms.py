"""Layers with idioms that people use, and modules made of them. Each layer keeps the width of its rows.

As a script under a launcher, it runs the modules of the given seeds.
"""

import logging
import random
import sys
import time
from collections import deque
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune
from torch.utils.checkpoint import checkpoint

import dog_mpi

WIDTH = 4


class Layer(nn.Linear):
    """A linear layer that first does `before` to its rows."""

    def __init__(self):
        super().__init__(WIDTH, WIDTH, dtype=torch.float64)
        self.prepare()

    def prepare(self):
        pass

    def before(self, rows):
        return rows

    def forward(self, rows):
        return super().forward(self.before(rows))


def linear():
    return nn.Linear(WIDTH, WIDTH, dtype=torch.float64)


# Changes of parameters


class MaxNorm(Layer):
    def before(self, rows):
        self.weight.data = torch.renorm(self.weight.data, 2, 0, 0.5)
        return rows


class IdleMaxNorm(Layer):
    def before(self, rows):
        self.weight.data = torch.renorm(self.weight.data, 2, 0, 100.0)
        return rows


class Clamped(Layer):
    def before(self, rows):
        self.weight.data.clamp_(-0.2, 0.2)
        return rows


class UnitRows(Layer):
    def before(self, rows):
        with torch.no_grad():
            self.weight /= self.weight.norm(dim=1, keepdim=True)
        return rows


class Decaying(Layer):
    """Doing it twice is not the same as doing it once."""

    def before(self, rows):
        self.bias.data *= 0.9 if self.training else 1
        return rows


class Moved(Layer):
    """As `flatten_parameters` does on a GPU."""

    def before(self, rows):
        with torch.no_grad():
            self.weight.set_(self.weight.clone())
        return rows


class BoundedTable(Layer):
    def prepare(self):
        self.table = nn.Embedding(2, WIDTH, max_norm=0.3, dtype=torch.float64)

    def before(self, rows):
        return rows + self.table((rows[:, 0] > 0).long())


class StartsFromItsRows(Layer):
    def prepare(self):
        self.register_buffer("has_started", torch.tensor(False))

    def before(self, rows):
        if self.training and not self.has_started:
            self.bias.data.copy_(-rows.mean(dim=0))
            self.has_started.fill_(True)
        return rows


class NewParameter(Layer):
    def before(self, rows):
        self.weight = nn.Parameter(self.weight.clamp(-0.2, 0.2))
        return rows


class LateParameter(Layer):
    def before(self, rows):
        if not hasattr(self, "gain"):
            self.gain = nn.Parameter(torch.ones(WIDTH))
        return rows * self.gain


class Teacher(Layer):
    def prepare(self):
        self.slow = nn.Parameter(torch.zeros(WIDTH), requires_grad=False)

    def before(self, rows):
        self.slow.data.lerp_(self.bias.data.float(), 0.1)
        return rows + self.slow


class Thawing(Layer):
    def prepare(self):
        self.bias.requires_grad_(False)

    def before(self, rows):
        self.bias.requires_grad_(True)
        return rows


# Ties


def tied_by_object():
    first, second = linear(), linear()
    second.weight = first.weight
    return nn.Sequential(first, second)


def side_by_side():
    first, second, both = linear(), linear(), torch.randn(WIDTH, 2 * WIDTH, dtype=torch.float64) / 2
    first.weight.data, second.weight.data = both.chunk(2, dim=1)
    return nn.Sequential(first, second)


def tied_by_data():
    first, second = linear(), linear()
    second.weight.data = first.weight.data
    return nn.Sequential(first, second)


def tied_by_transpose():
    first, second = linear(), linear()
    second.weight = nn.Parameter(first.weight.t())
    return nn.Sequential(first, second)


class KeepsAView(Layer):
    def prepare(self):
        self.decoder = self.weight.t()

    def before(self, rows):
        return rows @ self.decoder


# PyTorch's own devices


def hooked():
    layer = linear()
    layer.weight.register_hook(torch.tril)
    return layer


class Recomputed(Layer):
    def forward(self, rows):
        return checkpoint(super().forward, rows, use_reentrant=False)


class Recurrent(nn.LSTM):
    def __init__(self, batch_first=True):
        super().__init__(WIDTH, WIDTH, batch_first=batch_first, dtype=torch.float64)

    def forward(self, rows):
        self.flatten_parameters()
        return super().forward(rows[:, None])[0][:, 0]


class Centred(Layer):
    def before(self, rows):
        return rows - 0.01 * rows.mean(dim=0)


class Placed(Layer):
    """It takes the batch for a sequence."""

    def before(self, rows):
        return rows + torch.arange(len(rows))[:, None]


# Random numbers


class Noisy(Layer):
    """It notes what it draws for which rows, so that a plain loop can be given the same."""

    drawn, replays = {}, False

    def before(self, rows):
        if not self.training:
            return rows
        key = (rows.detach().numpy().round(7) + 0).tobytes()
        if not Noisy.replays:
            Noisy.drawn[key] = torch.as_tensor(self.draw(rows.shape))
        return rows + 0.1 * Noisy.drawn[key]


class TorchNoise(Noisy):
    def draw(self, shape):
        return torch.randn(shape)


def numpy_noise(shape):
    return np.random.normal(size=shape)


class NumpyNoise(Noisy):
    def draw(self, shape):
        return numpy_noise(shape)


class RareNoise(Noisy):
    def draw(self, shape):
        return random.gauss(0, 1) if torch.rand(()) < 0.1 else 0.0


class OwnGenerators(Noisy):
    def prepare(self):
        self.generators = [np.random.default_rng(), np.random.RandomState(), random.Random(), torch.Generator()]

    def draw(self, shape):
        new, old, python, own = self.generators
        return new.normal(size=shape) + old.normal() + python.random() + torch.randn((), generator=own).item()


class UnseededNoise(Noisy):
    def draw(self, shape):
        return np.random.default_rng().normal(size=shape)


# Plain attributes


class Cached(Layer):
    def prepare(self):
        self.ones, self.by_length, self.log = None, {}, logging.getLogger("cached")

    def before(self, rows):
        self.log.debug("%d rows", len(rows))
        if self.ones is None or len(self.ones) != len(rows):
            self.ones = torch.ones(len(rows), 1)
        return rows * self.ones + self.by_length.setdefault(len(rows), torch.full((len(rows), 1), 0.1))


class Watched(Layer):
    def prepare(self):
        self.names, self.days = dict.fromkeys(range(999)), np.array(["2020"], dtype="datetime64[D]")
        self.register_full_backward_hook(lambda layer, _, slopes: setattr(layer, "slopes", slopes))

    def before(self, rows):
        self.last_rows, self.largest = [rows], rows.max().item()
        return rows


class CountsInABuffer(Layer):
    def prepare(self):
        self.register_buffer("calls", torch.tensor(0))

    def before(self, rows):
        self.calls = self.calls + 0.5 * self.training
        return rows * (1 + self.calls / 8)


class Observed(Layer):
    """As an observer of quantisation does, it fills a buffer from detached rows."""

    def prepare(self):
        self.register_buffer("largest", torch.tensor(1.0, dtype=torch.float64))

    def before(self, rows):
        if self.training:
            self.largest.copy_(torch.maximum(self.largest, rows.detach().max()))
        return rows / float(self.largest.numpy())


class Masked(Layer):
    def prepare(self):
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(WIDTH, dtype=torch.float64))

    def before(self, rows):
        return rows @ self.mask.softmax(-1)


class Remembering(Layer):
    hidden = 0

    def before(self, rows):
        rows, self.hidden = rows + self.hidden, rows.detach().mean(dim=0)
        return rows


class Counting(Layer):
    calls = 0

    def before(self, rows):
        self.calls += 1
        return rows * (2 if self.calls > 50 else 1)


class Listing(Layer):
    def prepare(self):
        self.helper = SimpleNamespace(recent=deque(maxlen=9))

    def before(self, rows):
        self.helper.recent.append(rows.detach().mean())
        return rows - self.helper.recent[0]


class Summing(Layer):
    def prepare(self):
        self.total = np.zeros(WIDTH)

    def before(self, rows):
        self.total += rows.detach().numpy().sum(axis=0)
        return rows


class CachesItsWeight(Layer):
    norm = None

    def before(self, rows):
        self.norm = self.norm or self.weight.norm().item()
        return rows / self.norm


class LearnsItsScale(Layer):
    """What training leaves, only evaluation reads."""

    scale = 1.0

    def before(self, rows):
        if self.training:
            self.scale = rows.abs().max().item() + 1
        return rows / self.scale


class CountsInItsClass(Layer):
    calls = 0

    def before(self, rows):
        CountsInItsClass.calls += 1
        return rows * (1 + CountsInItsClass.calls % 7)


class Capturing(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = linear()
        self.encode = lambda rows: self.inner(rows).tanh()

    def forward(self, rows):
        return self.encode(rows)


class Timed(Capturing):
    def forward(self, rows):
        self.called_at = time.perf_counter()
        return self.inner(rows)


WORKING = {
    kind.__name__: kind
    for kind in (
        *(MaxNorm, IdleMaxNorm, Clamped, UnitRows, Decaying, Moved, BoundedTable, StartsFromItsRows),
        *(tied_by_object, side_by_side, hooked, Recomputed, Recurrent, Capturing, Timed),
        *(TorchNoise, NumpyNoise, RareNoise, OwnGenerators, Cached, Watched, CountsInABuffer, Observed, Masked),
    )
} | {
    "old weight_norm": lambda: nn.utils.weight_norm(linear()),
    "old spectral_norm": lambda: nn.utils.spectral_norm(linear()),
    "weight_norm": lambda: parametrizations.weight_norm(linear()),
    "spectral_norm": lambda: parametrizations.spectral_norm(linear()),
    "recurrent weight_norm": lambda: parametrizations.weight_norm(Recurrent(), "weight_hh_l0"),
    "pruned": lambda: prune.l1_unstructured(linear(), "weight", 0.3),
    "batch norm": lambda: nn.BatchNorm1d(WIDTH, dtype=torch.float64),
}
# Each with the words of its refusal.
REFUSED = {
    "NewParameter": (NewParameter, r"makes a new nn.Parameter '\d.weight'"),
    "LateParameter": (LateParameter, r"makes a new nn.Parameter '\d.gain'"),
    "Teacher": (Teacher, r"writes into '\d.slow'.*register_buffer"),
    "Thawing": (Thawing, r"changes requires_grad of '\d.bias'"),
    "tied_by_data": (tied_by_data, r"'\d.1.weight' .* shares its memory with the parameter '\d.0.weight'"),
    "tied_by_transpose": (tied_by_transpose, r"'\d.1.weight' .* shares its memory"),
    "KeepsAView": (KeepsAView, r"'\d.decoder' .* shares its memory"),
    "sequence first": (lambda: Recurrent(batch_first=False), "depend on the other rows of its batch.*batch_first"),
    "Centred": (Centred, "depend on the other rows of its batch"),
    "Placed": (Placed, "depend on the other rows of its batch"),
    "UnseededNoise": (UnseededNoise, "gives other scores when the same pass is made again"),
    "Remembering": (Remembering, r"keeps '\d.hidden' from one call to the next"),
    "Counting": (Counting, r"keeps '\d.calls'"),
    "Listing": (Listing, r"keeps '\d.helper.recent'"),
    "Summing": (Summing, r"writes into '\d.total'"),
    "CachesItsWeight": (CachesItsWeight, r"keeps '\d.norm'"),
    "LearnsItsScale": (LearnsItsScale, r"keeps '\d.scale'"),
    "CountsInItsClass": (CountsInItsClass, "keeps state or draws random numbers outside itself"),
}
IDIOMS = WORKING | {name: make for name, (make, _) in REFUSED.items()}


def idioms_of(seed):
    """Each idiom has its seed, which draws two working ones to stand beside it."""
    draws = random.Random(seed)
    return draws.sample([list(IDIOMS)[seed], *draws.sample(list(WORKING), 2)], 3)


def build(features, outputs, idioms):
    first, last = (nn.Linear(*shape, dtype=torch.float64) for shape in ((features, WIDTH), (WIDTH, outputs)))
    return nn.Sequential(first, *(IDIOMS[name]() for name in idioms), nn.Tanh(), last)


def on_three_nodes(seed, out):
    """The sites' files are in the current folder. Each seed has an algorithm."""
    algorithm = ("dog", "cog", "dog-atc", "choco")[seed % 4]
    data = {"path": "site-{node}.csv", "test": "test-{node}.csv", "batch": 4}
    model = {"name": "module_idioms:build", "options": {"idioms": idioms_of(seed)}}
    config = {"nodes": 3, "seed": seed, "algorithm": algorithm, "data": data, "model": model}
    return dog_mpi.run(config, "step.size=0.1", out=out, progress=False)


if __name__ == "__main__":
    for seed in map(int, sys.argv[1:]):
        on_three_nodes(seed, f"three-ranks-{seed}")
