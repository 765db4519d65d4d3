"""Fills in the defaults that depend on other keys, and refuses keys that contradict each other."""

import os
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dog_mpi.config.keys import KEYS
from dog_mpi.config.schema import SYNTHETIC_FEATURES, SYNTHETIC_ROUNDS, Config, Data, Source, as_list
from dog_mpi.errors import InputError
from dog_mpi.plugins import is_plugin

# A key, the key that decides whether it matters, and the values for which it does.
_USED_BY = {
    "data.beta": ("data.source", ["synthetic"]),
    "data.variance": ("data.source", ["synthetic"]),
    **{f"data.{key}": ("data.source", ["file"]) for key in ("label", "split", "columns", "drop", "categories")},
    **{f"data.{key}": ("data.source", ["file", "shards"]) for key in ("standardize", "intercept")},
    "data.positive": ("data.source", ["file", "shards", "python"]),
    "data.stochastic_share": ("data.split", ["cluster"]),
    "data.alpha": ("data.split", ["dirichlet"]),
    "data.split_column": ("data.split", ["column"]),
    "topology.degree": ("topology.name", ["random-regular", "watts-strogatz", "erdos-renyi"]),
    "topology.rewire": ("topology.name", ["watts-strogatz"]),
    "topology.probability": ("topology.name", ["erdos-renyi"]),
    "topology.rows": ("topology.name", ["torus"]),
    "algorithm.consensus": ("algorithm.name", ["choco"]),
    "gossip.keep": ("gossip.codec", ["top-k"]),
    "gossip.bits": ("gossip.codec", ["quantize"]),
    "step.size": ("step.schedule", ["constant", "inverse-sqrt"]),
}


def resolve(config: Config) -> Config:
    """The config with its source named and its paths absolute, so that it repeats the run from any folder."""
    data = _resolve_data(config.data)
    topology = replace(config.topology, path=_absolute(config.topology.path))
    if (topology.name == "file") != bool(topology.path):
        raise InputError("a graph from a file needs both topology.name=file and topology.path")
    if topology.name != "file" and (topology.directed or topology.weights == "file"):
        raise InputError("topology.directed and topology.weights=file need topology.name=file")
    if data.is_private:
        topology = replace(topology, placement="blocks")  # Users must know which host opens which node's data.
    config = replace(
        config,
        rounds=config.rounds or (SYNTHETIC_ROUNDS if data.source == "synthetic" else None),
        data=data,
        topology=topology,
        loss=replace(config.loss, name=_code_name(config.loss.name)),
        algorithm=replace(config.algorithm, name=_code_name(config.algorithm.name)),
    )
    _check_regret(config)
    return config


def unused_keys(config: Config) -> list[str]:
    """Remarks on keys that were changed to no effect. They are no error: sweeps and overrides leave them behind."""
    defaults = Config()
    return [
        f"{name} has no effect with {switch}={KEYS[switch].value_in(config)}"
        for name, (switch, users) in _USED_BY.items()
        if KEYS[name].value_in(config) != KEYS[name].value_in(defaults) and KEYS[switch].value_in(config) not in users
    ]


def _resolve_data(data: Data) -> Data:
    source: Source = "python" if data.stream else "file" if data.path else "synthetic"
    if source == "file" and Path(data.paths[0]).expanduser().is_dir():
        source = "shards"
    on_disk = ("file", "shards")
    if data.source in on_disk and not data.path:
        raise InputError(f"data.source={data.source} needs data.path")
    if data.source == "python" and not data.stream:
        raise InputError("data.source=python needs data.stream=module:function")
    if (data.stream and data.path) or (data.source == "synthetic" and source != "synthetic"):
        raise InputError("data.source, data.path and data.stream name different sources; keep one")
    if source == "shards" and len(data.paths) > 1:
        raise InputError(f"data.path takes several files, but only one folder of shards such as {data.paths[0]}")
    if data.test and source not in on_disk:
        raise InputError("data.test needs training data from files, whose columns it follows")
    if data.has_node_files and data.split != "round-robin":
        raise InputError(f"data.split={data.split} deals one file; with {{node}} in data.path each node has its own")
    if data.split == "column" and data.split_column is None:
        raise InputError("data.split=column needs data.split_column")
    return replace(
        data,
        source=source,
        features=data.features or (SYNTHETIC_FEATURES if source == "synthetic" else None),
        path=_absolute(data.path),
        test=_absolute(data.test),
        cache=_absolute(data.cache),
        stream=data.stream and _code_name(data.stream),
    )


def _check_regret(config: Config) -> None:
    data, regret = config.data, config.regret
    if regret.budgets and config.loss.l2 == 0:
        raise InputError("regret.path_budget needs loss.l2 > 0: the certified gap rests on strong convexity")
    if regret.budgets and data.is_private and not regret.allow_disclosure:
        raise InputError(
            "dynamic regret shows rank 0 sums over single rounds, from which private samples can be recovered; "
            "read docs/privacy.md, then set regret.allow_disclosure=true"
        )
    if regret.independent_draws and data.source != "synthetic":
        raise InputError("regret.independent_draws needs synthetic data, which can be drawn afresh")


def _absolute(paths: Any) -> Any:
    found = [os.path.normpath(Path(path).expanduser().absolute()) for path in as_list(paths)]
    return found if isinstance(paths, list) else found[0] if found else None


def _code_name(name: str) -> str:
    if not is_plugin(name):
        return name.strip().lower().replace("_", "-")
    source, _, attribute = name.rpartition(":")
    return f"{_absolute(source)}:{attribute}" if source.endswith(".py") else name
