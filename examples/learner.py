"""DOG inside your own MPI program: mpirun -n 4 python examples/learner.py"""

import numpy as np
from mpi4py import MPI

import dog_mpi

comm = MPI.COMM_WORLD
random = np.random.default_rng(comm.rank)
right = 0

with dog_mpi.Learner(comm, features=3, topology="ring", step={"size": 0.2}) as learner:
    for _ in range(1000):
        features = random.normal(size=3)
        label = 1 if features.sum() > 0 else -1
        right += learner.predict_one(features) == label
        learner.learn_one(features, label)

if comm.rank == 0:
    print(f"accuracy {right / 1000:.3f}, average loss {learner.average_loss:.3f}")
