"""Carries out a run. Begin with `job`, which calls on `setup`, then `outer_loops`, and then `finish`."""
