"""A report's folder. A report replaces or deletes only files that an earlier one wrote, and that nobody changed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from dog_mpi.errors import InputError
from dog_mpi.support.files import checksum, replacing, writing

PAGE = "report.html"
MANIFEST = ".dog_mpi-report"  # A line for each file that is ours: its checksum and its name.
# Release 0.1.0 left the manifest empty, and wrote these.
FIRST_RELEASE_FILES = re.compile(
    r"report\.html|tables/(\d+-)?(results|theorem|growth|provenance)\.(csv|tex)|figures/(\d+-)?(overview|gain|behind"
    r"|scaling|theorem|growth|loss|regret|dynamic-regret|bytes|seconds|disagreement|graph|nodes|traffic|time)\.(png|pdf)"
)


@contextmanager
def report_folder(out: Path) -> Iterator[Path]:
    """Yields an empty folder to write the report in. Its files move to `out` once all are there."""
    try:
        _refuse_foreign(out, [PAGE], _own_files(out))
        out.mkdir(parents=True, exist_ok=True)
        draft = TemporaryDirectory(prefix=".draft-", dir=out)
    except OSError as error:
        raise InputError(f"cannot use {out} for the report: {error.strerror}; choose another --out") from error
    with writing(f"the report in {out}"), draft:
        yield Path(draft.name)
        _move_in(Path(draft.name), out)


def _files_in(folder: Path) -> list[str]:
    paths = [*folder.glob(PAGE), *folder.glob("figures/*"), *folder.glob("tables/*")]
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file() and not path.is_symlink()]


def _own_files(out: Path) -> dict[str, str]:
    """Their names and checksums."""
    if not (out / MANIFEST).exists():
        return {}
    lines = set((out / MANIFEST).read_text(errors="replace").splitlines())
    names = {line.partition(" ")[2] for line in lines}
    if not lines:
        return {name: checksum(out / name) for name in _files_in(out) if FIRST_RELEASE_FILES.fullmatch(name)}
    found = {name: checksum(out / name) for name in _files_in(out) if name in names}
    return {name: value for name, value in found.items() if f"{value} {name}" in lines}


def _refuse_foreign(out: Path, names: list[str], own: dict[str, str]) -> None:
    for name in names:
        if name not in own and ((out / name).exists() or (out / name).is_symlink()):
            raise InputError(
                f"the report would overwrite {out / name}, which it did not write or which was edited since; "
                "move that file, or choose another --out"
            )


def _move_in(draft: Path, out: Path) -> None:
    old, new = _own_files(out), {name: checksum(draft / name) for name in _files_in(draft)}
    _refuse_foreign(out, list(new), old)
    _write_manifest(out, [*old.items(), *new.items()])  # So that both count as ours, should this be cut short.
    for name in new:
        (out / name).parent.mkdir(exist_ok=True)
        (draft / name).replace(out / name)
    for name in old.keys() - new.keys():
        (out / name).unlink()
    _write_manifest(out, list(new.items()))


def _write_manifest(out: Path, files: list[tuple[str, str]]) -> None:
    with replacing(out / MANIFEST) as file:
        file.writelines(f"{value} {name}\n" for name, value in files)
