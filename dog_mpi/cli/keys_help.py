"""The list of keys that `--help` prints."""

import json
import textwrap

from dog_mpi.config.keys import KEYS, Key, describe


def describe_keys() -> str:
    return "\n".join(["keys, with their defaults:", *map(_line, KEYS.values())])


def _line(key: Key) -> str:
    values = describe(key.kind)
    text = key.meaning + (f" ({values})" if values.startswith("one of") else "")
    default = json.dumps(key.default).strip('"')
    return textwrap.fill(text, 110, initial_indent=f"  {key.name}={default} ".ljust(36), subsequent_indent=" " * 36)
