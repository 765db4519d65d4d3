"""What a whole run cost on the machine that made it, and the sizes of a run that a cost can be drawn against."""

from collections.abc import Callable
from typing import Any, NamedTuple

Summary = dict[str, Any]

LEARNING_PARTS = ("data", "computing", "waiting")  # Of a rank's loop, which also has bookkeeping and checkpoints.


class Quantity(NamedTuple):
    noun: str
    unit: str  # As a report shows it.
    of: Callable[[Summary], float | None]
    factor: float = 1  # From what `of` gives to that unit.

    @property
    def title(self) -> str:
        return f"{self.noun} ({self.unit})" if self.unit else self.noun


def round_seconds(summary: Summary) -> float | None:
    """A resumed run may have begun on other ranks or hosts, so only the rounds of its last job count."""
    first, rounds = summary["timing"]["from_round"], summary["rounds"]
    if rounds < first:
        return None
    return summary["seconds"]["learning"] / rounds if first == 1 else _mean_rank_seconds(summary) / (rounds - first + 1)


def waiting_share(summary: Summary) -> float | None:
    """Of the time in which the ranks learnt."""
    total = _mean_rank_seconds(summary)
    return summary["timing"]["mean_seconds"]["waiting"] / total if total and round_seconds(summary) else None


def _mean_rank_seconds(summary: Summary) -> float:
    return sum(summary["timing"]["mean_seconds"][part] for part in LEARNING_PARTS)


def bytes_between_hosts(summary: Summary) -> int:
    return summary["communication"]["mpi"]["models"]["bytes_between_hosts"]


def _mean_degree(summary: Summary) -> float | None:
    """An all-reduce has none."""
    return (summary["graph"].get("degree") or {}).get("mean")


ROUND_TIME = Quantity("time of a round", "ms", round_seconds, 1e3)
COSTS = {
    "round-time": ROUND_TIME,
    "waiting": Quantity("waiting", "%", waiting_share, 100),
    "bytes-between-hosts": Quantity("traffic between hosts", "MB", bytes_between_hosts, 1e-6),
}
SIZES = {
    "ranks": Quantity("ranks", "", lambda summary: summary["ranks"]),
    "message-size": Quantity("message size", "bytes", lambda summary: summary["communication"]["bytes_per_message"]),
    "degree": Quantity("degree", "", _mean_degree),
}
