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


class Inbox:
    """Passes every call on to the real communicator, and copies its buffers when it is complete, as they were filled.

    It does not follow the communicators of the algorithm's own exchanges.
    """

    def __init__(self, real, received):
        self._real, self._received = real, received

    def __getattr__(self, name):
        member = getattr(self._real, name)
        if not callable(member):
            return member
        assert name[0].isupper(), "the lower-case methods pickle, out of this inbox's sight"

        def call(*arguments, **options):
            result = member(*arguments, **options)
            if name == "Idup":
                return Inbox(result[0], self._received), result[1]
            return _Delivery(result, arguments, self._received) if isinstance(result, MPI.Request) else result

        return call


class _Delivery:
    def __init__(self, request, arguments, received):
        self._request, self._arguments, self._received = request, arguments, received

    def Test(self):
        if is_done := self._request.Test():
            parts = [part for one in self._arguments for part in (one if isinstance(one, list) else [one])]
            self._received += [part.copy() for part in parts if isinstance(part, np.ndarray | bytearray)]
        return is_done

    def Wait(self):
        while not self.Test():
            pass
