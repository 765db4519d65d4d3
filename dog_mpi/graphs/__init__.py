"""Graphs, weights and the placement of nodes on ranks: pure functions, run on rank 0."""
