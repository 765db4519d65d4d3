"""What `--help` prints: a first page for newcomers, and a page for each command and each section of keys."""

import json
import re
import textwrap
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

from msgspec.structs import fields

from dog_mpi.cli.commands import COMMANDS, CONFIG_WORDS
from dog_mpi.config import Config
from dog_mpi.config.keys import KEYS, SECTIONS, Key, describe
from dog_mpi.config.options import declared_options
from dog_mpi.errors import suggestion
from dog_mpi.learning.algorithms import ALGORITHMS, algorithm_class, audience_of
from dog_mpi.learning.soundness import EVERYTHING

WIDTH, INDENT = 100, 34
EXAMPLES = {
    "mpirun -n 4 python -m dog_mpi nodes=64 topology.name=torus": (
        "64 nodes learn from synthetic data, and each talks to its four neighbours."
    ),
    "mpirun -n 4 python -m dog_mpi algorithm.name=auto 'data.path=site-{node}.csv'": (
        "Four sites learn together, each from a file of its own, with nothing to tune."
    ),
    "mpirun -n 2 python -m dog_mpi sweep configs/sweep.yaml --out runs/sweep --report": (
        "A grid of runs compares methods, and an HTML page says whether talking helped."
    ),
}
COMMON_KEYS = "nodes rounds seed data.path data.label loss.name topology.name algorithm.name step.size gossip.every"
ABOUT_ALGORITHMS = (
    "The built-in algorithms follow. For your own data, begin with auto. An algorithm refuses the\n"
    "settings that it is not sound with, which docs/algorithms.md defines."
)
# Each section of the config is a topic, which its docstring describes.
TOPICS = {"general": Config.__doc__} | {one.name: one.type.__doc__ for one in fields(Config) if one.name in SECTIONS}


def help_page(words: list[str], command_page: Callable[[str], str]) -> str:
    """The page for the word after `--help` or else for the first word, if either is a topic, a key or a command."""
    following = next((after for flag, after in pairwise(words) if flag in ("-h", "--help", "help")), "")
    keys = {name.lower(): key for name, key in KEYS.items()}
    for word in (following.lower(), words[0]):
        if word in COMMANDS:
            return "\n\n".join([command_page(word), *[_topics()] * ("key.path" in COMMANDS[word][1])])
        if word in keys:
            return _key_lines(keys[word])
        if word in TOPICS or word == "all":
            return "\n\n".join(map(_section_page, TOPICS if word == "all" else [word]))
        if word in ALGORITHMS or word.startswith("algorithm.options."):
            return _section_page("algorithm")
    if not re.fullmatch(r"\w[\w.-]*", following) or Path(following).exists():
        return _first_page()
    hint = suggestion(following, [*TOPICS, *COMMANDS, *KEYS])
    return f"{following!r} is no topic, key or command{hint}\n\n{_topics()}"


def _first_page() -> str:
    return "\n\n".join(
        [
            "Decentralized online learning over MPI. Each node learns from its own samples, and sends only its\n"
            "model to its neighbours on a graph. A rank is an MPI process, and it can host many nodes.",
            f"usage: mpirun -n RANKS python -m dog_mpi [COMMAND] {CONFIG_WORDS} [--out DIR]",
            "commands:\n" + "\n".join(f"  {name:9}{purpose}" for name, (_, _, purpose) in COMMANDS.items()),
            "examples:\n" + "\n".join(f"  {command}\n      {meaning}" for command, meaning in EXAMPLES.items()),
            "the commonest keys, with their defaults:\n"
            + "\n".join(_key_lines(KEYS[name]) for name in COMMON_KEYS.split()),
            _topics(),
            "COMMAND --help gives a command's options, and --version the version. `dog-mpi` is short for\n"
            "`python -m dog_mpi`. Results go to a new folder under runs/. The manual begins at README.md.\n"
            "exit status: 0 done, 2 wrong input, 75 stopped early with a checkpoint, 1 anything else",
        ]
    )


def _topics() -> str:
    lines = [f"  {name:12}{about}" for name, about in TOPICS.items()]
    return "\n".join(["all keys, by topic; `--help TOPIC` lists those of one, and `--help all` every key:", *lines])


def _section_page(topic: str) -> str:
    keys = [key for name, key in KEYS.items() if (name.rpartition(".")[0] or "general") == topic]
    lines = [f"{topic}: {TOPICS[topic]} The keys, with their defaults:", *map(_key_lines, keys)]
    return "\n".join(lines + (["", ABOUT_ALGORITHMS, *_algorithm_lines()] if topic == "algorithm" else []))


def _algorithm_lines() -> list[str]:
    lines = []
    for name in ALGORITHMS:
        kind = algorithm_class(name)
        text = f"{(kind.__doc__ or '').splitlines()[0]} It sends {audience_of(kind).receives(kind.sends)}."
        if refused := sorted(EVERYTHING - kind.sound_with):
            text += f" It is not sound with: {', '.join(refused)}."
        options = [key for key, option in declared_options(kind, "algorithm").values() if not option.key]
        lines += [_wrapped(name, text), *(_key_lines(key._replace(name=f"  {key.name}")) for key in options)]
    return lines


def _key_lines(key: Key) -> str:
    values, default = describe(key.kind), json.dumps(key.default).strip('"')
    text = key.meaning + (f" ({values})" if values.startswith("one of") or ".options." in key.name else "")
    return _wrapped(f"{key.name}={default}", text)


def _wrapped(term: str, text: str) -> str:
    first, later = f"  {term}  ".ljust(INDENT), " " * INDENT
    return textwrap.fill(text, WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)
