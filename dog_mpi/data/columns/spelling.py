"""When two spellings mean the same name, label or category."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal

from dog_mpi.support.delimited import MISSING_WORDS

TRUTH_VALUES = {"true": "1", "false": "0"}
EXACT_WHOLE_NUMBERS = 2**53  # From here on, neighbouring whole numbers share a float.


def _tidied(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def folded(text: str) -> str:
    return _tidied(text).casefold()


def canonical(value: object) -> str:
    """The same text for ' Spam' and 'spam.', and for 1, '+1', '1.0' and True."""
    text = folded(str(value))
    if text.isdecimal() and len(text) > 15:  # An identifier that a float would round.
        return text
    with suppress(ValueError):
        number = float(text)
        if number.is_integer() and abs(number) >= EXACT_WHOLE_NUMBERS:
            return str(int(Decimal(text)))
        return str(int(number)) if number.is_integer() else repr(number)
    text = text.removesuffix(".") or text
    return TRUTH_VALUES.get(text, text)


def canonical_among(levels: Iterable[str]) -> Callable[[object], str]:
    """Like `canonical`, but letter case counts in those words that the levels list in several cases."""
    cased = {canonical(word) for word, count in Counter(map(folded, levels)).items() if count > 1}

    def key(value: object) -> str:
        return _tidied(str(value)) if (text := canonical(value)) in cased else text

    return key if cased else canonical


def distinct_keys(levels: list[str]) -> set[str]:
    return set(map(canonical_among(levels), levels))


def cased_like(example: str, word: str) -> str:
    return word.upper() if example.isupper() else word.lower() if example.islower() else word.title()


def are_long_ids(texts: list[str]) -> bool:
    """Whether a sample of labels has whole numbers that floats would merge. Those are read as words."""
    long = [text for text in texts if re.fullmatch(r"[-+]?\d{16,99}", text) and abs(int(text)) >= EXACT_WHOLE_NUMBERS]
    return bool(long) and len(set(texts)) <= max(20, len(texts) // 2)


def missing_words(own: Iterable[str]) -> frozenset[str]:
    """The usual words for a missing value and the user's own, both folded and in canonical form."""
    return frozenset([*MISSING_WORDS, *(form(word) for word in own for form in (folded, canonical))])


def missing_numbers(own: Iterable[str]) -> list[float]:
    """Those of the user's words for a missing value that are numbers, such as -999."""
    numbers = []
    for word in own:
        with suppress(ValueError):
            numbers.append(float(word))
    return numbers


def natural_order(value: str) -> tuple[int, float, str]:
    """A sort key: numbers by size, then words."""
    text = canonical(value)
    with suppress(ValueError):
        return 0, float(text), text
    return 1, 0, text
