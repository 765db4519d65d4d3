"""From YAML files, `key.path=value` words and mappings to a Config, and back."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import yaml

from dog_mpi.config.keys import KEYS, MAX_DEPTH, SECTIONS, Unquoted, entry_key, model_defaults, untyped
from dog_mpi.config.schema import Config
from dog_mpi.errors import InputError, suggestion

Settings = dict[str, Any]  # Dotted keys and their typed values.
ConfigSource = Config | Mapping[str, Any] | str | Path | None

MAX_REPEATED_VALUES = 200_000  # That a text's aliases stand for.
CHARACTERS_PER_VALUE = 100  # A long text counts as several values.
_SPELLINGS = {name.lower(): name for name in (*KEYS, *SECTIONS)}
# Other tools' names for settings. They are spelled too unlike our keys for `suggestion` to find those.
_HINTS = {
    "epochs": "; did you mean 'data.passes'?",
    "batch_size": "; did you mean 'data.batch'?",
    "weight_decay": "; did you mean 'loss.l2'?",
    **dict.fromkeys(("lr", "learning_rate"), "; did you mean 'step.size'?"),
}


class _LimitError(yaml.MarkedYAMLError):
    """The text may be valid YAML, but would take too much memory to read."""


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for each key's type to read: YAML 1.1 takes 1e-3 for text, `no` for false, 010 for 8."""

    def __init__(self, stream: bytes | str) -> None:
        super().__init__(stream)
        self._depth, self._repeated = 0, 0

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return node.value if node.style else Unquoted(node.value)

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Refuses a value that contains itself, or would be too deep or too large with its aliases written out."""
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent) and (node := self.anchors.get(str(event.anchor))):
            if node.end_mark is None:  # It is still being read.
                raise yaml.MarkedYAMLError(
                    problem=f"*{event.anchor} stands within itself", problem_mark=node.start_mark
                )
            self._count_repeat(node, self._depth, event.start_mark)
        self._check_limits(self._depth, event.start_mark)
        self._depth += 1
        composed = super().compose_node(parent, index)
        self._depth -= 1
        return composed

    def _count_repeat(self, node: yaml.Node, depth: int, mark: Any) -> None:
        is_scalar = isinstance(node, yaml.ScalarNode)
        self._repeated += 1 + is_scalar * len(node.value) // CHARACTERS_PER_VALUE
        self._check_limits(depth, mark)
        for entry in () if is_scalar else node.value:
            for part in entry if isinstance(node, yaml.MappingNode) else [entry]:
                self._count_repeat(part, depth + 1, mark)

    def _check_limits(self, depth: int, mark: Any) -> None:
        if depth > MAX_DEPTH:
            raise _LimitError(problem=f"lists or mappings are nested more than {MAX_DEPTH} deep", problem_mark=mark)
        if self._repeated > MAX_REPEATED_VALUES:
            problem = f"the aliases (*name) stand for more than {MAX_REPEATED_VALUES:,} values"
            raise _LimitError(problem=problem, problem_mark=mark)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} stands twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


for _tag in ("str", "int", "float", "bool", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_text)


def _quick_loader(text: bytes) -> _Loader:
    """For stored configs, which take as long to parse as a short run. libyaml explains a user's mistakes less well."""
    loader = _Loader(text)
    if yaml.__with_libyaml__:
        parser = yaml.CSafeLoader(text)
        vars(loader).update({name: getattr(parser, name) for name in ("check_event", "peek_event", "get_event")})
    return loader


def read_yaml(path: Path, loader: Any = _Loader) -> dict[str, Any]:
    try:
        content = yaml.load(path.expanduser().read_bytes(), loader)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        kind = "" if isinstance(error, _LimitError) else "not valid YAML: "
        raise InputError(f"{path}{line}: {kind}{error.problem}") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path}: not UTF-8 text ({error.reason} at byte {error.position})") from error
    if not isinstance(content, dict | None):
        raise InputError(f"{path} must hold 'key: value' lines; a data file is given as data.path={path}")
    return content or {}


