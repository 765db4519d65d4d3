"""Every built-in method on many nodes in one process, vectorised with NumPy and SciPy.

    python methods.py METHOD ROUNDS WEIGHTS.npz SAMPLES.npz RHO

The samples are in memory beforehand. Prints the loop's seconds and the loss.
"""

import sys
import time

import numpy as np
from epidemic import pushes
from scipy import sparse, special

STEP, L2, CONSENSUS, FOURIER = 0.03, 0.001, 0.3, 50

method, rounds, W = sys.argv[1].split(";")[0], int(sys.argv[2]), sparse.load_npz(sys.argv[3])
with np.load(sys.argv[4]) as saved:
    features, labels = saved["features"], saved["labels"]  # (rounds, nodes, batch, ...)
nodes, batch, width = features.shape[1:]
random = np.random.default_rng(0)
if sys.argv[1].endswith("standardised"):
    features = (features - features.mean(axis=(0, 1, 2))) / features.std(axis=(0, 1, 2), ddof=1)
if method == "fourier":
    frequencies, width = random.normal(size=(width, FOURIER)) / (width / 2) ** 0.5, FOURIER
    phases = random.uniform(0, 2 * np.pi, FOURIER)
outputs = 3 if method in ("softmax", "power-gossip") else 1
x, y, z, old = np.zeros((4, nodes, outputs * width))
price, violation = np.zeros((2, nodes))
weight, earlier = np.ones((nodes, 1)), []
SCALES, FIRST = np.array([2, 0, 0, 1 / 16, 1 / 4, 1, 4]), np.array([0.4, 0.4] + [0.04] * 5)
learners, shares, squares = np.zeros((nodes, 7, width)), np.tile(FIRST, (nodes, 1)), np.zeros((nodes, 7))
gaps, zero_losses, zero_norms = np.zeros((3, nodes, 1))
theta = 1 / (1 + np.sqrt(1 - ((1 + float(sys.argv[5])) / 2) ** 2))
ends = np.sort([W.indices, np.repeat(np.arange(nodes), np.diff(W.indptr))], axis=0)
linked, links = np.unique(
    ends[0].astype(int) * nodes + ends[1], return_inverse=True
)  # For each weight, the number of its link.
if method == "base":
    from dog_mpi.graphs.base_graph import base_matrices

    cycle = base_matrices(nodes, 1)
