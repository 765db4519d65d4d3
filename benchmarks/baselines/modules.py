"""DOG on a ring as a tight float32 PyTorch and mpi4py script, on two or more ranks.

    mpirun -n N python modules.py FILE.py:BUILDER SAMPLES.npz START.npy NODES ROUNDS BATCH STEP L2

The samples are made tensors beforehand. Each node has its own module, whose parameters are views of its row of a
table, and a persistent exchange overlaps the gradients. One product mixes the rows and takes the penalty's step, and
autograd's tensors are added to them without a copy. Prints the loop's seconds and the loss.
"""

import runpy
import sys
from functools import partial
from itertools import cycle

import numpy as np
import torch
from mpi4py import MPI

builder, samples, start = sys.argv[1:4]
(nodes, rounds, batch), (step, l2) = map(int, sys.argv[4:7]), map(float, sys.argv[7:])
world, (path, name), start = MPI.COMM_WORLD, builder.split(":"), np.load(start)
hosted = nodes // world.size
own = range(world.rank * hosted, (world.rank + 1) * hosted)
far = sorted({(own[0] - 1) % nodes, (own[-1] + 1) % nodes})
weights = torch.tensor([[(i - j) % nodes in (0, 1, nodes - 1) for j in [*own, *far]] for i in own]) / min(nodes, 3)
weights -= step * l2 * torch.eye(*weights.shape)

with np.load(samples) as saved:
    X, y = saved["X"][: rounds * batch * nodes], saved["y"][: rounds * batch * nodes]
features = zip(*(torch.tensor(X[node::nodes]).split(batch) for node in own), strict=True)
labels = zip(*(torch.tensor(y[node::nodes]).split(batch) for node in own), strict=True)
build = partial(runpy.run_path(path)[name], X.shape[1], int(y.max()) + 1)


class Table:
    """The hosted nodes' rows, and then those of their neighbours on other ranks."""

    def __init__(self):
        room = np.zeros(weights.shape[1] * len(start) + 16, np.float32)  # NumPy asks for huge pages; PyTorch does not.
        rows = room[-room.ctypes.data % 64 // 4 :][: len(room) - 16].reshape(-1, len(start))
        rows[:] = start
        self.all = torch.from_numpy(rows)
        self.own, self.rows = self.all[:hosted], list(self.all[:hosted])
        self.modules = [build() for _ in own]
        for module, row in zip(self.modules, self.rows, strict=True):
            torch.nn.utils.vector_to_parameters(row, module.parameters())
        self.parameters = [list(module.parameters()) for module in self.modules]
        self.values = [one.data for parameters in self.parameters for one in parameters]
        self.exchange = []
        for node, row in zip(far, rows[hosted:], strict=True):
            hearer = own[0] if (own[0] - 1) % nodes == node else own[-1]
            self.exchange += [
                world.Recv_init(row, node // hosted, node),
                world.Send_init(rows[hearer - own[0]], node // hosted, hearer),
            ]


# A lone node is mixed in place. Several are mixed into a second table, which then takes its turn.
tables = [Table() for _ in range(min(hosted, 2))]
if hosted == 1:
    mixes = [partial(tables[0].rows[0].addmv_, tables[0].all[1:].T, weights[0, 1:], beta=weights[0, 0].item())]
else:
    mixes = [partial(torch.mm, weights, now.all, out=then.own) for now, then in (tables, tables[::-1])]
turns, total = cycle(zip(tables, mixes, tables[::-1], strict=True)), 0.0
np.empty(16 << 20, np.uint8)  # After this is freed, glibc keeps the memory of smaller tensors from round to round.

world.Barrier()
began = MPI.Wtime()
for all_features, all_labels, (now, mix, then) in zip(features, labels, turns, strict=False):
    MPI.Prequest.Startall(now.exchange)
    gradients = []
    for module, parameters, x, a, b in zip(
        now.modules, now.parameters, now.rows, all_features, all_labels, strict=True
    ):
        loss = torch.nn.functional.cross_entropy(module(a), b)
        gradients += torch.autograd.grad(loss, parameters)
        total += loss.item() + l2 / 2 * x.dot(x).item()
    MPI.Request.Waitall(now.exchange)
    mix()
    torch._foreach_add_(then.values, gradients, alpha=-step)
total, seconds = world.reduce(total), MPI.Wtime() - began
for request in (one for table in tables for one in table.exchange):
    request.Free()
if world.rank == 0:
    print(seconds, total / rounds / nodes)
