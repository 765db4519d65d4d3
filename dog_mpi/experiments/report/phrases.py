"""Turns of phrase that several parts of the page share."""

from collections.abc import Iterable

from dog_mpi.experiments.report.study import Group, Study
from dog_mpi.support.units import counted

MOST_SENTENCES = 8  # Of one kind.


def opening(group: Group) -> str:
    return f"With {group.setting.name}, {group.method}" if group.setting.labels else group.method


def opening_for_first_seed(group: Group) -> str:
    seed, *others = group.by_seed()
    return opening(group) + (f", seed {seed}" if others else "")


def if_fair(study: Study) -> str:
    """When a table marks the best. What a user's own loop saw is not known."""
    return "if its methods can be compared" if study.is_own_loop else "if its methods saw the same samples"


def joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def tally(verdicts: list[str], order: Iterable[str]) -> str:
    """Such as "helped in 3 and hurt in 1"."""
    return joined([f"{word} in {verdicts.count(word)}" for word in order if word in verdicts])


def first_sentences(sentences: list[str], table: str) -> list[str]:
    """With a pointer to the table that has a row for each of the others."""
    rest = len(sentences) - MOST_SENTENCES
    return sentences[:MOST_SENTENCES] + [f"The {table} table has {counted(rest, 'more row')}."] * (rest > 0)
