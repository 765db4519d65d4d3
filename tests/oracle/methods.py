"""Each method's update on dense matrices, straight from its equations, with none of the package's learning code."""

from collections import deque

import numpy as np
from scipy.special import softmax

from dog_mpi.kernels.threefry import Purpose, uniforms
from oracle.edges import power_gossip, relay_sum  # noqa: F401

L2 = 0.001
CONSENSUS = 0.3


def compress(codec, values, round, seed=0, keep=1, bits=4):
    if codec in ("none", "float32", "float16"):
        return values.astype("float64" if codec == "none" else codec).astype(float)
    result = np.zeros_like(values)
    for node, row in enumerate(values):
        if codec == "top-k":
            for place in sorted(range(len(row)), key=lambda place: -abs(row[place]))[:keep]:
                result[node, place] = np.float32(row[place])
        elif codec == "sign":
            result[node] = [float(np.float32(abs(row).mean())) * (1 if value >= 0 else -1) for value in row]
        elif codec == "random-k":
            noise = uniforms(seed, Purpose.ROUNDING, node, round, np.arange(len(row))).T.ravel()[: len(row)]
            for place in sorted(range(len(row)), key=noise.__getitem__)[:keep]:
                result[node, place] = np.float32(row[place])
        elif scale := float(np.float32(abs(row).max())):
            noise = uniforms(seed, Purpose.ROUNDING, node, round, np.arange(len(row))).T.ravel()[: len(row)]
            spacing = 2 * scale / (2**bits - 1)
            result[node] = np.clip(np.floor((row + scale) / spacing + noise), 0, 2**bits - 1) * spacing - scale
    return result


def project(domain, x):
    """`domain` is None, "simplex", "box" or a ball's radius."""
    if domain == "box":
        return x.clip(-0.05, 0.05)
    if domain == "simplex":
        from scipy.optimize import brentq

        shifts = [brentq(lambda s, r=r: np.maximum(r - s, 0).sum() - 1, r.min() - 2, r.max(), xtol=1e-16) for r in x]
        return np.maximum(x - np.array(shifts)[:, None], 0)
    return x if domain is None else np.array([r * min(1, domain / (np.linalg.norm(r) or 1)) for r in x])


class Wire:
    """Mixing, with its schedule, codec, delay and faults, and the count of its messages. Rounds count from 0."""

    def __init__(self, matrices, every=1, steps=1, codec="none", delay=0, faults=None, keep=1):
        self.matrices, self.every, self.steps, self.codec, self.delay = matrices, every, steps, codec, delay
        self.faults, self.nodes, self.keep = faults or {}, np.arange(len(matrices[0])), keep
        self.round = self.exchanges = self.messages = self.lost = 0
        self.queue = deque()

    @property
    def talks(self):
        return (self.round + 1) % self.every == 0

    def decoded(self, row):
        return compress(self.codec, row[None], self.round)[0]

    def strikes(self, kind, purpose, first, second):
        period = self.round // self.faults.get("outage", 1)
        return uniforms(0, purpose, first, period, second)[0] < self.faults.get(kind, 0)

    @property
    def down(self):
        return self.strikes("down", Purpose.NODE_DOWNTIME, self.nodes, self.nodes)

    def arrivals(self, senders):
        """Makes an exchange. Returns the weights of the rows that arrive."""
        weights = self.matrices[self.exchanges % len(self.matrices)] * (1 - np.eye(len(self.nodes)))
        if self.faults:
            i, j = np.meshgrid(self.nodes, self.nodes, indexing="ij")
            failed = self.strikes("link", Purpose.LINK_FAILURE, np.minimum(i, j), np.maximum(i, j))
            weights = weights * ~(failed | self.down[i] | self.down[j])
            self.lost += np.count_nonzero(weights * (lost := self.strikes("loss", Purpose.MESSAGE_LOSS, j, i)))
        self.messages += np.count_nonzero(weights * senders)
        self.exchanges += 1
        return weights * ~lost if self.faults else weights

    def spread(self, known, senders=True, rows=None):
        """What one exchange adds to each node's row, given what the neighbours are to know of it."""
        matrix, weights = self.matrices[self.exchanges % len(self.matrices)], self.arrivals(senders)
        own = weights.sum(axis=1) if self.faults else 1 - matrix.diagonal()
        self.queue.append((self.round, weights @ known - own[:, None] * known))
        if self.queue[0][0] > self.round - self.delay:
            return 0 * known
        return self.queue.popleft()[1] / (1 + 2 * len(self.queue))

    def __call__(self, values, step=0):
        for _ in range(self.steps * self.talks):
            values = values + self.spread(compress(self.codec, values, self.round))
        return values + step


