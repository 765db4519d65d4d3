"""On one node, the optimizers, clipping and schedules are those of PyTorch."""

import numpy as np
import pytest

import dog_mpi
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


def test_adam_on_a_float32_module_through_a_resume(run):
    def build(features, outputs):
        return torch.nn.Sequential(torch.nn.Linear(features, 5), torch.nn.Tanh(), torch.nn.Linear(5, outputs))

    words = "nodes=1", f"rounds={ROUNDS}", "loss.l2=0", "step={size: 0.01, optimizer: adam}"
    stopped = run(*words, "output.block_rounds=7", "checkpoint.wall_seconds=1e-9", model=build)
    assert stopped.summary["status"] == "stopped"
    result = dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null", progress=False)
    module = run(*words, "rounds=1", "step.size=1e-30", model=build).module()
    optimizer = torch.optim.Adam(module.parameters(), 0.01)
    for row, label in zip(*map(torch.tensor, oracle.synthetic(1, ROUNDS)[0]), strict=True):
        optimizer.zero_grad()
        torch.nn.functional.softplus(-label * module(row.float())).backward()
        optimizer.step()
    expected = torch.nn.utils.parameters_to_vector(module.parameters()).detach()
    np.testing.assert_allclose(result.models[0], expected, rtol=0, atol=1e-6)
