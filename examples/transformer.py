"""A small transformer that predicts a text's next byte. docs/tutorial-module.md trains it."""

from pathlib import Path

import torch
from torch import nn

CONTEXT, WIDTH, HEADS, LAYERS = 32, 64, 4, 2


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.split, self.join = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 128), nn.ReLU(), nn.Linear(128, WIDTH))

    def forward(self, hidden, bias):
        queries, keys, values = self.split(hidden).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        heard = nn.functional.scaled_dot_product_attention(queries, keys, values, bias)
        hidden = hidden + self.join(heard.transpose(1, 2).flatten(2))
        return hidden + self.mlp(hidden)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(256, WIDTH), nn.Linear(WIDTH, 256, bias=False)
        self.embedding.weight = self.head.weight  # Tied weights.
        self.layers, self.norm = nn.ModuleList(Layer() for _ in range(LAYERS)), nn.LayerNorm(WIDTH)
        # Attention fades with distance, at another rate in each head, and never looks ahead.
        distance, rates = torch.arange(CONTEXT)[:, None] - torch.arange(CONTEXT), 0.5 ** torch.arange(-1, HEADS - 1)
        self.register_buffer("bias", torch.where(distance < 0, -torch.inf, -rates.view(1, HEADS, 1, 1) * distance))

    def forward(self, windows):
        """The mean loss of predicting each byte of the windows from those before it."""
        hidden = self.embedding(windows[:, :-1])
        for layer in self.layers:
            hidden = layer(hidden, self.bias)
        return nn.functional.cross_entropy(self.head(self.norm(hidden)).flatten(0, 1), windows[:, 1:].flatten())


def read_windows(path):
    """All windows of the text's first nine tenths, and 128 that are spread over the last tenth."""
    text = torch.tensor(list(Path(path).read_bytes()))
    training, held_out = (part.unfold(0, CONTEXT + 1, 1) for part in text.tensor_split([len(text) * 9 // 10]))
    return training, held_out[torch.linspace(0, len(held_out) - 1, 128).long()]
