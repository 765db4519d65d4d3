"""All the channels of one rank's algorithm: opening them, holding them to their rules, and reading their counters."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import numpy as np
from msgspec.structs import replace

from dog_mpi.arrays import FLOAT64, Array, RowType, under
from dog_mpi.comm.breaches import BREACHES, EDGE_PAIRING, on_channel
from dog_mpi.comm.codecs import CodecChoice, is_verbatim, make_codec, with_codec
from dog_mpi.comm.exchange import Neighbourhood
from dog_mpi.comm.faults import Faults
from dog_mpi.comm.footprint import Rows, edge_bytes, flight_bytes, table_bytes
from dog_mpi.comm.ledger import Sent
from dog_mpi.comm.lockstep import Lockstep
from dog_mpi.comm.routes.base import Routes
from dog_mpi.comm.routes.direct import DirectRoutes
from dog_mpi.comm.routes.lie import Lie
from dog_mpi.comm.routes.mean import Mean
from dog_mpi.comm.routes.mixing_rule import MixingRule
from dog_mpi.comm.routes.queued import Handling, QueuedRoutes
from dog_mpi.comm.team import Team
from dog_mpi.comm.transcript import Transcript
from dog_mpi.comm.wiring import Wiring
from dog_mpi.config.schema import GossipKeys
from dog_mpi.errors import ContractError, InputError, JobError, on_every_rank
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import Channel, Meter
from dog_mpi.kernels.definitions.codecs import Codec
from dog_mpi.support.memory import ADVICE, Budget

if TYPE_CHECKING:
    from dog_mpi.comm.routes.edges import EdgeRoutes
    from dog_mpi.graphs.edges import HostedEdges

MAX_CHANNELS = 255  # A channel's number keys its random rounding, in 8 bits.


class OpenChannel(NamedTuple):
    channel: Channel
    routes: Routes
    meter: Meter
    row_bytes: int
    name: str  # For the summary.


class Counts(NamedTuple):
    """One rank's counters, since its job began."""

    by_channel: list[tuple[int, int]]  # Messages and bytes.
    lost_messages: int
    sent: list[Sent]


