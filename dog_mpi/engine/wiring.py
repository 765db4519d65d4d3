"""From the config to each rank's nodes, gossip handle and algorithm."""

import os
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dog_mpi.arrays import Array
from dog_mpi.comm.codecs import Codec, make_codec
from dog_mpi.comm.everyone import AllReduce, CodedMean
from dog_mpi.comm.exchange import Neighbourhood
from dog_mpi.comm.gossip import CodedGossip, ExactGossip, Gossip, ScheduledGossip
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.errors import InputError
from dog_mpi.kernels import Stopwatch
from dog_mpi.learning.algorithms import Algorithm, find_algorithm
from dog_mpi.learning.algorithms.dog import Dog
from dog_mpi.network.links import Links

if TYPE_CHECKING:
    from dog_mpi.engine.layout import Layout

MODEL_COPIES = 4  # Models, gradient, samples and the mixing table, at the least.


class Seat(NamedTuple):
    """What one rank needs to know of the layout."""

    nodes: Array
    turns: list[Links]
    rho: float | None


def take_seats(team: Team, config: Config) -> "tuple[Seat, Layout | None]":
    """This rank's seat and, on rank 0, the whole layout."""

    def plan() -> "tuple[Layout, list[Seat]]":
        from dog_mpi.engine.layout import plan_layout  # Workers are spared SciPy.

        layout, hosted, links = plan_layout(config, team.size)
        return layout, [Seat(nodes, own, layout.rho) for nodes, own in zip(hosted, links, strict=True)]

    layout, seats = team.on_root(plan) or (None, None)
    return team.scatter(seats), layout


class Wiring(NamedTuple):
    algorithm: Algorithm
    gossip: Gossip
    row_bytes: int  # Of one message.
    is_plain: bool  # DOG on one graph, exact, in every round: the gradient goes nowhere but to the mixer.
    stopwatch: Stopwatch  # The one that the gossip's waits go to.


def wire(team: Team, config: Config, seat: Seat, parameters: int) -> Wiring:
    def prepare() -> tuple[type[Algorithm], dict[str, Any], Codec]:
        _check_memory(len(seat.nodes), parameters)
        kind, options = find_algorithm(config.algorithm)
        return kind, options, make_codec(config.gossip, parameters + kind.extra_columns, config.seed, seat.nodes)

    kind, options, codec = team.on_all(prepare)
    is_plain = kind is Dog and len(seat.turns) == 1 and config.gossip.every == 1 and config.gossip.codec == "none"
    gossip = _connect(team, config, seat, kind.talks_to, parameters + kind.extra_columns, codec)
    models = np.zeros((len(seat.nodes), parameters))
    if is_plain and len(models) == 1 and isinstance(gossip, ExactGossip):
        models = gossip.own  # Nothing else is ever sent, and no other hosted node needs the old model.
    return Wiring(kind(models, gossip, **options), gossip, codec.row_bytes, is_plain, team.stopwatch)


def _connect(team: Team, config: Config, seat: Seat, talks_to: str, width: int, codec: Codec) -> Gossip:
    assert config.nodes is not None
    is_exact = config.gossip.codec == "none"
    if talks_to == "nobody":
        return Gossip()
    if talks_to == "everyone":
        return AllReduce(team, config.nodes) if is_exact else CodedMean(team, config.nodes, codec, len(seat.nodes))
    turns: list[Gossip] = []
    for links in seat.turns:
        others = Neighbourhood(team, links, config.gossip.persistent) if team.size > 1 else None
        turns.append(ExactGossip(links, width, others) if is_exact else CodedGossip(links, width, others, codec))
    if len(turns) == 1 and config.gossip.every == 1:
        return turns[0]
    return ScheduledGossip(turns, Gossip(), config.gossip.every)


def _check_memory(hosted: int, parameters: int) -> None:
    needed, present = 8 * MODEL_COPIES * hosted * parameters, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > present:
        raise InputError(
            f"{hosted:,} nodes of {parameters:,} parameters on one rank need {needed / 1e9:,.0f} GB, "
            f"and this host has {present / 1e9:,.0f} GB; use fewer nodes or more hosts"
        )
