"""How much an algorithm uses each of its channels: as a run counted it, or else as it may be assumed."""

import math
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from dog_mpi.comm.codecs import make_codec
from dog_mpi.config import ResolvedConfig
from dog_mpi.config.resolve import resolve
from dog_mpi.config.schema import AlgorithmKeys, FaultKeys
from dog_mpi.engine.round.statistics import CHANNEL as STATISTICS
from dog_mpi.engine.round.statistics import codec_of_statistics
from dog_mpi.errors import InputError
from dog_mpi.experiments.projection.rehearsal import LoneChannel, ModelSize, Rehearsal
from dog_mpi.graphs.layout import times_used
from dog_mpi.graphs.topologies import build_mixing_graph
from dog_mpi.learning.rules import rule_class
from dog_mpi.results import read_identity
from dog_mpi.results.reading import Result
from dog_mpi.support.plugins import is_plugin


class Usage(NamedTuple):
    """Of one channel, or of the mean over all nodes."""

    row_bytes: float
    sends: float = 1  # In a round in which it may talk.
    share: float = 1  # Of the nodes, that take part in a send.
    is_partial: bool = False
    split_bytes: int = 0  # Those of one number, if it is a mean of whose columns each rank adds up a share.
    is_by_edge: bool = False  # Whether each edge carries a row of its own.


def model_of(run: Result) -> ModelSize:
    """A user's own loop has no features."""
    identity, features = read_identity(run.folder), run.summary["features"] or 0
    shapes = identity["layer_shapes"] and list(map(tuple, identity["layer_shapes"]))
    row_type = np.dtype(identity["row_type"])
    return ModelSize(features, run.summary["parameters"], row_type, identity["statistics"], shapes)


def statistics_bytes(config: ResolvedConfig, model: ModelSize, graph: dict[str, Any]) -> int:
    """Of the row in which a module's running statistics travel, after the algorithm's own. It is 0 if none do."""
    is_judged = rule_class(config.gossip.rule).keeps_records and graph["name"] != "all-reduce"
    if is_judged or not (model.statistics and config.model.mix_statistics):
        return 0
    keys = replace(config.gossip, codec=codec_of_statistics(config.gossip.codec))
    width = model.statistics + (graph["kind"] == "directed" or is_plugin(config.topology.name))
    return make_codec(keys, width, config.seed, np.arange(0), model.row_type).row_bytes


def share_of_links_up(faults: FaultKeys) -> float:
    return (1 - faults.link_failure) * (1 - faults.node_downtime) ** 2


def assumed_usage(rehearsal: Rehearsal, takes_mean: bool, statistics: int) -> list[Usage]:
    """Only an algorithm with further channels is played, since it may leave the first one idle."""
    if takes_mean or len(rehearsal.channels) == 1:
        return [Usage(rehearsal.channels[0].row_bytes), Usage(statistics)]
    pairs = zip(rehearsal.channels, rehearsal.sends_per_round(), strict=True)
    usages = [Usage(one.row_bytes, sends, is_partial=one.is_partial, is_by_edge=one.is_by_edge) for one, sends in pairs]
    return [*usages, Usage(statistics, rehearsal.busy_share)]


def counted_usage(run: Result, algorithm: AlgorithmKeys, rehearsal: Rehearsal, statistics: int) -> list[Usage] | None:
    """With the rehearsal's sizes of rows. None if the run shows nothing of what the algorithm sends."""
    summary, ran = run.summary, resolve(run.config)
    traffic, channels = summary["communication"], rehearsal.channels
    is_same = (ran.algorithm.name, ran.algorithm.options) == (algorithm.name, algorithm.options)
    if not (is_same and traffic["channels"] and traffic["model_messages"]):
        return None
    if summary["graph"]["name"] == "all-reduce":
        return _counted_means(run, ran, channels[0].row_bytes, statistics, _talking_rounds(run, rehearsal.sends_every))
    counts = [channel["messages"] for channel in traffic["channels"]]
    if traffic["channels"][-1]["name"] != STATISTICS:  # The round loop opens it, and not the algorithm.
        counts.append(max(counts))
    if len(counts) != len(channels) + 1:
        raise InputError(
            f"the run used {len(counts) - 1} channels, but {ran.algorithm.name} opens {len(channels)} here; "
            "make a short run with this code and setting, and project from that"
        )
    channels = [*channels, LoneChannel(0, statistics, is_partial=False)]
    links = _messages_in_each_turn(run, ran)
    talking_rounds = _talking_rounds(run, math.lcm(ran.gossip.every, rehearsal.sends_every))
    usages = []
    for channel, messages in zip(channels, counts, strict=True):
        exchanges = _exchanges_for(messages / share_of_links_up(ran.faults), links)
        if channel.is_partial:
            headers = _header_exchanges(run) / sum(one.is_partial for one in channels)
            exchanges = max(round(headers), math.ceil(exchanges)) if headers else _whole(exchanges, talking_rounds)
            share = messages / max(1, int(np.dot(times_used(exchanges, len(links)), links)))
            usages.append(Usage(channel.row_bytes, exchanges / talking_rounds, share, is_partial=True))
        else:
            sends = exchanges / (talking_rounds * ran.gossip.steps)
            usages.append(Usage(channel.row_bytes, sends, is_by_edge=channel.is_by_edge))
    return usages


def _talking_rounds(run: Result, every: int) -> int:
    earlier = run.summary["earlier_rounds"]
    return max(1, (earlier + run.summary["rounds"]) // every - earlier // every)


def _counted_means(
    run: Result, ran: ResolvedConfig, row_bytes: int, statistics: int, talking_rounds: int
) -> list[Usage]:
    """The run's count also holds a mean of any statistics for each round in which the algorithm took one."""
    summary, model = run.summary, model_of(run)
    in_a_mean = 2 * (ran.nodes - 1) * talking_rounds
    means, size = (summary["communication"][name] / in_a_mean for name in ("model_messages", "model_bytes"))
    had = statistics_bytes(ran, model, summary["graph"])
    busy_rounds = min(1, means / 2 if had else means)
    means, size = means - busy_rounds * bool(had), size - busy_rounds * had
    usual = Rehearsal(ran, model, summary["rho"]).channels[0].row_bytes
    return [Usage(size / means * row_bytes / usual, means), Usage(statistics, busy_rounds)]


def _messages_in_each_turn(run: Result, ran: ResolvedConfig) -> list[int]:
    """The summary is enough for a single graph, whose file may be gone by now."""
    graph = run.summary["graph"]
    if graph["turns"] == 1:
        return [round(graph["degree"]["mean"] * ran.nodes)]
    return build_mixing_graph(ran.topology, ran.nodes, ran.seed).links


def _exchanges_for(messages: float, links: list[int]) -> float:
    """How many exchanges among all nodes make so many messages."""
    cycles, rest = divmod(messages, sum(links))
    return cycles * len(links) + float(np.interp(rest, np.cumsum([0, *links]), np.arange(len(links) + 1)))


def _header_exchanges(run: Result) -> int:
    """Of all partial channels. It is 0 where the ledger cannot tell: on one rank, and on a changing graph."""
    headers = run.traffic["messages"][run.traffic["purpose"] == "headers"]
    return int(headers.max(initial=0)) if run.summary["graph"]["turns"] == 1 else 0


def _whole(exchanges: float, rounds: int) -> int:
    """At least so many exchanges, and equally many in each round."""
    return math.ceil(exchanges / rounds) * rounds
