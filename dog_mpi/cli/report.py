"""`report`, which needs no MPI."""

from argparse import Namespace
from pathlib import Path

from dog_mpi.cli.printout import shown_path
from dog_mpi.errors import InputError


def report(arguments: Namespace) -> None:
    from dog_mpi.experiments.report import write_report

    folders = [Path(word) for word in arguments.words]
    if not folders:
        raise InputError("report needs the folder of a run or a sweep")
    print(shown_path(write_report(folders, arguments.out or folders[0] / "report").absolute()))
