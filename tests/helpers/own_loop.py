"""Users' training scripts, one node's each. None of them knows about dog_mpi."""

import math
import os

import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.utils.checkpoint import checkpoint

DEVICE = os.getenv("DOG_MPI_TEST_DEVICE", "cpu")


class Script:
    """A perceptron of 42 parameters, with AdamW and a schedule. Each node has its own data and initial values."""

    widths, batch_rows = (5, 5, 2), 4

    def __init__(self, node, dtype=torch.float64, device=DEVICE, seed=0):
        torch.manual_seed(100 * seed + node)
        self.node, self.dtype, self.device, self.batches, self.loss = node, dtype, device, 0, None
        self.module = self.build()
        self.optimizer = self.optimize()
        self.schedules = [torch.optim.lr_scheduler.LambdaLR(one, self.rate) for one in self.optimizers]

    @property
    def optimizers(self):
        return self.optimizer if isinstance(self.optimizer, list) else [self.optimizer]

    def layers(self):
        inputs, hidden, outputs = self.widths
        return nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, outputs)

    def build(self):
        return nn.Sequential(*self.layers()).to(self.device, self.dtype)

    def optimize(self):
        return torch.optim.AdamW(self.module.parameters(), lr=0.05, weight_decay=0.1)

    @staticmethod
    def rate(step):
        return min(1, (step + 1) / 3) * (1 + math.cos(step / 15)) / 2

    def draw(self, *shape):
        self.batches += 1
        generator = torch.Generator().manual_seed(1000 * self.node + self.batches)
        return (torch.randn(self.batch_rows, *shape, generator=generator) + self.node / 4).to(self.device, self.dtype)

    def batch_loss(self):
        rows = self.draw(self.widths[0] + self.widths[-1])
        return mse_loss(self.module(rows[:, : self.widths[0]]), rows[:, self.widths[0] :])

    def backward(self):
        self.module.zero_grad()
        self.loss = self.batch_loss()
        self.loss.backward()

    def step(self):
        """Returns whether the optimizer took a step."""
        self.backward()
        for optimizer in self.optimizers:
            optimizer.step()
        return True

    def after_step(self):
        for schedule in self.schedules:
            schedule.step()

    def train(self, batches, node=None):
        """With `node`, it records the losses."""
        for _ in range(batches):
            if self.step():
                if node:
                    node.record(loss=self.loss, samples=self.batch_rows)
                self.after_step()
        return self

    def state_dict(self):
        return {"batches": self.batches, "parts": [one.state_dict() for one in (*self.optimizers, *self.schedules)]}

    def load_state_dict(self, state):
        self.batches = state["batches"]
        for one, saved in zip((*self.optimizers, *self.schedules), state["parts"], strict=True):
            one.load_state_dict(saved)


class Momentum(Script):
    """It does not magnify rounding as Adam does."""

    def optimize(self):
        return torch.optim.SGD(self.module.parameters(), lr=0.02, momentum=0.9, weight_decay=0.01)


class Wide(Momentum):
    """Its rows are too long for MPI to send at once, and no layer but the first would begin at a round address."""

    widths, batch_rows = (131, 257, 3), 7


class Normalised(Momentum):
    """Besides running statistics it has a counter, and a buffer that differs between the nodes."""

    def layers(self):
        last = nn.Linear(5, 2)
        last.register_buffer("seen", torch.randn(3))
        return nn.Linear(5, 5, bias=False), nn.BatchNorm1d(5), nn.Tanh(), last

    def backward(self):
        super().backward()
        self.module[-1].seen += self.node


class GrowsItsBuffer(Momentum):
    def build(self):
        module = super().build()
        module.register_buffer("losses", torch.zeros(0, device=self.device))
        return module

    def after_step(self):
        super().after_step()
        self.module.losses = torch.cat([self.module.losses, self.loss.detach()[None]])


class Groups(Script):
    """Its groups are not in the module's order."""

    def optimize(self):
        first, _, last = self.module
        groups = [{"params": [last.bias, first.bias], "weight_decay": 0}, {"params": [last.weight, first.weight]}]
        return torch.optim.AdamW([groups[0] | {"lr": 0.1}, groups[1]], lr=0.02, weight_decay=0.3)


class TwoOptimizers(Script):
    def optimize(self):
        first, _, last = self.module
        return [torch.optim.Adam(last.parameters(), lr=0.05), torch.optim.SGD(first.parameters(), lr=0.1, momentum=0.5)]


class Accumulates(Script):
    """Over more batches on a higher node. It also clips, and scores a batch in between."""

    def backward(self):
        self.module.zero_grad(set_to_none=False)
        for _ in range(2 + self.node):
            self.loss = self.batch_loss()
            self.loss.backward()
            with torch.no_grad():
                self.batch_loss()
        nn.utils.clip_grad_norm_(self.module.parameters(), 0.5)


class Closure(Script):
    """Its step moves the parameters several times, and calls the module after each move."""

    def optimize(self):
        return torch.optim.LBFGS(self.module.parameters(), lr=0.1, max_iter=3, history_size=2)

    def step(self):
        first = self.batches

        def closure():
            self.batches = first
            self.module.zero_grad()
            self.loss = self.batch_loss() + sum(one.square().sum() for one in self.module.parameters())
            self.loss.backward()
            return self.loss

        self.optimizer.step(closure)
        return True