if method == "relay-sum":  # On a binary tree, edge e + nodes - 1 is the way back of edge e.
    children = np.arange(1, nodes)
    hearers = np.concatenate([children, (children - 1) // 2])
    into = sparse.csr_array((np.ones(len(hearers)), (hearers, np.arange(len(hearers)))))
    heard, relayed = np.zeros((len(hearers), width + 1)), np.zeros((nodes, width + 1))
if method == "power-gossip":  # Each edge's difference is found once, for both ends.
    upper = sparse.triu(W, 1).tocoo()
    pairs = np.column_stack([upper.row, upper.col]).ravel()
    across = sparse.csr_array((np.tile([-1.0, 1], upper.nnz), pairs, np.arange(0, len(pairs) + 1, 2)))
    back, vector = (across * upper.data[:, None]).T.tocsr(), random.normal(size=(upper.nnz, width))


def scored(x, a, labels):
    """The summed loss, and the gradient."""
    if method == "fourier":
        a = (2 / width) ** 0.5 * np.cos(a[:, 0] @ frequencies + phases)[:, None]
    scores = np.einsum("nsj,nkj->nsk", a, x.reshape(nodes, outputs, width))
    if outputs > 1:
        shifted, hot = np.exp(scores - scores.max(axis=2, keepdims=True)), labels[..., None] == np.arange(3)
        probabilities = shifted / shifted.sum(axis=2, keepdims=True)
        loss, slopes = -np.log(probabilities[hot]).sum(), probabilities - hot
    elif method == "squared":
        slopes = scores - labels[..., None]
        loss = np.vdot(slopes, slopes) / 2
    else:
        margins = labels[..., None] * scores
        loss = np.log1p(np.exp(-np.abs(margins))).sum() + np.maximum(-margins, 0).sum()
        slopes = -labels[..., None] * special.expit(-margins)
    gradient = np.einsum("nsk,nsj->nkj", slopes / batch, a).reshape(x.shape)
    return loss + batch * L2 / 2 * np.vdot(x, x), gradient + L2 * x


def compressed(values):
    if method == "choco, top-k":
        kept = np.abs(values).argmax(axis=1)[:, None] == np.arange(width)
        return values.astype(np.float32) * kept
    if method == "choco, own codec":  # The same two functions.
        scales, signs = np.abs(values).mean(axis=1).astype(np.float32), values >= 0
        return np.copysign(scales[:, None], signs - np.float32(0.5))
    if method == "choco, one bit":
        return np.copysign(np.abs(values).mean(axis=1, keepdims=True).astype(np.float32), values)
    scale = np.abs(values).max(axis=1, keepdims=True) + 1e-300
    return scale * (np.floor((values / scale + 1) * 7.5 + random.random(values.shape)) / 7.5 - 1)


if method in ("alie", "ipm", "dissensus"):  # Every tenth node lies, and hears only true rows.
    is_liar, liars_models = np.arange(nodes) % 10 == 0, []
    edges = W.tocoo()
    lying = sparse.csr_array((edges.data * (is_liar[edges.col] & ~is_liar[edges.row]), (edges.row, edges.col)))
    honest, liar_weights = W - lying, lying.sum(axis=1)[:, None]
    heard = (honest > 0).astype(float)
    counts = heard.sum(axis=1)[:, None]


def mixed_with_lies(x):
    mixed = honest @ x
    if method == "dissensus":
        pull = mixed - (1 - liar_weights) * x
        return mixed + liar_weights * x - (liar_weights > 0) * pull
    mean = heard @ x / counts
    if method == "ipm":
        return mixed - liar_weights * mean
    variance = (heard @ (x * x) - counts * mean * mean) / np.maximum(counts - 1, 1)
    return mixed + liar_weights * (mean - np.sqrt(np.maximum(variance, 0)))


total, began = 0.0, time.perf_counter()
for t in range(rounds):
    loss, g = scored(x, features[t], labels[t])
    total += loss
    if method in ("momentum", "nesterov"):
        y *= 0.9
        y += g
        g = y if method == "momentum" else g + 0.9 * y
    elif method == "adam":
        y += 0.1 * (g - y)
        z += 0.001 * (g * g - z)
        g = y / (1 - 0.9 ** (t + 1)) / (np.sqrt(z / (1 - 0.999 ** (t + 1))) + 1e-8)
    elif method == "step.clip=1":
        g /= np.maximum(np.sqrt(np.einsum("nj,nj->n", g, g)), 1)[:, None]
    if method == "cosine":
        x = W @ x - STEP * (1 + np.cos(np.pi * t / rounds)) / 2 * min(1, (t + 1) / 10) * g
    elif method == "quasi-global":
        moved = W @ (x - STEP * (g + 0.9 * y))
        y, x = 0.9 * y + 0.1 / STEP * (x - moved), moved
    elif method in ("diloco", "noloco"):
        x -= STEP * g
        if t % 10 == 9:
            d = (x.mean(axis=0) if method == "diloco" else W @ x) - z
            y = (0.9 if method == "diloco" else 0.5) * y + d
            z += 0.7 * (d + 0.9 * y if method == "diloco" else y)
            x = z.copy()
    elif method == "local":
        x -= STEP * g
    elif method == "cog":
        x -= STEP * g.mean(axis=0)
    elif method == "gossip.every=4":
        x = (W @ x if t % 4 == 3 else x) - STEP * g
    elif method == "gossip.delay=2":
        earlier.append(x)
        x = x - STEP * g
        if t >= 2:
            old = earlier.pop(0)
            x += (W @ old - old) / 5
    elif method in ("message loss", "link failure"):
        arrives = random.random(W.nnz) > 0.1 if method == "message loss" else (random.random(len(linked)) > 0.1)[links]
        heard = sparse.csr_array((W.data * arrives, W.indices, W.indptr))
        x = heard @ x + (1 - heard @ weight) * x - STEP * g
    elif method == "random-matching":
        partners, pairs = np.empty(nodes, dtype=int), random.permutation(nodes).reshape(2, -1)
        partners[pairs] = pairs[::-1]
        x = (x + x.take(partners, axis=0)) / 2 - STEP * g
    elif method == "base":
        x = cycle[t % len(cycle)] @ x - STEP * g
    elif method == "own graph":
        x = pushes(nodes, t + 1, np.random.default_rng(np.random.SeedSequence(0, spawn_key=[t + 1]))) @ x - STEP * g
    elif method in ("alie", "ipm", "dissensus"):
        liars_models.append(x[::10].copy())
        x = mixed_with_lies(x) - STEP * g
    elif method == "ball":
        x = W @ x - STEP * g
        x *= (0.5 / np.maximum(np.sqrt(np.einsum("nj,nj->n", x, x)), 0.5))[:, None]
    elif method == "own domain":
        x = np.clip(W @ x - STEP * g, -1, 1)
    elif method == "primal-dual":
        excess = x.sum(axis=1) - 3
        violation += excess
        price = np.maximum(price + STEP * excess / 100, 0)
        x = np.clip(W @ x - STEP * (g + price[:, None]), -1, 1)
        earlier.append(violation.mean())
    elif method == "dog-atc":
        x = W @ (x - STEP * g)
    elif method == "float16":
        rounded = x.astype(np.float16).astype(float)
        x += W @ rounded - rounded - STEP * g
    elif method == "gossip.steps=3":
        x = W @ (W @ (W @ x)) - STEP * g
    elif method == "push-sum":
        z, weight = W @ (z - STEP * g), W @ weight
        x = z / weight
    elif method.startswith(("choco", "event")):
        x -= STEP * g
        if method == "event":
            far = np.einsum("nj,nj->n", x - y, x - y) > 0.25
            y[far] = x[far]
        else:
            y += compressed(x - y)
        x += CONSENSUS * (W @ y - y)
    elif method == "relay-sum":
        own = np.hstack([x - STEP * g, weight])
        heard = np.roll((own + relayed).take(hearers, axis=0) - heard, nodes - 1, axis=0)
        relayed = into @ heard
        x = (own + relayed)[:, :-1] / nodes
    elif method == "power-gossip":
        x -= STEP * g
        given = vector / np.sqrt(np.einsum("ej,ej->e", vector, vector) + 1e-300)[:, None]
        vector = np.einsum("ekj,ek->ej" if t % 2 else "ekj,ej->ek", (across @ x).reshape(-1, outputs, width), given)
        x -= back @ np.einsum("ek,ej->ekj", *((given, vector) if t % 2 else (vector, given))).reshape(len(given), -1)
    elif method == "tracking":
        y, old = W @ y + g - old, g
        x = W @ x - STEP * y
    elif method == "exact-diffusion":
        corrected, old = 2 * x - STEP * g - old, x - STEP * g
        x = (corrected + W @ corrected) / 2
    elif method == "admm":
        residual = x - W @ x
        y += residual
        x -= STEP * (g + residual + y)
    elif method == "dual-averaging":
        z = W @ z + g
        x = -STEP * z
    elif method == "mirror-descent":
        if not t:
            x += 1 / width
            total, g = scored(x, features[0], labels[0])
        x = (W @ x) * np.exp(-STEP * g)
        x /= x.sum(axis=1, keepdims=True)
    elif method == "ad-ftgl":
        if t >= 10:
            z, old = (1 + theta) * (z + W @ z) / 2 - theta * old, z
        y += g - L2 * x
        if t % 10 == 9:
            x = -z / ((t - 9) * L2 + 1 / STEP)
            z, old, y = z + y, old + y, 0 * y
    elif method == "auto":
        a, signs = features[t, :, 0], labels[t]
        margins = signs * np.einsum("nkj,nj->nk", learners, a)
        losses = np.logaddexp(0, -margins) + L2 / 2 * np.einsum("nkj,nkj->nk", learners, learners)
        gradients = (-signs * special.expit(-margins))[..., None] * a[:, None] + L2 * learners
        norms = np.einsum("nkj,nkj->nk", gradients, gradients)
        squares, zero_losses, zero_norms = (
            squares + norms,
            zero_losses + losses[:, 2:3],
            zero_norms + norms[:, 2:3] ** 0.5,
        )
        learners -= (zero_losses / zero_norms * width**0.5 * SCALES / np.sqrt(squares))[..., None] * gradients
        learners[:, 0] = W @ learners[:, 0]
        learners[:, 1] = 0.4 * learners[:, 0]
        excess = losses - losses.min(axis=1, keepdims=True)
        mix = -gaps * np.log((shares * np.exp(-excess / (gaps + 1e-300))).sum(axis=1, keepdims=True))
        gaps = 0.99 * gaps + np.maximum((shares * excess).sum(axis=1, keepdims=True) - mix, 0)
        shares *= np.exp(-excess / (gaps + 1e-300))
        shares /= shares.sum(axis=1, keepdims=True)
        shares += 0.1 / (t + 2) * (FIRST - shares)
        x = np.einsum("nk,nkj->nj", shares, learners)
    else:
        x = W @ x - STEP * g
seconds = time.perf_counter() - began
if method in ("alie", "ipm", "dissensus"):  # The loss covers only the honest nodes.
    nodes = int(is_liar.sum())
    total -= sum(scored(own, features[t, ::10], labels[t, ::10])[0] for t, own in enumerate(liars_models))
    nodes = len(is_liar) - nodes
print(seconds, total / rounds / nodes / batch)
