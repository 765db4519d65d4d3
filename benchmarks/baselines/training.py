"""One PyTorch loop, plain and under each way of training together. own_loop.py starts it on every rank.

python training.py time|memory FOLDER MODEL STEPS REPEATS WAY ...
"""

import json
import os
import random
import resource
import sys
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import torch
import torch.distributed
from mpi4py import MPI
from torch import nn

import dog_mpi

BATCH, CLASSES = 32, 10
DEVICE = os.getenv("DEVICE", "cpu")
comm = MPI.COMM_WORLD


def perceptron(*widths):
    hidden = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*hidden, nn.Linear(widths[-1], CLASSES))


def deep(norm):
    blocks = [layer for _ in range(50) for layer in (nn.Linear(32, 32), norm(32), nn.Tanh())]
    for linear in blocks[::3]:
        nn.init.eye_(linear.weight)  # So that rounding errors do not grow from layer to layer.
    return nn.Sequential(*blocks, nn.Linear(32, CLASSES))


MODELS = {
    "small": lambda: perceptron(16, 128),
    "medium": lambda: perceptron(784, 256, 256),
    "large": lambda: perceptron(784, 2800, 2800),
    "layer-norms": lambda: deep(nn.LayerNorm),
    "batch-norms": lambda: deep(nn.BatchNorm1d),
}


def sgd(parameters):
    return torch.optim.SGD(parameters, lr=1e-4, momentum=0.9)


class Training:
    """A fresh model, with the same start and the same samples under every way."""

    def __init__(self, model, way, folder, stack):
        torch.manual_seed(0)
        self.module = self.wrapped = MODELS[model]().to(DEVICE)
        torch.manual_seed(1 + comm.rank)
        self.rows, self.labels = torch.randn(BATCH, self.module[0].in_features), torch.randint(CLASSES, [BATCH])
        self.rows, self.labels = self.rows.to(DEVICE), self.labels.to(DEVICE)
        self.optimizer, self.node, self.records = sgd(self.module.parameters()), None, way.endswith("recorded")
        if way in ("DistributedDataParallel", "decent-dp") and not torch.distributed.is_initialized():
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"
            torch.distributed.init_process_group("gloo", f"file://{folder}/gloo", rank=comm.rank, world_size=comm.size)
            stack.callback(torch.distributed.destroy_process_group)
        if way == "DistributedDataParallel":
            settings = {"gradient_as_bucket_view": True, "static_graph": True, "broadcast_buffers": False}
            self.wrapped = nn.parallel.DistributedDataParallel(self.module, **settings)
        elif way == "decent-dp":
            from decent_dp.ddp import DecentralizedDataParallel

            self.wrapped = DecentralizedDataParallel(self.module, lambda named: sgd([value for _, value in named]))
            self.optimizer = None  # It steps, and clears the gradients, during the backward pass.
        elif way != "plain":
            keys = {"algorithm": way.partition(",")[0], "out": folder / "run" if self.records else None}
            self.node = stack.enter_context(dog_mpi.decentralize(self.module, self.optimizer, **keys))

    def loss(self, module):
        return nn.functional.cross_entropy(module(self.rows), self.labels)

    def seconds_for_a_step(self, steps):
        comm.Barrier()
        began = time.perf_counter()
        for _ in range(steps):
            loss = self.loss(self.wrapped)
            loss.backward()
            if self.optimizer:
                self.optimizer.step()
                self.optimizer.zero_grad(set_to_none=self.wrapped is self.module)  # A bucket's views are best kept.
            if self.records:
                self.node.record(loss=loss)
        for exchange in filter(None, getattr(self.wrapped, "_comm_ops", [])):
            exchange.wait()  # decent-dp's last exchange would otherwise run in the next way's time.
        self.last_loss = loss.item()
        return comm.allreduce(time.perf_counter() - began, MPI.MAX) / steps


def main(measure, folder, model, steps, repeats, *ways):
    with ExitStack() as stack:
        trainings = {way: Training(model, way, Path(folder), stack) for way in ways}
        seconds, order = {way: [] for way in ways}, random.Random(0)
        for _ in range(int(repeats)):
            for way in order.sample(ways, len(ways)):
                trainings[way].seconds_for_a_step(2)  # The caches and the heap are as another way has left them.
                seconds[way].append(trainings[way].seconds_for_a_step(int(steps)))
        for one in trainings.values():
            if measure == "memory" and one.records:
                with one.node.mean_model(), torch.no_grad():
                    one.node.record(test_loss=one.loss(one.module))
    peak = comm.allreduce(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, MPI.MAX)
    if comm.rank == 0:
        sizes = [parameter.numel() for parameter in one.module.parameters()]
        losses = {way: one.last_loss for way, one in trainings.items()}
        Path(folder, "measured.json").write_text(
            json.dumps({"sizes": sizes, "seconds": seconds, "losses": losses, "peak": peak})
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
