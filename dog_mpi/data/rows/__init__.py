"""Rows that a Python program hands over: to a Learner, to `predict`, or from a stream."""