# Each takes the state s, the gradient g, the step, and W, and updates s. s["x"] is then projected.


def dog(s, g, eta, W):
    s["x"] = W(s["x"], -eta * g)


def dog_atc(s, g, eta, W):
    s["x"] = W(s["x"] - eta * g)


def local(s, g, eta, W):
    s["x"] = s["x"] - eta * g


def cog(s, g, eta, W):
    s["x"] = s["x"] - eta * compress(W.codec, compress(W.codec, g, 0).mean(axis=0, keepdims=True), 0)
    W.messages += 2 * (len(g) - 1)


def push_sum(s, g, eta, W):
    mass = W(np.column_stack([s["z"] - eta * g, s["w"]]))
    s.update(z=mass[:, :-1], w=mass[:, -1], x=mass[:, :-1] / mass[:, -1:])


def choco(s, g, eta, W):
    s["x"] = s["x"] - eta * g
    if W.talks:
        s["p"] = s["p"] + compress(W.codec, s["x"] - s["p"], W.round, keep=W.keep)
        s["x"] = s["x"] + CONSENSUS * W.spread(s["p"])


def event(s, g, eta, W, threshold=0.2):
    s["x"] = s["x"] - eta * g
    if W.talks:
        far = np.linalg.norm(s["x"] - s["p"], axis=1) > threshold
        s["p"] = np.where(far[:, None], compress(W.codec, s["x"], W.round), s["p"])
        s["x"] = s["x"] + CONSENSUS * W.spread(s["p"], far, s["x"])


def tracking(s, g, eta, W):
    x, y = np.hsplit(W(np.hstack([s["x"], s["y"]])), 2)
    y = y + g - s["old"]
    s.update(x=x - eta * y, y=y, old=g)


def exact_diffusion(s, g, eta, W):
    stepped = s["x"] - eta * g
    corrected = stepped + s["x"] - s["old"]
    s.update(x=(corrected + W(corrected)) / 2, old=stepped)


def admm(s, g, eta, W, penalty=1):
    r = penalty * (s["x"] - W(s["x"]))
    s.update(y=s["y"] + r, x=s["x"] - eta * (g + r + s["y"] + r))


def dual_averaging(s, g, eta, W):
    s["z"] = W(s["z"]) + g
    s["x"] = W.first - eta * s["z"]


def mirror_descent(s, g, eta, W):
    if W.domain != "simplex":
        return dog(s, g, eta, W)
    x = np.maximum(W(s["x"]), 0) * np.exp(-eta * g)
    s["x"] = x / x.sum(axis=1, keepdims=True)


def ad_ftgl(s, g, eta, W, length=4):
    block, place = divmod(W.round, length)
    rho = np.sort(np.abs(np.linalg.eigvalsh(W.matrices[0])))[-2]
    theta = 1 / (1 + np.sqrt(1 - ((1 + rho) / 2) ** 2))
    if block and not place:
        s.update(z=s["z"] + s["y"], old=s["old"] + s["y"], y=0 * g)
    if block:
        s.update(z=(1 + theta) * (s["z"] + W(s["z"])) / 2 - theta * s["old"], old=s["z"])
    s["y"] = s["y"] + g - L2 * s["x"]
    if place == length - 1:
        s["x"] = (W.first / eta - s["z"]) / (block * length * L2 + 1 / eta)


