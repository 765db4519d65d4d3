"""What tells one run of a sweep from another, and the name of its folder."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from dog_mpi import results
from dog_mpi.config import Config
from dog_mpi.config.keys import Trait, significant
from dog_mpi.config.schema import as_list
from dog_mpi.data.shards.format import MANIFEST
from dog_mpi.data.shards.origin import file_checksum
from dog_mpi.experiments.sweep.store import Task
from dog_mpi.kernels import KERNELS
from dog_mpi.support.files import digest
from dog_mpi.support.plugins import IN_MEMORY, code_checksum, is_plugin

KNOWN_BY_CONTENT = ("data.path", "data.test", "network.path")
LONGEST_WORD = 32
LONGEST_DESCRIPTION = 150  # In bytes, of the 255 that a name may have.


class InputChecksums:
    """The checksums of the files and the code that a config names."""

    def __init__(self, config: Config, node_files: list[float]) -> None:
        data = config.data
        paths = [str(Path(data.paths[0]) / MANIFEST)] if data.source == "shards" else data.paths
        paths = [path for path in [*paths, *as_list(data.test)] if "{node" not in path]
        others = [config.regret.comparator, config.model.start, config.network.path]
        texts = [value for value in config.model.options.values() if isinstance(value, str)]
        named_files = list(filter(os.path.isfile, texts))  # Such as a file of pretrained weights.
        self.files = list(map(file_checksum, [*paths, *as_list(config.topology.path)]))
        self._others = list(map(_code_version, plugins_of(config)))
        self._others += map(file_checksum, filter(None, [*others, *named_files]))
        if config.start_from:
            summaries = [Path(config.start_from) / name for name in (results.SUMMARY, results.STOPPED)]
            self._others += [file_checksum(str(path)) for path in summaries if path.exists()]
        self.node_files = node_files

    def digest_of(self, config: Config, release: str) -> str:
        """Equal for configs that give the same result on the same seed, if their plugins' files are unchanged."""
        keys = significant(config, Trait.RESULT)
        keys = {name: value for name, value in keys.items() if name not in (*KNOWN_BY_CONTENT, "seed")}
        counts = [len(config.data.paths), len(as_list(config.data.test))]
        return digest([keys, counts, self.files, self._others, self.node_files, KERNELS, release])


def run_digest(of_config: str, task: Task) -> str:
    return digest([of_config, task.config.seed, task.ranks, task.repeat, task.exclusive])


def plugins_of(config: Config) -> list[str]:
    return list(filter(is_plugin, config.code_names.values()))


def _code_version(plugin: str) -> str:
    """Code in memory may use any variable of its notebook, so no checksum shows that it still does the same."""
    return os.urandom(8).hex() if plugin.startswith(IN_MEMORY) else code_checksum(plugin)


def describe_point(values: Mapping[str, object]) -> str:
    """Such as `beta-0.1_dog_step-0.3`. It holds nothing that a shell or a file system would take for more than text."""
    words = []
    for key, value in values.items():
        name = "step" if key == "step.size" else key.rpartition(".")[2]
        text = value.rpartition(":")[2].rpartition("/")[2] if isinstance(value, str) else f"{name}-{value}"
        words.append(re.sub(r"[^\w.]+", "-", text).strip("-._")[:LONGEST_WORD])
    return "_".join(filter(None, words)).encode()[:LONGEST_DESCRIPTION].decode(errors="ignore")
