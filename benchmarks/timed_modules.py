"""The PyTorch modules that models.py times, for 784 features."""

from functools import partial

from torch import nn


def perceptron(features, outputs, hidden):
    return nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class OwnClass(nn.Module):
    """The same as a class of the user's own, whose every pass is checked for changes."""

    def __init__(self, features, outputs, hidden):
        super().__init__()
        self.first, self.last = nn.Linear(features, hidden), nn.Linear(hidden, outputs)

    def forward(self, rows):
        return self.last(self.first(rows).relu())


small, medium, large = (partial(perceptron, hidden=hidden) for hidden in (4, 100, 12_600))
small_class, medium_class, large_class = (partial(OwnClass, hidden=hidden) for hidden in (4, 100, 12_600))
