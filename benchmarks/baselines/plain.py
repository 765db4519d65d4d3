"""DOG on a ring of ranks as one would first write it with mpi4py and NumPy.

    mpirun -n N python plain.py ROUNDS [--samples FILE.npz] [--disropt]

Each round draws its sample, unless --samples supplies them beforehand. Prints the loop's seconds and the loss.
"""

import argparse

import numpy as np
from mpi4py import MPI

FEATURES, BETA, STEP, L2 = 10, 0.1, 0.3, 0.001

parser = argparse.ArgumentParser()
parser.add_argument("rounds", type=int)
parser.add_argument("--samples")
parser.add_argument("--disropt", action="store_true", help="exchange through DISROPT's communicator")
arguments = parser.parse_args()

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
peers = sorted({(rank - 1) % size, (rank + 1) % size})
ring = world.Create_dist_graph_adjacent(peers, peers, reorder=False)
theirs = np.empty((len(peers), FEATURES))
random = np.random.default_rng(rank)
if arguments.samples:
    with np.load(arguments.samples) as saved:
        features, labels = saved["features"][rank], saved["labels"][rank]
if arguments.disropt:
    from disropt.communicators import MPICommunicator

    disropt = MPICommunicator()

x, losses = np.zeros(FEATURES), np.empty(arguments.rounds)
world.Barrier()
began = MPI.Wtime()
for t in range(arguments.rounds):
    if arguments.samples:
        a, y = features[t], labels[t]
    else:
        y = 1.0 if random.random() < 0.5 else -1.0
        u = random.uniform(np.sin(rank + 1) - 0.5, np.sin(rank + 1) + 0.5, FEATURES)
        a = BETA * u + (1 - BETA) * random.normal(y + 0.5 * np.sin(t + 1), 1, FEATURES)
    if arguments.disropt:
        theirs = np.array(list(disropt.neighbors_exchange(x, peers, peers, False).values()))
    else:
        ring.Neighbor_allgather(x, theirs)
    margin = y * (a @ x)
    losses[t] = np.logaddexp(0, -margin) + L2 / 2 * (x @ x)
    gradient = -y / (1 + np.exp(margin)) * a + L2 * x
    x = (x + theirs.sum(axis=0)) / (len(peers) + 1) - STEP * gradient
total = world.reduce(losses.sum())
if rank == 0:
    print(MPI.Wtime() - began, total / arguments.rounds / size)
