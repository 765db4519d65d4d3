"""What tells one run of a sweep from another, and the name of its folder."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from dog_mpi import results
from dog_mpi.config import Config
from dog_mpi.config.keys import KEYS, Trait, significant
from dog_mpi.config.schema import as_list
from dog_mpi.data.shards.format import MANIFEST
from dog_mpi.data.shards.origin import file_checksum
from dog_mpi.kernels import KERNELS
from dog_mpi.support.files import digest
from dog_mpi.support.plugins import IN_MEMORY, code_checksum, is_plugin

# The runs of these releases have the results that this one would give them, but for those that `_was_corrected` names.
FIRST_FORMAT_RELEASE, SECOND_FORMAT_RELEASE = "0.1.0", "0.2.0"
CORRECTING_RELEASE = "0.3.0"
GUARDING_RELEASE = "0.7.0"  # It changed the results that `_is_guarded` and `_is_revised` name.
KNOWN_BY_CONTENT = ("data.path", "data.test", "network.path")
LONGEST_WORD = 32
LONGEST_DESCRIPTION = 150  # In bytes, of the 255 that a name may have.


class InputChecksums:
    """The checksums of the files and the code that a config names."""

    def __init__(self, config: Config, of_node_files: list[float]) -> None:
        data = config.data
        paths = [str(Path(data.paths[0]) / MANIFEST)] if data.source == "shards" else data.paths
        paths = [path for path in [*paths, *as_list(data.test)] if "{node" not in path]
        others = [config.regret.comparator, config.model.start, config.network.path]
        texts = [value for value in config.model.options.values() if isinstance(value, str)]
        named_files = list(filter(os.path.isfile, texts))  # Such as a file of pretrained weights.
        self._files = list(map(file_checksum, [*paths, *as_list(config.topology.path)]))
        self._others = list(map(_code_version, _plugins(config)))
        self._others += map(file_checksum, filter(None, [*others, *named_files]))
        if config.start_from:
            summaries = [Path(config.start_from) / name for name in (results.SUMMARY, results.STOPPED)]
            self._others += [file_checksum(str(path)) for path in summaries if path.exists()]
        self._of_node_files = of_node_files

    def digest_of(self, config: Config) -> str:
        """Equal for configs that give the same result on the same seed, if their plugins' files are unchanged."""
        return self._digest(config, _is_guarded(config) or _is_revised(config))

    def superseded_digest_of(self, config: Config) -> str | None:
        """For a run that looks at private samples: that of earlier releases, if their result no longer serves."""
        return self._digest(config, False) if _spends_privacy(config) and _is_revised(config) else None

    def _digest(self, config: Config, is_new: bool) -> str:
        keys = significant(config, Trait.RESULT)
        keys = {name: value for name, value in keys.items() if name not in (*KNOWN_BY_CONTENT, "seed")}
        counts = [len(config.data.paths), len(as_list(config.data.test))]
        release = CORRECTING_RELEASE if _was_corrected(config) else SECOND_FORMAT_RELEASE
        release = GUARDING_RELEASE if is_new else release
        return digest([keys, counts, self._files, self._others, self._of_node_files, KERNELS, release])

    def first_format_digests(self, config: Config, ranks: int, timed: bool) -> Callable[[int, int], str] | None:
        """For a seed and a repeat, the run's name in a sweep of format 1. None if it could have none."""
        uses_later_keys = any(not KEYS[name].is_first for name in significant(config, Trait.RESULT))
        if uses_later_keys or _was_corrected(config) or _is_guarded(config) or _is_revised(config):
            return None
        keys: dict[str, object] = {}
        sections: dict[str, dict[str, object]] = {}
        for name, key in KEYS.items():
            section, _, word = name.rpartition(".")
            if key.is_first and section != "checkpoint":
                (sections.setdefault(section, {}) if section else keys)[word] = key.value_in(config)
        inputs = [*self._files, *self._of_node_files]
        return lambda seed, repeat: digest(
            [keys | sections | {"seed": seed}, inputs, ranks, repeat, timed, KERNELS, FIRST_FORMAT_RELEASE]
        )


def _was_corrected(config: Config) -> bool:
    """A private run is never made again on that account, since that would be another look at its samples."""
    is_cycle = len(as_list(config.topology.path)) > 1
    return config.privacy.epsilon is None and bool(config.data.time or config.start_from or is_cycle)


def _is_guarded(config: Config) -> bool:
    """As above, a run under privacy.epsilon is not made again."""
    may_be_flattered = bool(config.start_from and config.data.validation)
    may_be_misplaced = bool(config.topology.path) and (config.data.split == "column" or config.data.source == "shards")
    return config.privacy.epsilon is None and (config.data.is_per_site or may_be_flattered or may_be_misplaced)


def _is_revised(config: Config) -> bool:
    """Earlier releases did not record a plugin's files. That alone is not worth another look at private samples."""
    reasons = [
        config.network.path or config.network.access is not None,
        is_plugin(config.model.name) or is_plugin(config.algorithm.name),
        config.topology.path and not _spends_privacy(config),  # Its titles may have been misread.
        config.data.missing != "error" and config.privacy.epsilon is None,  # Rows without a label were dropped.
        _plugins(config) and not _spends_privacy(config),
    ]
    return any(reasons)


def _spends_privacy(config: Config) -> bool:
    return config.privacy.epsilon is not None and not config.data.is_generated


def _plugins(config: Config) -> list[str]:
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
