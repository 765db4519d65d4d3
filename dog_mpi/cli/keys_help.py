"""The list of keys that `--help` prints."""

import json
import textwrap

from dog_mpi.config.keys import KEYS, Key, describe
from dog_mpi.config.options import declared_options
from dog_mpi.learning.algorithms import ALGORITHMS, algorithm_class, audience_of
from dog_mpi.learning.soundness import SETTINGS


def describe_keys() -> str:
    keys = ["keys, with their defaults:", *map(_line, KEYS.values())]
    return "\n".join([*keys, "", "algorithms:", *(line for name in ALGORITHMS for line in _algorithm(name))])


def _algorithm(name: str) -> list[str]:
    kind = algorithm_class(name)
    sends = audience_of(kind).receives(kind.sends)
    text = f"{(kind.__doc__ or '').splitlines()[0]} It sends {sends}."
    if refused := sorted(SETTINGS - kind.sound_with):
        text += f" It is not sound with: {', '.join(refused)}."
    options = [
        key._replace(name=f"  {key.name}")
        for key, option in declared_options(kind, "algorithm").values()
        if not option.key
    ]
    return [
        textwrap.fill(text, 110, initial_indent=f"  {name} ".ljust(36), subsequent_indent=" " * 36),
        *map(_line, options),
    ]


def _line(key: Key) -> str:
    values = describe(key.kind)
    text = key.meaning + (f" ({values})" if values.startswith("one of") or ".options." in key.name else "")
    default = json.dumps(key.default).strip('"')
    return textwrap.fill(text, 110, initial_indent=f"  {key.name}={default} ".ljust(36), subsequent_indent=" " * 36)
