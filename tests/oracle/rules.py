"""The mixing rules and the attacks, node by node, straight from the manual and with none of the package's code."""

import numpy as np

from dog_mpi.kernels.threefry import Purpose, uniforms
from oracle.methods import Wire, compress


def normal(node, round, count):
    draws = uniforms(0, Purpose.ATTACK, node, round, np.arange(count)).T.ravel()
    return np.sqrt(-2 * np.log(draws[0 : 2 * count : 2])) * np.cos(2 * np.pi * draws[1 : 2 * count : 2])


ATTACKS = {
    "flip": lambda v, scale, node, round: -scale * v,
    "noise": lambda v, scale, node, round: v + scale * normal(node, round, len(v)),
    "constant": lambda v, scale, node, round: np.full(len(v), scale),
    "labels": lambda v, scale, node, round: v,
    "pull": lambda v, scale, node, round: v + scale / np.sqrt(len(v)),
    "swing": lambda v, scale, node, round: v + (1 if round % 20 < 10 else -1) * scale / np.sqrt(len(v)),
}


def spread_of(rows):
    return np.std(rows, axis=0, ddof=1) if len(rows) > 1 else 0


# Each gives what a liar sends a node, from that node's row and its honest neighbours', their weights, and the liars'.
AIMED = {
    "alie": lambda v, weights, lying, scale: v.mean(axis=0) - scale * spread_of(v),
    "ipm": lambda v, weights, lying, scale: -scale * v.mean(axis=0),
    "dissensus": lambda v, weights, lying, scale: v[0] - scale * weights @ (v[1:] - v[0]) / lying,
}


def shortened(row, radius):
    return row * min(1, radius / (np.linalg.norm(row) or 1))


def limited(row, radius):
    return row * (radius / np.linalg.norm(row)) ** 2 if np.linalg.norm(row) > radius else row


# Each gives a node's pull from its own row, and from the rows that it heard and their weights, by sender.


def mean(own, rows, weights, f):
    return sum(weights[j] * (row - own) for j, row in rows.items())


def trimmed_mean(own, rows, weights, f):
    columns = [sorted(row[at] for row in rows.values())[f : max(len(rows) - f, 0)] for at in range(len(own))]
    return np.array([np.mean([*kept, value]) for kept, value in zip(columns, own, strict=True)]) - own


def nearest(own, rows, weights, f):
    kept = sorted(rows, key=lambda j: (np.linalg.norm(rows[j] - own), j))[: max(len(rows) - f, 0)]
    return mean(own, {j: rows[j] for j in kept}, weights, f)


def clipped(own, rows, weights, f):
    return sum(weights[j] * shortened(row - own, 0.1) for j, row in rows.items())


class RobustWire(Wire):
    def __init__(self, matrices, rule="mean", f=1, liars=(), attack="flip", scale=1, **options):
        super().__init__(matrices, **options)
        self.rule, self.f, self.liars, self.attack, self.scale = (
            rule,
            f,
            liars,
            ATTACKS.get(attack, ATTACKS["labels"]),
            scale,
        )
        self.aim, self.centres = AIMED.get(attack), {}
        self.records, self.judged, self.mixed, self.squares = {}, {}, None, 0
        self.recent = 0
        self.heard, self.trusted = np.zeros((2, len(self.nodes), len(self.nodes)))

    def told(self, rows):
        return np.array(
            [self.attack(v, self.scale, i, self.round + 1) if i in self.liars else v for i, v in enumerate(rows)]
        )

    def __call__(self, values, step=0):
        for left in reversed(range(self.steps * self.talks)):
            true, told = (compress(self.codec, rows, self.round) for rows in (values, self.told(values)))
            values = values + (0 if left else step)
            values = values + self.spread(true, True, values, told)
        return values if self.talks else values + step

    def spread(self, known, senders=True, rows=None, told=None):
        """`rows` are what the pull will be added to."""
        graph = self.exchanges % len(self.matrices)
        self.queue.append(
            (self.round, graph, known, self.told(known) if told is None else told, self.arrivals(senders))
        )
        if self.queue[0][0] > self.round - self.delay:
            return 0 * known
        _, graph, known, told, weights = self.queue.popleft()
        heard = [{j: told[j] for j in np.flatnonzero(own)} for own in weights]
        for i in set(self.nodes) - set(self.liars) if self.aim else ():
            self.deceive(i, known[i], heard[i], weights[i])
        if self.rule == "centered":
            pulls = [self.centered(*own) for own in zip(self.nodes, known, heard, strict=True)]
            return np.array(pulls) / (1 + 2 * len(self.queue))
        if self.rule == "trust":
            pulls = self.trust(graph, known, heard, weights, rows) / (1 + 2 * len(self.queue))
            self.mixed = rows + pulls
            return pulls
        rule = globals()[self.rule.replace("-", "_")]
        pulls = [rule(*own, self.f) + 0 * own[0] for own in zip(known, heard, weights, strict=True)]
        return np.array(pulls) / (1 + 2 * len(self.queue))

    def deceive(self, i, own, rows, weights):
        honest, liars = ([j for j in rows if (j in self.liars) == lies] for lies in (False, True))
        if liars:
            lie = self.aim(np.array([own, *map(rows.get, honest)]), weights[honest], weights[liars].sum(), self.scale)
            rows |= dict.fromkeys(liars, compress(self.codec, lie[None], 0)[0])

    def centered(self, i, own, rows):
        """Centered clipping with the radius 0.2, from the node's last centre."""
        if rows:
            centre = self.centres.get(i, own)
            self.centres[i] = centre + np.mean([shortened(v - centre, 0.2) for v in [own, *rows.values()]], axis=0)
        return self.centres[i] - own if rows else 0 * own

    def loss(self, node, point):
        sums, _, counts = self.evaluate(point[None], [node])
        return sums[0] / max(counts[0], 1)

    def trust(self, graph, known, heard, weights, rows):
        m, pulls, mixed = 0.9995, np.zeros_like(known), self.start if self.mixed is None else self.mixed
        self.recent = 0.99 * self.recent + 1.4**2 * ((rows - mixed) ** 2).sum(axis=1)
        self.squares = m**2 * self.squares + 1.4**2 * ((rows - mixed) ** 2).sum(axis=1)
        if self.round not in self.judged.values():
            self.unlearnt = known if self.delay else mixed
        judges, self.judged[graph] = self.judged.get(graph) != self.round, self.round
        for i, j in np.argwhere(self.matrices[graph]):
            r, u, (R, Q, S, T) = self.squares[i] ** 0.5, self.unlearnt[i], self.records.get((graph, i, j), [0] * 4)
            S, T = m * S, 0.99 * T
            self.heard[i, j] += j in heard[i]
            if j in heard[i] and np.abs(heard[i][j]).max() < 1e150:
                if judges and (e := self.loss(i, u + shortened(heard[i][j] - u, r) / 2) - self.loss(i, u)):
                    R, Q = m * R + e, m**2 * Q + e**2
                t = min(1, max(0, 1 - R / (4 * Q**0.5))) if Q else 1
                recent = limited(T + heard[i][j] - known[i], self.recent[i] ** 0.5)
                new, T = limited(S + recent - T, t * r), recent
                pulls[i], S = pulls[i] + weights[i, j] * (new - S), new
                self.trusted[i, j] += t >= 0.5 and np.linalg.norm(heard[i][j] - u) <= r
            self.records[graph, i, j] = R, Q, S, T
        return pulls
