"""What a run noted of itself before its first round."""

from pathlib import Path
from typing import Any, NamedTuple

from dog_mpi import results
from dog_mpi.support.files import read_versioned


def read_identity(folder: Path) -> dict[str, Any]:
    """Empty until the run has begun."""
    path = folder / results.IDENTITY
    return read_versioned(path, results.FORMAT_VERSION) if path.exists() else {}


class Beginning(NamedTuple):
    """What a resumed run keeps from the job that began it, so that it goes on as it began."""

    is_now: bool = True
    rho: float | None = None  # Its last bit depends on the CPU, and the theory's step depends on it.
    # Releases before 0.7.0 took faulty and short sites like any other, and dealt a column split without the names.
    # They dropped rows without a label, and mixed no module's statistics.
    is_guarded: bool = True


def read_beginning(folder: Path) -> Beginning:
    if not (identity := read_identity(folder)):
        return Beginning()
    stopped = folder / results.STOPPED
    with_rho = (
        identity if "rho" in identity or not stopped.exists() else read_versioned(stopped, results.FORMAT_VERSION)
    )
    return Beginning(False, with_rho.get("rho"), identity.get("is_guarded", False))
