"""On one node, the optimizers, clipping and schedules are those of PyTorch."""

import numpy as np
import pytest

import oracle

torch = pytest.importorskip("torch")
ROUNDS, SIZE, WARMUP, CLIP = 40, 0.05, 7, 1.5


@pytest.mark.parametrize("has_all", [False, True])
@pytest.mark.parametrize("name", ["sgd", "momentum", "nesterov", "adam"])
def test_an_optimizer_is_that_of_pytorch(run, name, has_all):
    x = torch.zeros(10, dtype=torch.float64, requires_grad=True)
    if name == "adam":
        optimizer = torch.optim.Adam([x], SIZE)
    else:
        optimizer = torch.optim.SGD([x], SIZE, 0.9 * (name != "sgd"), nesterov=name == "nesterov")
    schedulers = torch.optim.lr_scheduler
    if has_all:
        warmup = schedulers.LinearLR(optimizer, 1 / WARMUP, total_iters=WARMUP - 1)
        scheduler = schedulers.ChainedScheduler([warmup, schedulers.CosineAnnealingLR(optimizer, ROUNDS)])
    for row, label in zip(*map(torch.tensor, oracle.synthetic(1, ROUNDS)[0]), strict=True):
        optimizer.zero_grad()
        (torch.log1p(torch.exp(-label * row @ x)) + oracle.L2 / 2 * x @ x).backward()
        if has_all:
            torch.nn.utils.clip_grad_norm_([x], CLIP)
        optimizer.step()
        if has_all:
            scheduler.step()
    others = {"schedule": "cosine", "warmup": WARMUP, "clip": CLIP} if has_all else {}
    result = run(nodes=1, rounds=ROUNDS, regret={"static": False}, step={"size": SIZE, "optimizer": name} | others)
    # PyTorch's clipping adds 1e-6 to the norm.
    np.testing.assert_allclose(result.models[0], x.detach(), rtol=0, atol=2e-6 if has_all else 1e-13)
