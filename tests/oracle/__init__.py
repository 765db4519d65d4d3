"""The methods recomputed densely, straight from their equations, with none of the package's learning code."""

import networkx as nx
import numpy as np
from scipy.special import expit, softmax

from dog_mpi.config.schema import Data
from dog_mpi.data.streams.synthetic import SyntheticStream
from oracle import methods
from oracle.methods import L2, Wire, project


def synthetic(nodes, rounds, features=10, seed=0, batch=1, **options):
    """Each node's (features, labels)."""
    stream = SyntheticStream(Data(features=features, batch=batch, **options), np.arange(nodes), seed)
    block = stream.read_rounds(0, rounds)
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


def graph_for(algorithm, matrices):
    """The binary tree takes the place of a graph that the algorithm would refuse."""
    nodes = len(matrices[0])
    if algorithm != "relay-sum" or np.count_nonzero(np.triu(matrices[0], 1)) < nodes:
        return matrices
    return [metropolis(nx.Graph([(0, 0), *((child, (child - 1) // 2) for child in range(1, nodes))]))]


def logistic(x, a, y):
    return np.logaddexp(0, -y * (a @ x)), -y * expit(-y * (a @ x)) * a


def squared(x, a, y):
    return (a @ x - y) ** 2 / 2, (a @ x - y) * a


def cross_entropy(x, a, y):
    scores = x.reshape(-1, len(a)) @ a
    slopes = softmax(scores) - np.eye(len(scores))[int(y)]
    return np.logaddexp.reduce(scores) - scores[int(y)], np.outer(slopes, a).ravel()


def learn(
    streams, matrices, algorithm="dog", step=0.3, loss=logistic, outputs=1, batch=1, domain=None, start=None, **options
):
    """Each round's and node's summed loss, and the models that were played, the final ones last.

    A node's stream is (features, labels), or a list with such a pair for each round. `wire=` takes a Wire whose counts
    can then be read; any other options make one. `label_delay=` is as the key, and `optimizer=` has keys of `step`.
    """
    by_round = [own if isinstance(own, list) else in_batches(own, batch) for own in streams]
    label_delay, optimizer = options.pop("label_delay", 0), options.pop("optimizer", {})
    shapes = options.pop("shapes", None)
    nodes, width = len(streams), next(len(a[0]) for own in by_round for a, _ in own if len(a))
    wire, update = (
        options.get("wire") or Wire(matrices, **options),
        getattr(methods, algorithm.replace("-", "_")),
    )
    wire.shapes = shapes or [(outputs, width)]
    state = first_state(algorithm, wire, np.zeros(outputs * width) if start is None else start, domain)
    losses, played = np.zeros((max(map(len, by_round)), nodes)), [state["x"]]
    for wire.round in range(len(losses)):
        t = wire.round

        def evaluate(points, owners=range(nodes), t=t - label_delay):
            """Each node's summed loss, mean gradient and number of samples."""
            sums, gradient, counts = np.zeros(len(points)), np.zeros_like(points), np.zeros(len(points))
            for i, (x, node) in enumerate(zip(points, owners, strict=True)):
                for a, y in zip(*by_round[node][t], strict=True) if 0 <= t < len(by_round[node]) else ():
                    value, slope = loss(x, a, y)
                    sums[i] += value + L2 / 2 * x @ x
                    gradient[i] += slope + L2 * x
                    counts[i] += 1
            return sums, gradient / np.maximum(counts, 1)[:, None], counts

        wire.evaluate, wire.features = evaluate, width
        losses[t], gradient, counts = evaluate(state["x"])
        if label_delay:
            losses[t] = evaluate(state["x"], t=t)[0]

        def optimized(s, g, eta, W, counts=counts):
            update(s, methods.optimized(s, g, counts > 0, **optimizer), eta, W)

        advance(state, optimized, gradient, step(t + 1) if callable(step) else step, wire)
        played.append(state["x"])
    return losses, np.array(played)


def first_state(algorithm, wire, start, domain):
    wire.matrices = graph_for(algorithm, wire.matrices)
    zeros, wire.domain = np.zeros((len(wire.nodes), len(start))), domain
    start = zeros + start
    state = dict.fromkeys(["y", "z", "old", "m", "v", "t"], zeros) | {
        "x": project(domain, start),
        "p": start,
        "w": np.ones(len(zeros)),
    }
    wire.first, wire.start, state["anchor"] = state["x"], start, state["x"]
    state |= {"push-sum": {"z": start}, "exact-diffusion": {"old": start}}.get(algorithm, {})
    return state | methods.auto_start(*zeros.shape)


def advance(state, update, gradient, step, wire):
    """A method's update, then the domain. A node that is down keeps all its state."""
    before = dict(state)
    update(state, gradient, step, wire)
    state["x"] = project(wire.domain, state["x"])
    for node in np.flatnonzero(wire.down) if wire.faults else ():
        for name in state:
            state[name] = state[name].copy()
            state[name][node] = before[name][node]


def in_batches(stream, batch):
    return [tuple(part[first : first + batch] for part in stream) for first in range(0, len(stream[1]), batch)]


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
