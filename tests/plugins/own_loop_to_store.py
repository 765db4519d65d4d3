"""A training script whose runs are stored, and the module and the held-out rows by which a test checks them."""

import math

import torch
from torch import nn

import dog_mpi

ROUNDS = 30
NETWORK = {"latency": "20ms", "bandwidth": "1Mbit/s", "compute": "5ms"}


def build(width=6, seed=0, frozen=0):
    """It has running statistics, and a frozen layer."""
    torch.manual_seed(seed)
    module = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, width), nn.BatchNorm1d(width), nn.Tanh(), nn.Linear(width, 3))
    with torch.no_grad():  # No release of PyTorch will draw these differently.
        module[0].weight.copy_(torch.eye(4) + frozen)
        module[0].bias.zero_()
    module[0].requires_grad_(False)
    return module


def rows(first, count):
    features = torch.arange(4 * first, 4 * (first + count), dtype=torch.float64).square().sin().reshape(-1, 4).float()
    return features, features[:, :3].argmax(dim=1)


def held_out(module):
    features, labels = rows(10_000, 50)
    with torch.no_grad():
        scores = module.eval()(features)
    return nn.functional.cross_entropy(scores, labels).item(), (scores.argmax(dim=1) == labels).double().mean().item()


def train(out, records=("loss", "nodes", "mean"), every=10, batch=8, lr=0.03, factor=1, module=None, **keys):
    module = module or build()
    optimizer = torch.optim.AdamW([one for one in module.parameters() if one.requires_grad], lr)
    with dog_mpi.decentralize(module, optimizer, out=out, network=NETWORK, **keys) as node:
        for step in range(1, ROUNDS + 1):
            features, labels = rows((step * node.size + node.rank) * batch, batch)
            loss = nn.functional.cross_entropy(module.train()(features), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if "loss" in records:
                node.record(loss=factor * loss, samples=batch)
            if "nodes" in records and not step % every:
                test_loss, test_accuracy = held_out(module)
                node.record(test_loss=factor * test_loss, test_accuracy=test_accuracy)
            if "mean" in records and not step % every:
                with node.mean_model():
                    node.record(test_loss=held_out(module)[0])


def train_wide(out, ranks, **keys):
    """So wide that three ranks share its mean. The parameter that makes it so stays 0, which packs well."""
    from mpi4py import MPI

    comm = MPI.COMM_WORLD.Split(is_in := MPI.COMM_WORLD.rank < ranks)
    module = build()
    module.unused = nn.Parameter(torch.zeros(13_000))
    if is_in:
        train(f"wide-{out}-on-{ranks}", [], module=module, comm=comm, **keys)


if __name__ == "__main__":
    train("dog", output={"trace": [2, 4]})
    train("cog", algorithm="cog")
    train("local", algorithm="local")
    for algorithm in ("dog", "local"):
        train(f"{algorithm}-seed-1", module=build(seed=1), algorithm=algorithm, seed=1)
        train(f"{algorithm}-only-loss", ["loss"], algorithm=algorithm)
    train("slower", lr=0.01)
    train("wider", module=build(width=7))
    train("other-frozen", module=build(frozen=1))
    train("other-start", module=build(seed=1))
    train("scored-earlier", every=12)
    train("scored-oftener", every=5)
    train("larger-batch", batch=9)
    train("not-finite", factor=math.inf)
    train("liar", liars={"nodes": [1]})
    for ranks in (2, 4):
        train_wide("cog", ranks, algorithm="cog")
        train_wide("tracking", ranks, algorithm="tracking", topology="one-peer-exponential")
    train_wide("dog", 4)
