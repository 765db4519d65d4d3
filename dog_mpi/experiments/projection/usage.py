"""How much an algorithm uses each of its channels: as a run counted it, or else as it may be assumed."""

import math
from typing import NamedTuple

import numpy as np

from dog_mpi.config import ResolvedConfig
from dog_mpi.config.resolve import resolve
from dog_mpi.config.schema import AlgorithmKeys, FaultKeys
from dog_mpi.engine.round.statistics import CHANNEL as STATISTICS
from dog_mpi.errors import InputError
from dog_mpi.experiments.projection.rehearsal import LoneChannel, ModelSize, Rehearsal
from dog_mpi.graphs.layout import times_used
from dog_mpi.graphs.topologies import build_mixing_graph
from dog_mpi.results import read_identity
from dog_mpi.results.reading import Result


class Usage(NamedTuple):
    """Of one channel, or of the mean over all nodes."""

    row_bytes: float
    sends: float = 1  # In a round in which it may talk.
    share: float = 1  # Of the nodes, that take part in a send.
    is_partial: bool = False


def model_of(run: Result) -> ModelSize:
    """A user's own loop has no features."""
    row_type = np.dtype(read_identity(run.folder)["row_type"])
    return ModelSize(run.summary["features"] or 0, run.summary["parameters"], row_type)


def share_of_links_up(faults: FaultKeys) -> float:
    return (1 - faults.link_failure) * (1 - faults.node_downtime) ** 2


def assumed_usage(rehearsal: Rehearsal, takes_mean: bool) -> list[Usage]:
    """Only an algorithm with further channels is played, since it may leave the first one idle."""
    if takes_mean or len(rehearsal.channels) == 1:
        return [Usage(rehearsal.channels[0].row_bytes)]
    pairs = zip(rehearsal.channels, rehearsal.sends_per_round(), strict=True)
    return [Usage(channel.row_bytes, sends, is_partial=channel.is_partial) for channel, sends in pairs]


def counted_usage(run: Result, algorithm: AlgorithmKeys, rehearsal: Rehearsal) -> list[Usage] | None:
    """With the rehearsal's sizes of rows. None if the run shows nothing of what the algorithm sends."""
    summary, ran = run.summary, resolve(run.config)
    traffic, channels = summary["communication"], rehearsal.channels
    is_same = (ran.algorithm.name, ran.algorithm.options) == (algorithm.name, algorithm.options)
    if not (is_same and traffic["channels"] and traffic["model_messages"]):
        return None
    if summary["graph"]["name"] == "all-reduce":
        usual = Rehearsal(ran, model_of(run), summary["rho"]).channels[0].row_bytes
        row_bytes = traffic["model_bytes"] / traffic["model_messages"] * channels[0].row_bytes / usual
        return [Usage(row_bytes, traffic["model_messages"] / (2 * (ran.nodes - 1) * summary["rounds"]))]
    counts = [channel["messages"] for channel in traffic["channels"]]
    if (last := traffic["channels"][-1])["name"] == STATISTICS:  # The round loop opens it, and not the algorithm.
        channels = [*channels, LoneChannel(0, last["bytes"] // max(last["messages"], 1), is_partial=False)]
    if len(counts) != len(channels):
        raise InputError(
            f"the run used {len(counts)} channels, but {ran.algorithm.name} opens {len(channels)} here; "
            "make a short run with this code and setting, and project from that"
        )
    earlier, every, links = summary["earlier_rounds"], ran.gossip.every, _messages_in_each_turn(run, ran)
    talking_rounds = max(1, (earlier + summary["rounds"]) // every - earlier // every)
    usages = []
    for channel, messages in zip(channels, counts, strict=True):
        exchanges = _exchanges_for(messages / share_of_links_up(ran.faults), links)
        if channel.is_partial:
            headers = _header_exchanges(run) / sum(one.is_partial for one in channels)
            exchanges = max(round(headers), math.ceil(exchanges)) if headers else _whole(exchanges, talking_rounds)
            share = messages / max(1, int(np.dot(times_used(exchanges, len(links)), links)))
            usages.append(Usage(channel.row_bytes, exchanges / talking_rounds, share, is_partial=True))
        else:
            usages.append(Usage(channel.row_bytes, exchanges / (talking_rounds * ran.gossip.steps)))
    return usages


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
