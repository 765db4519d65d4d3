"""How much memory this process may use."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dog_mpi.errors import InputError
from dog_mpi.support.units import in_bytes

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def require_memory(needed: float, what: str, advice: str = "use fewer nodes or features, or more hosts") -> None:
    """Refuse now what could only end in a crash later. `what` is the subject of the message."""
    limit, holder = min(_limits())
    if needed > limit:
        raise InputError(f"{what} would need {in_bytes(needed)} of memory, and {holder} {in_bytes(limit)}; {advice}")


def _limits() -> Iterator[tuple[int, str]]:
    yield os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), "this host has"
    for kind, flag, field in ((resource.RLIMIT_AS, "-v", 0), (resource.RLIMIT_DATA, "-d", 5)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield max(limit - _in_use(field), 0), f"`ulimit {flag}` leaves"
    for limit in cgroup_limits(MEMBERSHIP, CGROUPS):
        yield limit, "this job's cgroup allows"


def _in_use(field: int) -> int:
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_text().split()[field]) * os.sysconf("SC_PAGE_SIZE")
    return 0


def cgroup_limits(membership: Path, root: Path) -> Iterator[int]:
    """Those of this process's cgroup and of all above it, as Slurm and containers set them, in version 1 or 2."""
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        top, name = (root / "memory", "memory.limit_in_bytes") if controllers else (root, "memory.max")
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # The file may be absent, or hold "max".
                yield int((top / folder / name).read_text())
