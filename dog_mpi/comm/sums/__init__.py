"""Sums over the ranks, for everything but the algorithm's own exchanges."""
