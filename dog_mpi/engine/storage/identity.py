"""What a run noted of itself before its first round."""

from pathlib import Path
from typing import Any

from dog_mpi import results
from dog_mpi.support.files import read_versioned


def read_identity(folder: Path) -> dict[str, Any]:
    """Empty until the run has begun."""
    path = folder / results.IDENTITY
    return read_versioned(path, results.FORMAT_VERSION) if path.exists() else {}


def deals_by_name(identity: dict[str, Any]) -> bool:
    """Whether a column split follows the graph's names. A run that began without that keeps each node's rows."""
    return identity.get("by_name", not identity)
