"""The ways in which a job ends early, and their exit statuses."""

from collections.abc import Iterable

EXIT_STOPPED = 75


class JobError(Exception):
    """An end that one message explains, with no traceback."""

    exit_status = 1
    # Set once every rank raises the error together: the rank that prints it. Otherwise the job must be aborted.
    speaker: int | None = None


class InputError(JobError, ValueError):
    """The user's input was wrong."""

    exit_status = 2


class ContractError(InputError, TypeError):
    """The user's algorithm broke a rule of the interface."""


class ShowableError(InputError):
    """The message quotes no row, so a sweep may store it even for per-site data."""


class RepeatError(ShowableError):
    """Going on would give neighbours another noisy look at the samples of a private run."""


class DivergedError(JobError, ArithmeticError):
    """A model stopped being finite."""


class OutOfRangeError(InputError):
    """A term does not fit the fixed-point format of a masked sum."""


class StoppedError(JobError):
    """A signal or the wall-time limit ended the job early."""

    exit_status = EXIT_STOPPED


def on_every_rank(error: JobError, speaker: int = 0) -> JobError:
    """Mark an error as one that all ranks raise together."""
    error.speaker = speaker
    return error


def speaker_of(error: BaseException) -> int | None:
    """The rank that explains an error which all ranks raise together. None for any other error."""
    return error.speaker if isinstance(error, JobError) else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message that offers the nearest valid word."""
    from difflib import get_close_matches

    nearest = get_close_matches(word, list(choices), n=1, cutoff=0.4)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def listing(words: Iterable[object], most: int = 8, count: int | None = None) -> str:
    """A list short enough for a message. `count` is for words that are only the first of so many."""
    texts = [str(word) for word in words]
    more = f", ... ({count or len(texts):,} in all)" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more