def quasi_global(s, g, eta, W):
    W.etas = [*getattr(W, "etas", []), eta]
    if eta:
        shrinkage = 1 if W.etas == sorted(W.etas) else np.minimum(s["old"] / eta, 1)
        s.update(y=shrinkage * s["y"], old=np.full_like(g, eta))
    moved = W(s["x"] - eta * (g + 0.9 * s["y"]))
    s.update(y=0.9 * s["y"] + 0.1 * (s["x"] - moved) / eta if eta else s["y"], x=moved)


def diloco(s, g, eta, W, period=4):
    s["x"] = s["x"] - eta * g
    if (W.round + 1) % period == 0:
        d = compress(W.codec, compress(W.codec, s["x"], 0).mean(axis=0, keepdims=True), 0) - s["anchor"]
        s["y"] = 0.9 * s["y"] + d
        s["x"] = s["anchor"] = s["anchor"] + 0.7 * (d + 0.9 * s["y"])
        W.messages += 2 * (len(g) - 1)


def noloco(s, g, eta, W, period=4):
    s["x"] = s["x"] - eta * g
    if (W.round + 1) % period == 0:
        s["y"] = 0.5 * s["y"] + W(s["x"]) - s["anchor"]
        s["x"] = s["anchor"] = s["anchor"] + 0.7 * s["y"]


def optimized(s, g, has_sample, optimizer="sgd", momentum=0.9, clip=None):
    """The direction that takes the gradient's place. A node without a sample is left out."""
    g, on = project(clip, g), has_sample[:, None]
    if optimizer == "sgd":
        return g
    m, v, t = s["m"], s["v"], s["t"] + 1
    if optimizer == "adam":
        m, v = momentum * m + (1 - momentum) * g, 0.999 * v + 0.001 * g**2
        direction = m / (1 - momentum**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    else:
        m = momentum * m + g
        direction = g + momentum * m if optimizer == "nesterov" else m
    s.update(m=np.where(on, m, s["m"]), v=np.where(on, v, s["v"]), t=np.where(on, t, s["t"]))
    return on * direction


def auto(s, g, eta, W):
    scales, first = [2, 0, 0, 1 / 16, 1 / 4, 1, 4], np.array([0.4, 0.4, 0.04, 0.04, 0.04, 0.04, 0.04])
    found = [W.evaluate(s["learners"][:, k]) for k in range(7)]
    losses = np.column_stack([sums / np.maximum(counts, 1) for sums, _, counts in found])
    norms = np.column_stack([np.linalg.norm(gradient, axis=1) for _, gradient, _ in found])
    s.update(squares=s["squares"] + norms**2, zero=s["zero"] + np.column_stack([losses[:, 2], norms[:, 2]]))
    unit = s["zero"][:, 0] / np.maximum(s["zero"][:, 1], 1e-300) * np.sqrt(W.features)
    rates = unit[:, None] * scales / np.sqrt(s["squares"] + 1e-300)
    learners = s["learners"] - rates[..., None] * np.stack([gradient for _, gradient, _ in found], axis=1)
    learners[:, 0] = W(learners[:, 0])
    learners[:, 1] = 0.4 * learners[:, 0]
    weights, gaps = s["weights"].copy(), s["gaps"].copy()
    for node, excess in enumerate(losses - losses.min(axis=1, keepdims=True)):
        mix_loss = -gaps[node] * np.logaddexp.reduce(np.log(weights[node]) - excess / gaps[node]) if gaps[node] else 0
        gaps[node] = 0.99 * gaps[node] + max(weights[node] @ excess - mix_loss, 0)
        weights[node] = softmax(np.log(weights[node]) - excess / (gaps[node] or 1))
    weights += 0.1 / (W.round + 2) * (first - weights)
    s.update(learners=learners, weights=weights, gaps=gaps, x=(weights[..., None] * learners).sum(axis=1))


def auto_start(nodes, parameters):
    shapes = {"learners": (7, parameters), "squares": (7,), "zero": (2,), "gaps": ()}
    first = {"weights": np.tile([0.4, 0.4, 0.04, 0.04, 0.04, 0.04, 0.04], (nodes, 1))}
    return first | {name: np.zeros((nodes, *shape)) for name, shape in shapes.items()}
