"""Graphs that the user's own code gives: as matrices, as networkx graphs, or by a function of the round."""
