"""The mixing matrices of a run, and the facts that follow from them."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from dog_mpi.arrays import Sparse
from dog_mpi.errors import InputError
from dog_mpi.graphs.balance import Balance
from dog_mpi.graphs.matching import RandomMatching
from dog_mpi.graphs.own.function import GraphFunction
from dog_mpi.graphs.spectrum import find_rho


@dataclass
class MixingGraph:
    """A graph with its mixing weights."""

    name: str
    matrices: list[Sparse]  # One mixing matrix, or several that take turns.
    directed: bool = False  # As its files say.
    lattice: tuple[int, ...] | None = None  # The shape of the wrap-around grid whose shifts leave the graph unchanged.
    node_names: list[str] | None = None  # The file's id of each node, unless those are the node numbers.
    notes: list[str] = field(default_factory=list)  # What the user should know of how the files were read.
    endless: RandomMatching | GraphFunction | None = None  # With it, `matrices` are only the first of its graphs.
    failure: InputError | None = None  # That of the user's function, when it was asked for the next one.
    balances: tuple[Balance, ...] = ("symmetric",)  # Those that the matrices have.
    is_exact: bool = False  # Whether the matrices' product is known to be the mean.

    @property
    def kind(self) -> str:
        return "directed" if self.directed else "changing" if len(self.matrices) > 1 or self.endless else "static"

    @property
    def links(self) -> list[int]:
        """Messages in one exchange of each turn."""
        return [int(matrix.nnz - np.count_nonzero(matrix.diagonal())) for matrix in self.matrices]

    @property
    def is_tree(self) -> bool:
        if self.kind != "static" or self.links != [2 * (self.union.shape[0] - 1)]:
            return False
        is_two_way = not ((self.union != 0) != (self.union.T != 0)).nnz
        return is_two_way and connected_components(self.union, return_labels=False) == 1

    @cached_property
    def union(self) -> Sparse:
        """Nonzero wherever any turn is."""
        return sum(self.matrices[1:], self.matrices[0])

    @cached_property
    def rho(self) -> float | None:
        if self.is_exact:
            return 0.0
        if self.endless:
            return self.endless.rho
        if "row-stochastic" not in self.balances:
            return find_rho(self.matrices, self.kind == "static", self.lattice)
        # The solvers need a sum that is kept, and the transposed product has the same eigenvalues.
        transposed = [matrix.T.tocsr() for matrix in reversed(self.matrices)]
        return None if "column-stochastic" in self.balances else find_rho(transposed, False, None)

    def facts(self) -> dict[str, Any]:
        degrees = np.concatenate([np.diff(matrix.indptr) - (matrix.diagonal() != 0) for matrix in self.matrices])
        is_matched = isinstance(self.endless, RandomMatching)
        components = 1 if is_matched else connected_components(self.union, connection="weak", return_labels=False)
        return {
            "name": self.name,
            "kind": self.kind,
            "turns": None if self.endless else len(self.matrices),
            "degree": {"min": int(degrees.min()), "mean": float(degrees.mean()), "max": int(degrees.max())},
            "components": int(components),
        }

    def fingerprint(self) -> str:
        sums = hashlib.sha256()
        for matrix in self.matrices:
            for part in (matrix.indptr.astype("<i8"), matrix.indices.astype("<i4"), matrix.data):
                sums.update(part)
        return sums.hexdigest()