def settings_of(content: Mapping[str, Any], prefix: str = "") -> Settings:
    """Check and flatten a mapping whose keys are nested, dotted or both."""
    settings: Settings = {}
    for written, value in content.items():
        name = spelled(prefix + str(written).strip())
        if name in KEYS:
            found = {name: KEYS[name].read(value)}
        elif entry := entry_key(name):
            found = {name: entry.read(value)}
        elif value is None or isinstance(value, Mapping):
            found = settings_of(value or {}, f"{name}.")
        elif f"{name}.name" in KEYS:
            found = settings_of({"name": value}, f"{name}.")
        else:
            example = next(key for key in KEYS if key.startswith(f"{name}."))
            raise InputError(f"{name} is a section, with keys such as {example}; it cannot be {value!r}")
        if twice := found.keys() & settings.keys():
            raise InputError(f"the key {min(twice)} stands twice")
        settings |= found
    return settings


def spelled(written: str) -> str:
    """A key's or section's own spelling."""
    if entry := entry_key(written):
        return entry.name
    name = _SPELLINGS.get(written.lower().replace("-", "_"))
    if name is None:
        ending = written.rpartition(".")[2]
        same_ending = [key for key in KEYS if key.rpartition(".")[2] == ending]
        hint = suggestion(written, same_ending) or _HINTS.get(ending) or suggestion(written, KEYS)
        raise InputError(f"unknown key {written!r}{hint or '; `--help all` lists the keys'}")
    return name


def read_overrides(words: Iterable[str]) -> Settings:
    settings: Settings = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals:
            raise InputError(f"expected key.path=value, not {word!r}")
        value: Any = Unquoted(text)
        # Only lists, mappings and null are YAML here: a file's name may hold '#', ': ' or a leading '{node}'.
        if text in ("", "null", "~") or re.match(r"\[|\{(?!node\b)", text):
            try:
                value = yaml.load(text, _Loader)
            except yaml.MarkedYAMLError as error:
                raise InputError(f"{name}: cannot read {_shortened(text)!r}: {error.problem}") from error
            except yaml.reader.ReaderError as error:
                raise InputError(f"{name}: cannot read {_shortened(text)!r}: {error.reason}") from error
        settings |= settings_of({name: value})
    return settings


def _shortened(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:60]}..."


def read_settings(source: ConfigSource) -> Settings:
    """For a new run. What an earlier one chose may not suit another model or other data, so it is left out."""
    settings = _all_settings(source)
    chosen = settings.pop("chosen", {})
    if not chosen and all(name in settings for name, key in KEYS.items() if key.is_first):
        chosen = model_defaults(settings.get("model.name", "linear"))  # Configs stored before 0.7.0 do not say.
    return {name: value for name, value in settings.items() if name not in chosen or chosen[name] != value}


def _all_settings(source: ConfigSource, loader: Any = _Loader) -> Settings:
    if isinstance(source, Config):
        source = msgspec.to_builtins(source)
    if isinstance(source, str | Path):
        content = read_yaml(Path(source), loader)
        try:
            return settings_of(content)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    if not isinstance(source, Mapping | None):
        raise InputError(f"a config is a mapping of keys or a YAML file's path, not a {type(source).__name__}")
    return settings_of(source or {})


def config_of(settings: Settings) -> Config:
    nested: dict[str, Any] = {}
    settings = model_defaults(settings.get("model.name", "linear")) | settings
    for name in sorted(settings, key=lambda name: name not in KEYS):  # Single entries go into their whole mapping.
        section, *path = name.split(".", 2)
        if not path:
            nested[name] = settings[name]
        elif len(path) == 1:
            nested.setdefault(section, {})[path[0]] = settings[name]
        else:
            whole = nested.setdefault(section, {}).get(path[0])
            nested[section][path[0]] = (whole if isinstance(whole, dict) else {}) | {path[1]: settings[name]}
    return msgspec.convert(nested, Config)


def load_config(source: ConfigSource = None, overrides: Iterable[str] = ()) -> Config:
    return config_of(read_settings(source) | read_overrides(overrides))


def stored_config(path: Path, overrides: Settings | None = None) -> Config:
    """That of the run which stored it, with the values that it chose."""
    return config_of(_all_settings(path, _quick_loader) | (overrides or {}))


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Quotes text such as 1e3, which would come back as a number."""
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if untyped(Unquoted(text)) == text else "'")


_Dumper.add_representer(str, _Dumper.represent_text)


def to_yaml(config: Config) -> str:
    return "".join(_section_yaml(json.dumps({name: value})) for name, value in msgspec.to_builtins(config).items())


@lru_cache(256)
def _section_yaml(as_json: str) -> str:
    """Writing all keys takes as long as a short run, and the runs of a sweep have most sections in common."""
    return yaml.dump(json.loads(as_json), Dumper=_Dumper, sort_keys=False, allow_unicode=True)
