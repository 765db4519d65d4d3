"""The PyTorch modules that module_rounds.py times, for 784 features."""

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


def deep(features, outputs):
    return nn.Sequential(nn.Linear(features, 700), nn.Tanh(), nn.Linear(700, 700), nn.Tanh(), nn.Linear(700, outputs))


def normalised(features, outputs):
    blocks = ((nn.Linear(width, 128), nn.BatchNorm1d(128), nn.ReLU()) for width in (features, 128))
    return nn.Sequential(*(layer for block in blocks for layer in block), nn.Linear(128, outputs))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(64), nn.Linear(64, 128), nn.Linear(128, 64)

    def forward(self, rows):
        return rows + self.down(nn.functional.gelu(self.up(self.norm(rows))))


def residual(features, outputs):
    return nn.Sequential(nn.Linear(features, 64), *(Block() for _ in range(8)), nn.Linear(64, outputs))


class Transformer(nn.Module):
    def __init__(self, features, outputs):
        super().__init__()
        self.first, self.last = nn.Linear(features // 16, 64), nn.Linear(64, outputs)
        self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 128, 0.0, batch_first=True), 2)

    def forward(self, rows):
        return self.last(self.layers(self.first(rows.unflatten(1, (16, -1)))).mean(1))


class Recurrent(nn.Module):
    def __init__(self, features, outputs):
        super().__init__()
        self.lstm, self.last = nn.LSTM(features // 28, 64, batch_first=True), nn.Linear(64, outputs)

    def forward(self, rows):
        return self.last(self.lstm(rows.unflatten(1, (28, -1)))[0][:, -1])
