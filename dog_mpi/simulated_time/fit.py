"""The latency and the bandwidth with which the simulated clock gives back the exchanges that were measured."""

from typing import Any, NamedTuple

import numpy as np

SMALL_BYTES = 4096
LARGE_SIZES = 16  # The bandwidth comes from the largest size, and from those down to this fraction of it.
HANDSHAKE = 3  # MPI may ask, be answered and only then send, which is so many latencies.

WITHIN, BETWEEN = "within_hosts", "between_hosts"  # The kinds of link, as a summary names them.

Measured = list[dict[str, Any]]  # For each size, its `message_bytes` and its `exchange_seconds`.


class Link(NamedTuple):
    """An exchange takes the latency once, and then the time for all the bytes on its busiest line."""

    latency_seconds: float
    bytes_per_second: float  # It is infinite if larger messages took no longer.


def fit_link(measured: Measured, busiest_messages: float, message_bytes: float) -> Link:
    """Real times lie on no straight line, so the fit goes through the time at the size of message that matters.

    `busiest_messages` is how many messages the busiest line carried in an exchange.
    """
    sizes, seconds = np.array(sorted((one["message_bytes"], one["exchange_seconds"]) for one in measured)).T
    seconds = np.minimum.accumulate(seconds[::-1])[::-1]  # A size that took longer than a larger one was disturbed.
    large = sizes >= min(sizes[-1] / LARGE_SIZES, sizes[-2:][0])
    slope = max(np.polyfit(sizes[large], seconds[large], 1)[0], 0) if len(sizes) > 1 else 0
    size = np.clip(message_bytes, sizes[0], sizes[-1])
    at_size, at_small = np.interp([size, min(size, SMALL_BYTES)], sizes, seconds)
    # A large message may go at another rate than the largest, as from a cache. That must not pass for latency.
    latency = np.clip(at_size - size * slope, seconds[0] / 2, HANDSHAKE * at_small)
    per_byte = (at_size - latency) / size / busiest_messages
    return Link(float(latency), float(1 / per_byte) if per_byte else np.inf)


def described_link(measured: Measured, busiest_messages: float, message_bytes: float) -> dict[str, Any]:
    """The fit with what it was made from, for JSON."""
    latency, rate = fit_link(measured, busiest_messages, message_bytes)
    fitted = {"latency_seconds": latency, "bytes_per_second": rate if np.isfinite(rate) else None}
    return fitted | {"busiest_messages": busiest_messages, "measured": measured}
