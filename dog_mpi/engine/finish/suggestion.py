"""`network.*` values under which each simulated node has the line and the speed of one of this job's ranks."""

from typing import Any

import numpy as np

from dog_mpi.support.units import in_bytes

LARGEST_FOR_LATENCY = 4096  # Bytes. In a larger message, an error in the rate would swamp the latency.


def suggested_words(links: dict[str, Any], model_bytes: int, compute: float | None) -> str:
    """From the exchanges that `measure_links` timed. Its own fit is for `project`, which adds up messages' latencies.

    Under the clock, a node's messages share its line but travel side by side, so an exchange pays the latency once.
    """
    sizes, seconds = np.array([(one["message_bytes"], one["exchange_seconds"]) for one in links["measured"]]).T
    # MPI may add a handshake to all but the smallest messages. It must count as latency, and not lower the rate.
    seconds_per_byte = max(0.0, np.polyfit(sizes[-3:], seconds[-3:], 1)[0])
    size = min(model_bytes, LARGEST_FOR_LATENCY)
    latency = max(seconds[0], np.interp(size, sizes, seconds) - size * seconds_per_byte)
    words = [f"network.latency={_time(latency)}"]
    if seconds_per_byte:
        words.append(f"network.access={in_bytes(links['busiest_messages'] / seconds_per_byte).replace(' ', '')}/s")
    if compute is not None:
        words.append(f"network.compute={_time(compute)}")
    return " ".join(words)


def _time(seconds: float) -> str:
    unit, length = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("us", 1e-6)
    return f"{seconds / length:.3g}{unit}"
