"""Other programs, and a Learner, on like work: python peers.py vw FILE | river | dictionaries | arrays

Prints the seconds for Vowpal Wabbit's pass, or for one sample, and the loss.
"""

import sys
import time

import numpy as np

STEP, SAMPLES = 0.1, 100_000

if sys.argv[1] == "vw":
    import vowpalwabbit

    plain = "--sgd", "--learning_rate", str(STEP), "--power_t", "0", "--loss_function", "logistic"
    began = time.perf_counter()
    workspace = vowpalwabbit.Workspace(arg_list=["--data", sys.argv[2], "--bit_precision", "21", "--quiet", *plain])
    print(time.perf_counter() - began, workspace.get_sum_loss() / workspace.get_weighted_examples())
    sys.exit()

rows = np.random.default_rng(0).normal(size=(SAMPLES, 10))
labels = (rows.sum(axis=1) > rows[::-1, 0]).tolist()
samples = (
    list(rows)
    if sys.argv[1] == "arrays"
    else [{f"x{at}": value for at, value in enumerate(row)} for row in rows.tolist()]
)
if sys.argv[1] == "river":
    from river import linear_model, optim

    model = linear_model.LogisticRegression(optim.SGD(STEP), intercept_lr=0)
else:
    from mpi4py import MPI

    import dog_mpi

    model = dog_mpi.Learner(MPI.COMM_WORLD, 10, step={"size": STEP}, loss={"l2": 0})
mistakes, began = 0, time.perf_counter()
for features, label in zip(samples, labels, strict=True):
    mistakes += (model.predict_one(features) > 0) != label
    model.learn_one(features, label)
print((time.perf_counter() - began) / SAMPLES, mistakes / SAMPLES)
