"""Builders of PyTorch modules."""

from itertools import pairwise

import torch
from torch import nn


def layers(features, outputs, hidden=(8,)):
    """What `mlp` is, in float64."""
    parts = [part for pair in pairwise([features, *hidden, outputs]) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*parts[:-1]).double()


def smooth(features, outputs):
    """No kink in it makes much of a rounding error."""
    return nn.Sequential(nn.Linear(features, 6), nn.Tanh(), nn.Linear(6, outputs))


def regularised(features, outputs, dropout=0.3):
    """With a frozen first layer, batch normalisation and dropout."""
    frozen = nn.Linear(features, 7).requires_grad_(False)
    return nn.Sequential(
        frozen, nn.Linear(7, 5), nn.BatchNorm1d(5), nn.ReLU(), nn.Dropout(dropout), nn.Linear(5, outputs)
    )


def regularised_in_float64(features, outputs):
    return regularised(features, outputs, dropout=0.0).double()


class Masked(nn.Module):
    """Its scores are all 0, and its gradient shows which parameters dropout kept."""

    def __init__(self, features, outputs):
        super().__init__()
        self.weights, self.dropout = nn.Parameter(torch.zeros(64)), nn.Dropout()

    def forward(self, rows):
        kept = self.dropout(self.weights).sum()
        return (kept - kept.detach()).expand(len(rows))