class Scaled(Momentum):
    """Mixed precision. `overflows` has the (node, batch) at which the scaler finds an infinity and skips the step."""

    overflows, autocast = (), True

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.scaler = torch.amp.GradScaler(self.device, init_scale=256)

    def step(self):
        self.module.zero_grad()
        with torch.autocast(self.device, torch.bfloat16, enabled=self.autocast):
            self.loss = self.batch_loss()
        overflows = (self.node, self.batches) in self.overflows
        self.scaler.scale(self.loss * (math.inf if overflows else 1)).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return not overflows


class Tokens(nn.Module):
    """It has tied, frozen and unused parameters, a scalar one, and one that only some batches use."""

    def __init__(self):
        super().__init__()
        self.embed, self.frozen, self.unused = nn.Embedding(7, 3), nn.Linear(3, 3), nn.Linear(2, 2)
        self.head, self.sometimes, self.gain = nn.Linear(3, 7), nn.Linear(3, 3), nn.Parameter(torch.rand(()) + 1)
        self.head.weight = self.embed.weight
        self.frozen.requires_grad_(False)

    def forward(self, tokens, deep):
        hidden = self.frozen(self.embed(tokens)).tanh()
        return self.gain * self.head(self.sometimes(hidden) if deep else hidden)


class Tied(Script):
    def build(self):
        return Tokens().to(self.device, self.dtype)

    def batch_loss(self):
        tokens = (3 * self.draw(2)).long() % 7
        return cross_entropy(self.module(tokens[:, 0], (self.batches + self.node) % 3), tokens[:, 1])


class ChannelsLast(Momentum):
    def build(self):
        layers = nn.Conv2d(3, 4, (2, 3)), nn.Tanh(), nn.Conv2d(4, 2, 2)
        return nn.Sequential(*layers).to(self.device, self.dtype, memory_format=torch.channels_last)

    def batch_loss(self):
        return (self.module(self.draw(3, 4, 5).contiguous(memory_format=torch.channels_last)) - 1).square().mean()


class MixedTypes(Momentum):
    """Its first layer is in float32."""

    def build(self):
        module = super().build()
        module[0].float().register_forward_pre_hook(lambda _, rows: rows[0].float())
        module[0].register_forward_hook(lambda _, rows, scores: scores.to(self.dtype))
        return module


class Recurrent(Script):
    """An LSTM keeps a list of its weights, and a parametrisation computes the weight that its layer uses."""

    def build(self):
        last = nn.utils.parametrizations.weight_norm(nn.Linear(3, 2))
        return nn.ModuleList([nn.LSTM(2, 3, batch_first=True), last]).to(self.device, self.dtype)

    def batch_loss(self):
        return (self.module[1](self.module[0](self.draw(3, 2))[0]) - 1).square().mean()


class SparseGradients(Script):
    def build(self):
        return nn.Embedding(7, 7, sparse=True).to(self.device, self.dtype)

    def optimize(self):
        return torch.optim.SparseAdam(list(self.module.parameters()), lr=0.05)

    def batch_loss(self):
        tokens = (3 * self.draw(2)).long() % 7
        return cross_entropy(self.module(tokens[:, 0]), tokens[:, 1])


class Clamps(Script):
    """Between a step and the next forward pass."""

    def after_step(self):
        super().after_step()
        with torch.no_grad():
            self.module[0].weight.clamp_(-0.2, 0.2)


class Rebinds(Script):
    """It gives a parameter other memory between two steps."""

    def after_step(self):
        super().after_step()
        self.module[0].weight.data = self.module[0].weight.data.clamp(-0.2, 0.2)


class Reloads(Script):
    """Between two steps it loads a state_dict, and sends the module through another type and back."""

    def after_step(self):
        super().after_step()
        self.module.load_state_dict({name: 0.9 * one for name, one in self.module.state_dict().items()})
        if self.batches == 3:
            self.module.half().to(self.dtype)


class ThawsLater(Script):
    """Its first layer learns only from the third batch."""

    def backward(self):
        self.module[0].requires_grad_(self.batches >= 2)
        super().backward()


class Recomputes(Script):
    """Its backward pass calls the module again."""

    def batch_loss(self):
        return (checkpoint(self.module, self.draw(5), use_reentrant=False) - 1).square().mean()


class RebindsInItsStep(Script):
    """As optimizers that people write themselves do."""

    class Optimizer(torch.optim.Optimizer):
        def step(self):
            for group in self.param_groups:
                for one in group["params"]:
                    one.data = one.data - group["lr"] * one.grad

    def optimize(self):
        return self.Optimizer(self.module.parameters(), {"lr": 0.1})


class DecaysByHand(Script):
    """It changes the parameters after the round has begun, and before the optimizer's step."""

    def backward(self):
        super().backward()
        with torch.no_grad():
            for one in self.module.parameters():
                one *= 0.95


class CallsLayers(Script):
    """It never calls the module itself."""

    def batch_loss(self):
        first, _, last = self.module
        return (last(first(self.draw(5)).tanh()) - 1).square().mean()


class StaysInEvalMode(Script):
    def build(self):
        return super().build().eval()
