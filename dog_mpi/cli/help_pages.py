"""What `--help` prints: a first page for newcomers, and a page for each command and each section of keys."""

import json
import textwrap
from collections.abc import Callable

from msgspec.structs import fields

from dog_mpi.cli.commands import COMMANDS, CONFIG_WORDS
from dog_mpi.config import Config
from dog_mpi.config.keys import KEYS, SECTIONS, Key, describe
from dog_mpi.config.options import declared_options
from dog_mpi.errors import suggestion

WIDTH, INDENT = 100, 32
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
# Each section of the config is a topic, which its docstring describes.
TOPICS = {"general": Config.__doc__} | {one.name: one.type.__doc__ for one in fields(Config) if one.name in SECTIONS}


def help_page(words: list[str], command_page: Callable[[str], str]) -> str:
    """The page for the topics or keys among the words, or else for the command, or else the first page."""
    asked = [word.lower() for word in words if word[:1].isalpha() and word != "help"]
    if "all" in asked:
        return "\n\n".join(map(_section_page, TOPICS))
    keys = {name.lower(): key for name, key in KEYS.items()}
    if found := [word for word in asked if word in TOPICS or word in keys]:
        return "\n\n".join(_section_page(word) if word in TOPICS else _key_lines(keys[word]) for word in found)
    if command := next((word for word in asked if word in COMMANDS), None):
        return "\n\n".join([command_page(command), *[_topics()] * ("key.path" in COMMANDS[command][1])])
    hints = [suggestion(word, [*TOPICS, *COMMANDS]) for word in asked if word.isalpha()]
    return _first_page() + "".join(f"\n\nThere is no such topic{hint}" for hint in hints[:1] if hint)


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
            "COMMAND --help gives a command's options, and --version the version.\n"
            "exit status: 0 done, 2 wrong input, 75 stopped early with a checkpoint, 1 anything else",
        ]
    )


def _topics() -> str:
    lines = [f"  {name:12}{about}" for name, about in TOPICS.items()]
    return "\n".join(["all keys, by topic; `--help TOPIC` lists those of one, and `--help all` every key:", *lines])


def _section_page(topic: str) -> str:
    keys = [key for name, key in KEYS.items() if (name.rpartition(".")[0] or "general") == topic]
    lines = [f"{topic}: {TOPICS[topic]} The keys, with their defaults:", *map(_key_lines, keys)]
    return "\n".join(lines + (["", "the built-in algorithms:", *_algorithm_lines()] if topic == "algorithm" else []))


def _algorithm_lines() -> list[str]:
    from dog_mpi.learning.algorithms import ALGORITHMS, algorithm_class, audience_of
    from dog_mpi.learning.soundness import SETTINGS

    lines = []
    for name in ALGORITHMS:
        kind = algorithm_class(name)
        text = f"{(kind.__doc__ or '').splitlines()[0]} It sends {audience_of(kind).receives(kind.sends)}."
        if refused := sorted(SETTINGS - kind.sound_with):
            text += f" It is not sound with: {', '.join(refused)}."
        options = [key for key, option in declared_options(kind, "algorithm").values() if not option.key]
        lines += [_wrapped(name, text), *(_key_lines(key._replace(name=f"  {key.name}")) for key in options)]
    return lines


def _key_lines(key: Key) -> str:
    values, default = describe(key.kind), json.dumps(key.default).strip('"')
    text = key.meaning + (f" ({values})" if values.startswith("one of") or ".options." in key.name else "")
    return _wrapped(f"{key.name}={default}", text)


def _wrapped(term: str, text: str) -> str:
    first, later = f"  {term} ".ljust(INDENT), " " * INDENT
    return textwrap.fill(text, WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)
