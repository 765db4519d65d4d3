"""When two spellings mean the same name, label or category."""

import unicodedata
from contextlib import suppress

# "None" is not among them: it is too often a category.
MISSING_WORDS = ("", "?", "na", "n/a", "nan", "null", "#n/a", "<na>")
TRUTH_VALUES = {"true": "1", "false": "0"}


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def canonical(value: object) -> str:
    """The same text for ' Spam' and 'spam.', and for 1, '+1', '1.0' and True."""
    text = folded(str(value))
    if text.isdecimal() and len(text) > 15:  # An identifier that a float would round.
        return text
    with suppress(ValueError):
        number = float(text)
        return str(int(number)) if number.is_integer() else repr(number)
    text = text.removesuffix(".") or text
    return TRUTH_VALUES.get(text, text)


def natural_order(value: str) -> tuple[int, float, str]:
    """A sort key: numbers by size, then words."""
    text = canonical(value)
    with suppress(ValueError):
        return 0, float(text), text
    return 1, 0, text
