"""Grids of runs in one MPI job."""
