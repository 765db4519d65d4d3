"""Locks between jobs, on file systems that differ in which kind of lock they pass between hosts."""

import fcntl
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from dog_mpi.errors import InputError

POLL_SECONDS = 0.05
LONGEST_MARKER_WAIT_SECONDS = 60

# A process does not conflict with its own `lockf` locks, and loses them when it closes any copy of the file.
_held: set[str] = set()


def process_tag() -> str:
    """Names this process in a file's name."""
    return f"{_host()}-{os.getpid()}"


def is_running(tag: str) -> bool | None:
    """Whether the process with this tag is alive; None if it is on another host."""
    host, _, pid = tag.rpartition("-")
    if host != _host() or not pid.isdecimal():
        return None
    try:
        os.kill(int(pid), 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def _host() -> str:
    """Containers may share a host's name, but not its process numbers."""
    namespace = Path("/proc/self/ns/pid")
    return re.sub(r"[^\w-]", "_", socket.gethostname()) + (f"_{namespace.stat().st_ino}" if namespace.exists() else "")


@contextmanager
def exclusively(lock_file: Path, *, wait: bool = False, optional: bool = False) -> Iterator[None]:
    """Keep other jobs out of a folder. The system frees the lock when its holder dies.

    On a file system without locks, a marker file stands in, unless the lock is `optional`.
    """
    with ExitStack() as release:
        while (taken := _try_lock(lock_file, release)) is False:
            if not wait:
                raise InputError(f"another job is writing {lock_file.parent}")
            time.sleep(POLL_SECONDS)
        if taken is None and not optional:
            release.enter_context(_marker(lock_file.with_name(f"{lock_file.name}.held"), wait))
        yield


def _try_lock(path: Path, release: ExitStack) -> bool | None:
    """Takes both kinds, since GPFS keeps `flock` to one host. None if the file system has neither."""
    if (name := os.path.realpath(path)) in _held:
        return False
    with ExitStack() as attempt:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        attempt.callback(os.close, descriptor)
        if (by_flock := _attempt(fcntl.flock, descriptor)) is False:
            return False
        by_lockf = _attempt(fcntl.lockf, descriptor)
        if by_lockf is False and by_flock:  # On NFS they are one kind, so the conflict may be with the first.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            by_lockf = _attempt(fcntl.lockf, descriptor)
        if taken := by_flock if by_lockf is None else by_lockf:
            _held.add(name)
            release.callback(_held.discard, name)
            release.push(attempt.pop_all())
        return taken


def _attempt(lock: Callable[[int, int], object], descriptor: int) -> bool | None:
    try:
        lock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError:  # File systems without such a lock say so in many ways, such as errno 524 on Cray's DVS.
        return None
    return True


@contextmanager
def _marker(path: Path, wait: bool) -> Iterator[None]:
    """A link whose target names the holder. It outlives a kill, and only the holder's host can tell."""
    deadline = time.monotonic() + wait * LONGEST_MARKER_WAIT_SECONDS
    while True:
        with suppress(FileExistsError):
            path.symlink_to(process_tag())
            break
        with suppress(FileNotFoundError):
            if is_running(str(path.readlink())) is False:
                path.unlink()
            elif time.monotonic() >= deadline:
                raise InputError(
                    f"another job is writing {path.parent}; if none is, a killed one left {path}: delete it"
                )
        time.sleep(POLL_SECONDS)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
