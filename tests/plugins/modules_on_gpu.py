"""Builders of modules for which a GPU has kernels of its own. Odd widths put the parameters at odd addresses."""

import torch
from torch import nn

import modules_for_tests

DEVICE = "cuda"


def regularised(features, outputs):
    return modules_for_tests.regularised(features, outputs).to(DEVICE)


class Last(nn.Module):
    def forward(self, recurrent):
        return recurrent[0][:, -1]


def convolutions(dropout):
    first = nn.Unflatten(1, (3, 4, 4)), nn.Conv2d(3, 33, 3, padding=1), nn.BatchNorm2d(33), nn.Tanh()
    second = nn.Conv2d(33, 32, 3, padding=1), nn.GroupNorm(4, 32), nn.Dropout2d(dropout), nn.Conv2d(32, 32, 3)
    return *first, *second, nn.Tanh(), nn.Flatten(), nn.Linear(128, 16)


def recurrent(dropout):
    return nn.Unflatten(1, (6, 8)), nn.LSTM(8, 16, 2, batch_first=True, dropout=dropout), Last()


def attention(dropout):
    layer = nn.TransformerEncoderLayer(16, 2, 31, dropout, "gelu", batch_first=True)
    return nn.Unflatten(1, (3, 16)), layer, nn.Flatten(), nn.Linear(48, 16), nn.LayerNorm(16)


BODIES = {body.__name__: body for body in (convolutions, recurrent, attention)}


def build(features, outputs, body, dropout=0.0, dtype="float64", device=DEVICE):
    layers = nn.Linear(features, 7), nn.Tanh(), nn.Linear(7, 48), *BODIES[body](dropout), nn.Linear(16, outputs)
    return nn.Sequential(*layers).to(device, getattr(torch, dtype))
