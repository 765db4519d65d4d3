"""The keys that describe the physical network, on which a run's time is simulated."""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import astuple

from dog_mpi.config.schema.base import Section, Trait, Whole
from dog_mpi.config.schema.topology import GraphFormat
from dog_mpi.support.units import BYTES_PER_SECOND, SECONDS

Seconds = Annotated[
    float,
    Meta(ge=0, le=1e9, extra={"units": SECONDS, "wording": "a time of at least 0, such as 20ms or 0.02 (seconds)"}),
]
Rate = Annotated[
    float,
    Meta(
        ge=1e-9,
        extra={
            "units": BYTES_PER_SECOND,
            "wording": "a rate above 0, such as 100Mbit/s, 5MB/s or 5e6 (bytes a second)",
        },
    ),
]
Jitter = Annotated[
    float,
    Meta(
        ge=0, le=10, extra={"units": {"%": 0.01}, "wording": "a share of network.compute, such as 0.2 or 20%, up to 10"}
    ),
]


class NetworkKeys(Section):
    """The links and machines on which the run's time is simulated; any of these keys turns that on."""

    traits = Trait.SETTING

    latency: Annotated[Seconds | None, "the time that every message takes on top of all else, such as 20ms"] = None
    bandwidth: Annotated[Rate | None, "of each link, such as 100Mbit/s; a bare number is in bytes a second"] = None
    access: Annotated[
        Rate | list[Rate] | None, "the bandwidth of a node's own line, which its messages share; or one for each node"
    ] = None
    compute: Annotated[
        Seconds | list[Seconds] | None, "the time that a node works in a round; or one for each node"
    ] = None
    jitter: Annotated[Jitter | None, "the standard deviation of a round's compute time, as a share of its mean"] = None
    path: Annotated[
        str | None,
        "a graph file whose links have a latency, a distance or a bandwidth, or whose nodes have coordinates",
        Trait.SETTING | Trait.FREE,
    ] = None  # A resume checks the file's content instead.
    format: Annotated[GraphFormat | None, "of that file; by default from its name and content"] = None
    header: Annotated[bool | None, "whether the first row of that file holds titles; found by default"] = None
    unit: Annotated[
        Literal["ns", "us", "ms", "s", "min", "h", "km"] | None, "of the numbers in that file that have none"
    ] = None
    round_trip: Annotated[
        bool | None, "whether that file's times are there and back, and are halved; by default its titles say"
    ] = None
    estimate_places: Annotated[bool | None, "put a node that lacks coordinates in that file amid its neighbours"] = None
    server: Annotated[Whole | None, "the node that takes the mean under cog; node 0 by default", Trait.METHOD] = None

    @property
    def is_simulated(self) -> bool:
        return any(value is not None for value in astuple(self))
