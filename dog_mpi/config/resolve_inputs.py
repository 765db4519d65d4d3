"""The defaults and checks of the keys that name the data, the graph and the physical network."""

import os
import re
from pathlib import Path

from msgspec.structs import replace

from dog_mpi.config.paths import absolute, code_name
from dog_mpi.config.schema import Config, as_list
from dog_mpi.config.schema.data import Data, SourceName
from dog_mpi.errors import InputError


def resolve_inputs(config: Config) -> Config:
    for paths in (config.data.path, config.data.test, config.data.cache, config.topology.path, config.network.path):
        for path in as_list(paths):
            if os.path.expanduser(path).startswith("~"):  # noqa: PTH111 - Path.expanduser raises instead
                raise InputError(f"{path} begins with no user's home folder; for a file of that name, write ./{path}")
    data = _resolve_data(config.data)
    if re.fullmatch(r"0 ?[a-z]*", str(data.label_delay)):  # It differs from none only in overruling an earlier run's.
        data = replace(data, label_delay=0 if config.start_from else None)
    topology = replace(config.topology, path=absolute(config.topology.path))
    if (topology.name == "file") != bool(topology.path):
        raise InputError("a graph from a file needs both topology.name=file and topology.path")
    if topology.name != "file" and (topology.directed or topology.weights == "file"):
        raise InputError("topology.directed and topology.weights=file need topology.name=file")
    network = replace(config.network, path=absolute(config.network.path))
    if topology.name == "spanning-tree" and not network.path:
        raise InputError("topology.name=spanning-tree needs network.path, the physical network that it is built from")
    for key in ("format", "header", "unit", "round_trip", "estimate_places"):
        if not network.path and getattr(network, key) is not None:
            raise InputError(f"network.{key} describes a file, and so needs network.path")
    if data.label_delay and config.scoring == "after-update":
        raise InputError(
            "scoring=after-update needs each label in its own round, so it cannot go with data.label_delay"
        )
    if data.is_per_site or data.has_node_test_files:
        topology = replace(topology, placement="blocks")  # Users must know which host opens which node's data.
    rounds = config.generated_rounds if data.is_generated else config.rounds
    return replace(config, rounds=rounds, data=data, topology=topology, network=network)


def _resolve_data(data: Data) -> Data:
    generator: SourceName = "drift" if data.source == "drift" else "synthetic"
    source: SourceName = "python" if data.stream else "file" if data.path else generator
    if source == "file" and Path(absolute(data.paths[0])).is_dir():
        source = "shards"
    on_disk = ("file", "shards")
    if data.source in on_disk and not data.path:
        raise InputError(f"data.source={data.source} needs data.path")
    if data.source == "python" and not data.stream:
        raise InputError("data.source=python needs data.stream=module:function")
    if (data.stream and data.path) or (data.is_generated and source != generator):
        raise InputError("data.source, data.path and data.stream name different sources; keep one")
    if source == "shards" and len(data.paths) > 1:
        raise InputError(f"data.path takes several files, but only one folder of shards such as {data.paths[0]}")
    if data.test and source not in on_disk:
        raise InputError("data.test needs training data from files, whose columns it follows")
    if data.has_node_files and data.split != "round-robin":
        raise InputError(f"data.split={data.split} deals one file; with {{node}} in data.path each node has its own")
    if data.split == "column" and data.split_column is None:
        raise InputError("data.split=column needs data.split_column")
    if (data.time or data.tick) and source not in on_disk:
        raise InputError("data.time and data.tick need data from files; a Python stream yields None to sit a round out")
    if data.tick and not data.time and source == "file":
        raise InputError("data.tick needs data.time, the column of time stamps")
    if data.tick and data.batch > 1:
        raise InputError("with data.tick, a node's rows in a tick are its batch; leave data.batch at 1")
    _check_passes(data, source in on_disk)
    _check_validation(data, source in on_disk)
    return replace(
        data,
        source=source,
        features=data.generated_features if source == generator else data.features,
        path=absolute(data.path),
        test=absolute(data.test),
        cache=absolute(data.cache),
        stream=data.stream and code_name(data.stream),
    )


def _check_passes(data: Data, has_files: bool) -> None:
    if data.passes > 1 and not has_files:
        raise InputError(
            "data.passes needs data from files; generated data and Python streams have no stored rows to shuffle"
        )
    if data.passes > 1 and data.tick:
        raise InputError("data.passes cannot go with data.tick: on a clock, a row is played once, at its own time")


def _check_validation(data: Data, has_files: bool) -> None:
    if data.validation and not has_files:
        raise InputError(
            "data.validation needs data from files; generated data and Python streams have no stored rows to hold out"
        )
    if data.validation and data.test:
        raise InputError(
            "a run has one held-out set, so data.test and data.validation cannot go together; "
            "tune with data.validation and data.test=null, then run again with data.test"
        )
    if data.validation and data.tick:
        raise InputError(
            "data.validation cannot go with data.tick: the models would learn from the rows just before and after "
            "each held-out one, which flatters its score; put the latest rows in a file for data.test"
        )
