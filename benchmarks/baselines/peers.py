"""Other programs, and a Learner, on like work.

    python peers.py vw FILE
    python peers.py river|dictionaries|arrays|"default step" LOSS FEATURES

Prints the seconds for Vowpal Wabbit's pass, or for one sample, and the loss.
"""

import sys
import time

import numpy as np

STEP, VALUES = 0.1, 1_000_000

if sys.argv[1] == "vw":
    import vowpalwabbit

    plain = "--sgd", "--learning_rate", str(STEP), "--power_t", "0", "--loss_function", "logistic"
    began = time.perf_counter()
    workspace = vowpalwabbit.Workspace(arg_list=["--data", sys.argv[2], "--bit_precision", "21", "--quiet", *plain])
    print(time.perf_counter() - began, workspace.get_sum_loss() / workspace.get_weighted_examples())
    sys.exit()

program, loss, width = sys.argv[1], sys.argv[2], int(sys.argv[3])
rows = np.random.default_rng(0).normal(size=(min(VALUES // width, VALUES // 10), width))
noisy_sums, step = rows.sum(axis=1) - rows[::-1, 0], STEP / width if loss == "squared" else STEP
labels = {"logistic": noisy_sums > 0, "squared": noisy_sums, "softmax": np.digitize(noisy_sums, [-1, 1])}[loss].tolist()
samples = (
    list(rows) if program == "arrays" else [{f"x{at}": value for at, value in enumerate(row)} for row in rows.tolist()]
)
if program == "river":
    from river import linear_model, optim

    model = {
        "logistic": linear_model.LogisticRegression(optim.SGD(step), intercept_lr=0),
        "squared": linear_model.LinearRegression(optim.SGD(step / 2), intercept_lr=0),  # Its loss is twice ours.
        "softmax": linear_model.SoftmaxRegression(optim.SGD(step)),
    }[loss]
else:
    from mpi4py import MPI

    import dog_mpi

    keys = {"loss": {"name": loss, "l2": 0}} | ({} if program == "default step" else {"step": {"size": step}})
    model = dog_mpi.Learner(MPI.COMM_WORLD, width, data={"classes": [0, 1, 2] if loss == "softmax" else None}, **keys)
predictions, began = [], time.perf_counter()
for features, label in zip(samples, labels, strict=True):
    predictions.append(model.predict_one(features))
    model.learn_one(features, label)
seconds = time.perf_counter() - began
found = np.array(predictions, dtype=float)
errors = (found - labels) ** 2 if loss == "squared" else (found > 0 if loss == "logistic" else found) != labels
print(seconds / len(rows), errors.mean())
