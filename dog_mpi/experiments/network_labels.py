"""Values of the network's keys, as they stand in the names of settings."""

from collections import Counter
from typing import Any

from dog_mpi.support.files import digest

TIMES, RATES = ("network.latency", "network.compute"), ("network.bandwidth", "network.access")
MOST_EXCEPTIONS = 2


def has_unit(key: str) -> bool:
    return key in (*TIMES, *RATES)


def with_unit(key: str, value: float) -> str:
    return _time(value) if key in TIMES else _rate(value)


def label_of(key: str, value: Any) -> Any:
    """A value for each node becomes a text such as "5 ms but 50 ms at node 3", which no other list gets."""
    if not (has_unit(key) and isinstance(value, list)):
        return value
    usual = Counter(value).most_common(1)[0][0]
    others = [f"{with_unit(key, own)} at node {node}" for node, own in enumerate(value) if own != usual]
    if len(others) > MOST_EXCEPTIONS:
        return f"{with_unit(key, min(value))} to {with_unit(key, max(value))} (list {digest(value)[:6]})"
    return f"{with_unit(key, usual)} {'but ' + ' and '.join(others) if others else f'at all {len(value)} nodes'}"


def _time(seconds: float) -> str:
    return f"{seconds * 1e3:.12g} ms" if 0 < seconds < 1 else f"{seconds:.12g} s"


def _rate(bytes_per_second: float) -> str:
    """Not Mbit/s, since the text also goes into a folder's name."""
    bits = 8 * bytes_per_second
    size, unit = (1e9, "Gbps") if bits >= 1e9 else (1e6, "Mbps") if bits >= 1e6 else (1e3, "kbps")
    return f"{bits / size:.12g} {unit}"
