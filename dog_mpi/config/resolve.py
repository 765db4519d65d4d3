"""Fills in the defaults that depend on other keys."""

import re
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import asdict, replace

from dog_mpi.config.paths import absolute, check_home, code_name
from dog_mpi.config.refusals import refuse_conflicts
from dog_mpi.config.schema import MAX_NODES, Config, ResolvedConfig
from dog_mpi.config.schema.data import Data, SourceName
from dog_mpi.errors import InputError


def resolve(
    config: Config, default_nodes: Callable[[Config], int] = lambda config: 1, ranks: int | None = None
) -> ResolvedConfig:
    """The config with its source named and its paths absolute, so that it repeats the run from any folder.

    Unless the config gives `nodes`, `default_nodes` is asked for them, once all other keys are resolved.
    `nodes_per_rank` turns into the `nodes` of so many `ranks`, so that a resume or a repeat keeps them on any ranks.
    """
    if config.nodes_per_rank and not ranks:
        raise InputError("nodes_per_rank needs a number of ranks, and there is none here; give nodes instead")
    check_home(config.data.path, config.data.test, config.data.cache, config.topology.path, config.network.path)
    data = _resolved_data(config.data)
    topology = replace(config.topology, name=code_name(config.topology.name), path=absolute(config.topology.path))
    if re.fullmatch(r"0 ?[a-z]*", str(data.label_delay)):  # It differs from none only in overruling an earlier run's.
        data = replace(data, label_delay=0 if config.start_from else None)
    if data.is_per_site or data.has_node_test_files:
        topology = replace(topology, placement="blocks")  # Users must know which host opens which node's data.
    config = replace(
        config,
        rounds=config.generated_rounds if data.is_generated else config.rounds,
        start_from=absolute(config.start_from),
        data=data,
        model=replace(config.model, name=code_name(config.model.name), start=absolute(config.model.start)),
        loss=replace(config.loss, name=code_name(config.loss.name)),
        topology=topology,
        algorithm=replace(config.algorithm, name=code_name(config.algorithm.name)),
        step=replace(config.step, schedule=code_name(config.step.schedule)),
        domain=replace(config.domain, name=code_name(config.domain.name)),
        regret=replace(config.regret, comparator=absolute(config.regret.comparator)),
        gossip=replace(config.gossip, codec=code_name(config.gossip.codec), rule=code_name(config.gossip.rule)),
        liars=replace(config.liars, nodes=sorted(set(config.liars.nodes)), attack=code_name(config.liars.attack)),
        network=replace(config.network, path=absolute(config.network.path)),
        output=replace(config.output, predictions=absolute(config.output.predictions)),
    )
    refuse_conflicts(config)
    if config.nodes is None:
        nodes = _nodes_on(ranks or 1, config.nodes_per_rank) or len(data.sites or []) or default_nodes(config)
        config = replace(config, nodes=nodes, nodes_per_rank=None)
        refuse_conflicts(config)
    return ResolvedConfig(**asdict(config))


def _nodes_on(ranks: int, nodes_per_rank: int | None) -> int:
    if (nodes := ranks * (nodes_per_rank or 0)) > MAX_NODES:
        raise InputError(
            f"nodes_per_rank={nodes_per_rank} makes {nodes:,} nodes on {ranks:,} ranks; the limit is {MAX_NODES:,}"
        )
    return nodes


def _resolved_data(data: Data) -> Data:
    data = replace(data, source=_source(data))
    return replace(
        data,
        features=data.generated_features if data.is_generated else data.features,
        path=absolute(data.path),
        test=absolute(data.test),
        cache=absolute(data.cache),
        stream=data.stream and code_name(data.stream),
    )


def _source(data: Data) -> SourceName:
    """One that the other keys contradict is kept, to be refused."""
    if data.path and data.source in (None, "file", "shards"):
        return "shards" if Path(absolute(data.paths[0])).is_dir() else "file"
    return data.source or ("python" if data.stream else "synthetic")
