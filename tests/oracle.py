"""The methods recomputed densely, straight from their equations, with none of the package's learning code."""

import numpy as np
from scipy.special import expit, logsumexp, softmax

from dog_mpi.config.schema import Data
from dog_mpi.data.synthetic import SyntheticStream
from dog_mpi.kernels.threefry import Purpose, uniforms

L2 = 0.001


def synthetic(nodes, rounds, features=10, seed=0, batch=1, **options):
    """Each node's (features, labels)."""
    block = SyntheticStream(Data(features=features, batch=batch, **options), np.arange(nodes), seed).read(
        0, rounds * batch
    )
    return list(zip(block.features, block.labels, strict=True))


def dealt(features, labels, nodes, standardize=True, intercept=True):
    if standardize:
        features = (features - features.mean(axis=0)) / features.std(axis=0, ddof=1)
    if intercept:
        features = np.column_stack([features, np.ones(len(features))])
    return [(features[node::nodes], labels[node::nodes]) for node in range(nodes)]


def metropolis(graph):
    weights = np.zeros((len(graph), len(graph)))
    for i, j in graph.edges:
        if i != j:
            degrees = [len(set(graph[end]) - {end}) for end in (i, j)]
            weights[i, j] = weights[j, i] = 1 / (1 + max(degrees))
    return weights + np.diag(1 - weights.sum(axis=1))


def logistic(x, a, y):
    return np.logaddexp(0, -y * (a @ x)), -y * expit(-y * (a @ x)) * a


def squared(x, a, y):
    return (a @ x - y) ** 2 / 2, (a @ x - y) * a


def cross_entropy(x, a, y):
    scores = x.reshape(-1, len(a)) @ a
    return logsumexp(scores) - scores[int(y)], np.outer(softmax(scores) - np.eye(len(scores))[int(y)], a).ravel()


def compress(codec, values, round, seed=0, keep=1, bits=4):
    if codec in ("none", "float32", "float16"):
        return values.astype("float64" if codec == "none" else codec).astype(float)
    result = np.zeros_like(values)
    for node, row in enumerate(values):
        if codec == "top-k":
            for place in sorted(range(len(row)), key=lambda place: -abs(row[place]))[:keep]:
                result[node, place] = np.float32(row[place])
        elif scale := float(np.float32(abs(row).max())):
            noise = uniforms(seed, Purpose.ROUNDING, node, round, np.arange(len(row))).T.ravel()[: len(row)]
            spacing = 2 * scale / (2**bits - 1)
            result[node] = np.clip(np.floor((row + scale) / spacing + noise), 0, 2**bits - 1) * spacing - scale
    return result


def learn(
    streams, turns, algorithm="dog", step=0.3, loss=logistic, outputs=1, batch=1, every=1, codec="none", **options
):
    """Each round's and node's summed loss, and the models that were played, the final ones last."""
    nodes, rounds = len(streams), -(-max(len(labels) for _, labels in streams) // batch)
    x = np.zeros((nodes, outputs * streams[0][0].shape[1]))
    public, mass = x.copy(), np.column_stack([x, np.ones(nodes)])
    losses, played = np.zeros((rounds, nodes)), [x]
    for t in range(rounds):
        gradient = np.zeros_like(x)
        for i, (features, labels) in enumerate(streams):
            scored = [
                loss(x[i], a, y)
                for a, y in zip(*(part[t * batch : (t + 1) * batch] for part in (features, labels)), strict=True)
            ]
            for value, slope in scored:
                losses[t, i] += value + L2 / 2 * x[i] @ x[i]
                gradient[i] += (slope + L2 * x[i]) / len(scored)
        move = (step(t + 1) if callable(step) else step) * gradient
        talks = (t + 1) % every == 0
        spread = turns[((t + 1) // every - 1) % len(turns)] - np.eye(nodes) if talks else np.zeros((nodes, nodes))

        def mixed(values, t=t, spread=spread):
            return values + spread @ compress(codec, values, t)

        if algorithm == "dog":
            x = mixed(x) - move
        elif algorithm == "dog-atc":
            x = mixed(x - move)
        elif algorithm == "local":
            x = x - move
        elif algorithm == "cog":
            mean = compress(codec, compress(codec, gradient, t).mean(axis=0, keepdims=True), t)
            x = x - (step(t + 1) if callable(step) else step) * mean
        elif algorithm == "push-sum":
            mass = mixed(mass - np.column_stack([move, np.zeros(nodes)]))
            x = mass[:, :-1] / mass[:, -1:]
        elif algorithm == "choco":
            x = x - move
            public = public + talks * compress(codec, x - public, t, **options)
            x = x + 0.3 * spread @ public
        played.append(x)
    return losses, np.array(played)


def static_comparator(streams, loss=logistic, outputs=1):
    """The least total loss of one model, and that model."""
    from scipy.optimize import minimize

    samples = [sample for features, labels in streams for sample in zip(features, labels, strict=True)]

    def total(x):
        values, slopes = zip(*(loss(x, a, y) for a, y in samples), strict=True)
        return sum(values) + len(samples) * L2 / 2 * x @ x, sum(slopes) + len(samples) * L2 * x

    best = minimize(total, np.zeros(outputs * len(samples[0][0])), jac=True, method="BFGS", options={"gtol": 1e-7})
    return best.fun, best.x


def table(rows=60, features=3, seed=0):
    """Features of unlike scales, and labels of -1 and +1 that they partly explain."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, features))
    labels = np.where(values.sum(axis=1) + random.normal(size=rows) > 0, 1.0, -1.0)
    return values * np.geomspace(0.1, 100, features) + 3, labels


def csv_text(features, labels):
    header = ",".join([*(f"x{place}" for place in range(features.shape[1])), "label"])
    rows = (
        ",".join(map(str, [*row, label]))
        for row, label in zip(features.tolist(), np.asarray(labels).tolist(), strict=True)
    )
    return "\n".join([header, *rows]) + "\n"
