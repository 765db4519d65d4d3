"""Plumbing that knows nothing of learning or of MPI."""
