"""`report`, which needs no MPI."""

from argparse import Namespace

from dog_mpi.cli.commands import as_path
from dog_mpi.cli.printout import shown_path
from dog_mpi.errors import InputError
from dog_mpi.experiments.report import write_report
from dog_mpi.experiments.report_options import ReportOptions, read_report_options


def report(arguments: Namespace) -> None:
    folders = list(map(as_path, arguments.words))
    if not folders:
        raise InputError("report needs the folder of a run or a sweep")
    given = {name: getattr(arguments, name) for name in ReportOptions.__struct_fields__}
    given["labels"] = dict(map(_name_and_text, arguments.labels or []))
    for name in ("measure", "x"):
        given[name] = [word for words in given[name] or [] for word in words.split(",")]
    options = read_report_options(given)
    print(shown_path(write_report(folders, arguments.out or folders[0] / "report", options).absolute()))


def _name_and_text(word: str) -> tuple[str, str]:
    """A name may hold " = ", as in "dog, step.size = 0.3", so the first "=" with no space before it ends the name."""
    place = next((at for at in range(1, len(word)) if word[at] == "=" and word[at - 1] != " "), None)
    if place is None:
        raise InputError(f"--label takes NAME=TEXT, not {word!r}")
    return word[:place], word[place + 1 :]