class Channels:
    def __init__(
        self,
        team: Team,
        wiring: Wiring,
        nodes: Array,
        graphs: list[Links],
        owner: str,
        takes_mean: bool,
        transcript: Transcript | None,
        make_rule: Callable[[int], MixingRule],
        make_lie: Callable[[Budget, int, bool], Lie] | None,
        row_type: RowType = FLOAT64,
        edges: "HostedEdges | None" = None,
    ) -> None:
        """All ranks make this together. They then `open` the first channel, and `build` the algorithm.

        With no `graphs`, nothing travels on a channel. `owner` is the algorithm's class, for messages.
        All that they send and mix is added to the `transcript`. `make_rule` is given a channel's width, and
        `make_lie` also the budget and whether the channel is partial.
        Rows are held in the models' `row_type`, and travel in it unless a codec shortens them.
        Only an algorithm that uses its `edges` has any.
        """
        self.edges = edges
        self._team, self._wiring, self._nodes, self._graphs = team, wiring, nodes, graphs
        self._owner, self.takes_mean, self.transcript = owner, takes_mean, transcript
        self._make_rule, self._make_lie, self.row_type = make_rule, make_lie, row_type
        self.takes_only_means, self.has_partial_channel = takes_mean and not graphs, False
        self.budget = Budget(team.ranks_on_host)  # For the whole round loop.
        self._rows = [Rows(len(nodes), *links.most_rows) for links in graphs]
        self.faults = Faults(wiring.faults, wiring.seed) if wiring.faults.any else None
        self.opened: list[OpenChannel] = []
        self._mean = Mean(team, wiring, nodes, transcript, row_type) if takes_mean else None
        self._lie_in_means = make_lie(self.budget, 0, False) if make_lie and takes_mean else None
        self._wide_means = 0
        self._mean_codec = cache(self._make_mean_codec)
        self._lockstep: Lockstep | None = None
        self._neighbourhoods: list[Neighbourhood] = []
        self._is_built = False

    def open(
        self,
        width: int,
        is_partial: bool = False,
        choice: CodecChoice = None,
        start: Array | None = None,
        name: str | None = None,
    ) -> Channel:
        wiring, keys = self._wiring, self._keys_of_next(width, choice)
        if start is not None and not (is_partial and np.shape(start) == (width,)):
            self.refuse(f"`start` is for a partial channel, and is one row of {width} numbers that all nodes share")
        if is_partial and self._graphs:
            wiring.check_partial_channel(self._owner)
            self.has_partial_channel = True
        meter, width, row_type = Meter(self._team.clock), int(width), self.row_type
        codec = make_codec(keys, width, wiring.seed, self._nodes, row_type)
        needed = table_bytes(wiring, self._rows, width, codec.row_bytes, is_partial, row_type)
        self.budget.add(needed, f"a channel of {width:,} numbers on one rank")
        if self.opened:
            self._budget_flights(width, codec.row_bytes, is_partial)
        routes = Routes()
        if self._graphs and wiring.is_queued(is_partial):
            lie = self._make_lie(self.budget, width, is_partial) if self._make_lie else None
            handling = Handling(keys.delay, self.faults, is_partial, self._make_rule(width), lie)
            routes = QueuedRoutes(self._graphs, width, meter, codec, handling, row_type)
            if start is not None:
                routes.assume_sent(start)
        elif self._graphs:
            shortening = None if is_verbatim(keys.codec, row_type) else codec
            routes = DirectRoutes(self._graphs, width, meter, shortening, row_type)
        return self._add(routes, (len(self._nodes), width), meter, codec.row_bytes, name, is_partial=is_partial)

    def open_edges(self, width: int, choice: CodecChoice = None) -> tuple[Channel, "EdgeRoutes", int]:
        """A channel whose arrays have a row for each edge, with its routes and the bytes of a row."""
        from dog_mpi.comm.routes.edges import EdgeRoutes

        keys, width = self._keys_of_next(width, choice), int(width)
        if (edges := self.edges) is None:
            self.refuse("edges")
        if self._make_lie:
            raise InputError(
                f"{self._owner} sends each neighbour a row of its own, and an attack replaces a node's one row; "
                "only liars.attack=labels can be simulated with it"
            )
        meter, row_type = Meter(self._team.clock), self.row_type
        codec = make_codec(keys, width, self._wiring.seed, edges.nodes, row_type)
        needed = edge_bytes(Rows(len(edges.nodes), *edges.most_rows), width, codec.row_bytes, row_type)
        self.budget.add(needed, f"{len(edges.nodes):,} edges with rows of {width:,} numbers on one rank")
        routes = EdgeRoutes(edges, width, meter, codec, is_verbatim(keys.codec, row_type), self.faults, row_type)
        channel = self._add(routes, (len(edges.nodes), width), meter, codec.row_bytes)
        return channel, routes, codec.row_bytes

    def _keys_of_next(self, width: int, choice: CodecChoice) -> GossipKeys:
        """Unless such a channel cannot be opened."""
        if self._is_built:
            self.refuse("late")
        if not (isinstance(width, int | np.integer) and width > 0 and len(self.opened) < MAX_CHANNELS):
            self.refuse(f"it may open up to {MAX_CHANNELS} channels, each with a whole, positive width, not {width!r}")
        return with_codec(self._wiring.gossip, choice)

    def _add(
        self,
        routes: Routes,
        shape: tuple[int, int],
        meter: Meter,
        row_bytes: int,
        name: str | None = None,
        is_partial: bool = False,
    ) -> Channel:
        keys, number = self._wiring.gossip, len(self.opened)
        if self.transcript:
            routes.record_in(self.transcript, number)
        channel = Channel(
            routes.in_turn if self._graphs else [],
            self._team.clock,
            shape,
            lambda *breach: self.refuse(on_channel(shape, routes.mixes, *breach)),
            every=keys.every,
            steps=keys.steps,
            number=number,
            partial=is_partial,
            row_type=self.row_type,
        )
        self.opened.append(OpenChannel(channel, routes, meter, row_bytes, name or f"channel {number}"))
        return channel

    def _budget_flights(self, width: int, row_bytes: int, is_partial: bool) -> None:
        needed = flight_bytes(self._wiring, self._rows, width, row_bytes, is_partial, self.row_type)
        advice = "lower gossip.delay or gossip.steps, or use more hosts" if self._wiring.gossip.delay else ADVICE
        self.budget.add(needed, "the exchanges in flight on one rank", advice)

    def build(self, algorithm: Callable[[], None]) -> None:
        """Call what makes the algorithm, which may open further channels, and may already take means."""
        team = self._team
        self._connect(self.opened)

        def build() -> None:
            try:
                algorithm()
            finally:
                self._is_built = True
            first, *further = self.opened
            if all(one.channel.width < first.channel.width for one in further):  # Or it may never use the first.
                self._budget_flights(first.channel.width, first.row_bytes, is_partial=False)

        try:
            team.on_all(build)
            self._connect(self.opened[1:])
        except JobError as error:
            if team.all_raised(error):
                self.close()
            raise
        if self._mean:
            self._mean.end_setup()

    def _connect(self, channels: list[OpenChannel]) -> None:
        team = self._team
        kinds = [(type(one.routes) is DirectRoutes, one.routes.mixes) for one in self.opened]
        if team.differs(hash((*kinds, *((one.channel.width, one.row_bytes) for one in self.opened)))):
            raise on_every_rank(self._error("all ranks must open the same channels"))
        if team.size == 1:
            return
        if self._lockstep is None:
            manner = self._wiring.gossip.persistent, self._wiring.is_point_to_point
            self._neighbourhoods = [Neighbourhood(team, links, *manner) for links in self._graphs]
            peers = {rank for links in self._graphs for rank in links.destinations}
            if self._graphs and self._wiring.endless_graph:
                peers = set(range(team.size))
            self._lockstep = Lockstep(team, peers, self._position, partial(self.refuse, "lockstep"))
        for one in channels:
            one.routes.connect(self._neighbourhoods)

    @property
    def talks_every(self) -> int | None:
        """The k for which something may travel in every k-th round. None if nothing ever does."""
        return 1 if self.takes_mean else self._wiring.gossip.every if self._graphs else None

    def uses(self) -> tuple[int, int]:
        """So far: the exchanges on all channels, and the means of rows as wide as the first channel's."""
        return sum(one.channel.exchanges for one in self.opened), self._wide_means

    def _make_mean_codec(self, width: int, name: str) -> Codec | None:
        keys = replace(self._wiring.gossip, codec=name)
        is_exact = is_verbatim(name, self.row_type)
        return None if is_exact else make_codec(keys, width, self._wiring.seed, self._nodes, self.row_type)

    def mean(self, values: Array, codec_name: str | None = None, out: Array | None = None) -> Array:
        if self._mean is None:
            self.refuse("mean")
        if self._is_built and not self._team.clock.is_in_round:
            self.refuse("idle mean")
        if np.ndim(values) != 2 or len(values) != len(self._nodes):
            self.refuse(f"mean takes one row for each of the {len(self._nodes)} hosted nodes, not {np.shape(values)}")
        if out is not None and not (out.shape == values.shape[1:] and out.dtype == self.row_type and out.flags.carray):
            self.refuse(f"the `out` of a mean must be one packed row of {values.shape[1]} {self.row_type} numbers")
        self._wide_means += values.shape[1] >= self.opened[0].channel.width
        codec = self._mean_codec(values.shape[1], codec_name or self._wiring.gossip.codec)
        return self._mean(self._lie_in_means.as_sent(values) if self._lie_in_means else values, codec, out)

    # The rules

    def _error(self, rule: str, why: str = "") -> ContractError:
        round = f" in round {self._team.clock.round}" if self._team.clock.is_in_round else ""
        return ContractError(f"{self._owner} breaks a rule{round}: {BREACHES.get(rule, rule)}{why and ', '}{why}")

    def refuse(self, rule: str, why: str = "") -> NoReturn:
        raise self._error(rule, why)

    def check_mixed(self) -> None:
        """After the last of some rounds, which no later call on a channel would check."""
        for one in self.opened:
            if self.takes_only_means and one.channel.sent_in:
                self.refuse("graph")
            if one.channel.is_pending:
                self.refuse("unmixed" if one.routes.mixes else EDGE_PAIRING)

    def _users(self) -> list[Channel | Mean]:
        return [*([self._mean] if self._mean else []), *(one.channel for one in self.opened)]

    def _senders(self) -> list[Neighbourhood | Mean]:
        return [*self._neighbourhoods, *([self._mean] if self._mean else [])]

    def _position(self) -> list[int]:
        clock = self._team.clock
        is_between_rounds = self._is_built and not clock.is_in_round
        return [2 * clock.round + is_between_rounds, *(user.exchanges for user in self._users())]

    def signature(self) -> int:
        """Between rounds, it is the same on all ranks that have made the same exchanges."""
        return hash(tuple((user.exchanges, user.round_sum) for user in self._users())) >> 2

    # Counters and checkpoints

    def notes(self) -> list[str]:
        """For a run's summary, on a use of the channels that was hardly meant."""
        if self._graphs and self._wiring.gossip.every > 1 and not any(user.exchanges for user in self._users()):
            return ["nothing travelled: gossip.every skipped every round in which the algorithm sent"]
        return []

    @property
    def meters(self) -> list[Meter]:
        return [*(one.meter for one in self.opened), *([self._mean.meter] if self._mean else [])]

    def counts(self) -> Counts:
        return Counts(
            [(meter.messages, meter.bytes) for meter in self.meters],
            sum(int(one.routes.lost_messages) for one in self.opened),
            [sent for sender in self._senders() for sent in sender.sent() if sent.messages],
        )

    def provenance(self) -> dict[str, str | bool | None]:
        """How rows have travelled to and from this rank's neighbours, for a run's summary."""
        used = [exchange for one in self._neighbourhoods for exchange in one.exchanges if exchange.is_used]
        names = {"point-to-point" if exchange.is_point_to_point else "neighbourhood" for exchange in used}
        return {
            "transport": "both" if len(names) > 1 else min(names, default=None),
            "persistent_collectives": any(one.is_persistent and not one.is_point_to_point for one in used),
        }

    def save(self) -> dict[str, Array]:
        return {
            f"{number}.{name}": array
            for number, one in enumerate(self.opened)
            for name, array in ({"exchanges": np.array(one.channel.exchanges)} | one.routes.save()).items()
        }

    def restore(self, saved: dict[str, Array]) -> None:
        """All ranks call it together. A channel of which nothing was saved stays as it is."""
        for neighbourhood in self._neighbourhoods:
            neighbourhood.count_as("setup")
        for number, one in enumerate(self.opened):
            if own := under(f"{number}.", saved):
                one.channel.exchanges = int(own.pop("exchanges"))
                one.routes.restore(own)
        for neighbourhood in self._neighbourhoods:
            neighbourhood.count_as(None)

    def close(self) -> None:
        for one in self._neighbourhoods:  # First, since only the lockstep ends a wait for a send that nobody matches.
            one.close()
        if self._lockstep:
            self._lockstep.close([np.iinfo(np.int64).max, *self._position()[1:]])
