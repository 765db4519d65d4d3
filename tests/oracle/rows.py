"""Which rows a node holds out and plays, as the manual defines them, one row at a time."""

import math
from pathlib import Path

import networkx as nx
import numpy as np

import oracle
from dog_mpi.kernels.threefry import uniforms


def shuffled(rows, seed, purpose, node, time):
    draws = uniforms(seed, purpose, np.array(node), time, np.arange(len(rows)))[0].tolist()
    return [row for _, _, row in sorted(zip(draws, range(len(rows)), rows, strict=True))]


def divided(rows_of_nodes, share, seed):
    """Each node's training rows, and its held-out rows."""
    held_out = [
        sorted(shuffled(rows, seed, 33, node, 0)[: min(math.floor(share * len(rows) + 0.5), len(rows) - 1)])
        for node, rows in enumerate(rows_of_nodes)
    ]
    return [
        [row for row in rows if row not in out] for rows, out in zip(rows_of_nodes, held_out, strict=True)
    ], held_out


def played(rows_of_nodes, batch, passes, seed):
    """For each node and round, the rows."""
    firsts = range(0, max(map(len, rows_of_nodes)), batch)
    orders = [
        [rows, *(shuffled(rows, seed, 32, node, number) for number in range(1, passes))]
        for node, rows in enumerate(rows_of_nodes)
    ]
    return [[order[first : first + batch] for order in own for first in firsts] for own in orders]


def learn(features, labels, rounds_of_nodes, **options):
    """On a ring."""
    streams = [[(features[rows], labels[rows]) for rows in own] for own in rounds_of_nodes]
    return oracle.learn(streams, [oracle.metropolis(nx.cycle_graph(len(streams)))], **options)


def standardized(features, rows_of_nodes):
    measured = features[np.concatenate(rows_of_nodes)]
    deviations = measured.std(axis=0, ddof=1)
    scaled = (features - measured.mean(axis=0)) / np.where(deviations > 0, deviations, 1)
    return np.column_stack([scaled, np.ones(len(features))])


class Files:
    """A table in one file or, given their lengths, in three sites' files. It is dense, or sparse and wide."""

    def __init__(self, lengths=None, sparse=False):
        total = sum(lengths or [32])
        self.features, self.labels = oracle.table(total, 140 if sparse else 3)
        if sparse:
            self.features *= np.random.default_rng(1).random(self.features.shape) < 0.1
            self.features /= 50
        if lengths:
            self.rows = [part.tolist() for part in np.split(np.arange(total), np.cumsum(lengths)[:-1])]
            self.texts = {f"site-{node}": self._text(rows, sparse) for node, rows in enumerate(self.rows)}
        else:
            self.rows = [list(range(node, total, 3)) for node in range(3)]
            self.texts = {"all": self._text(list(range(total)), sparse)}
        self.firsts = [rows[0] if lengths else 0 for rows in self.rows]  # Of each node's file.
        self.words = ["nodes=3", "data.path=" + ("site-{node}" if lengths else "all")]
        self.words += ["data.format=libsvm", "data.features=140"] if sparse else ["data.format=csv"]

    def _text(self, rows, sparse):
        if not sparse:
            return oracle.csv_text(self.features[rows], self.labels[rows])
        entries = ([f"{at + 1}:{value}" for at, value in enumerate(self.features[row]) if value] for row in rows)
        return "".join(f"{self.labels[row]} {' '.join(own)}\n" for row, own in zip(rows, entries, strict=True))

    def written(self):
        for name, text in self.texts.items():
            Path(name).write_text(text)
        return self
