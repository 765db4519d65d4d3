"""Listens to what a rank hands to MPI."""

import numpy as np
from mpi4py import MPI


class Tap:
    """Passes every call on to the real communicator or request, and copies each buffer that goes with it."""

    def __init__(self, real, log, held=()):
        self._real, self._log, self._held = real, log, held

    def _copy(self, value):
        if isinstance(value, list | tuple):
            for part in value:
                self._copy(part)
        elif isinstance(value, np.ndarray | bytes | bytearray):
            self._log.append(bytes(value))

    def __getattr__(self, name):
        member = getattr(self._real, name)
        if not callable(member):
            return member
        assert name[0].isupper(), "the lower-case methods pickle, out of this tap's sight"

        def call(*arguments, **options):
            self._copy([arguments, self._held])
            result = member(*arguments, **options)
            if name == "Idup":
                return Tap(result[0], self._log), result[1]
            if isinstance(result, MPI.Comm | MPI.Prequest):
                return Tap(result, self._log, arguments if isinstance(result, MPI.Prequest) else ())
            return result

        return call
