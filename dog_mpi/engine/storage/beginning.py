"""What a resumed run keeps from the job that began it, so that it goes on as it began."""

from typing import NamedTuple


class Beginning(NamedTuple):
    rho: float | None = None  # Its last bit depends on the CPU, and the theory's step depends on it.
    is_guarded: bool = True  # Releases before 0.7.0 took every site's rows as they were, and pooled them all.
