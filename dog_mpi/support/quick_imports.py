"""Imports with fewer calls to the file system, which all ranks of a large job make at the same moment.

For each module, Python asks whether every folder on its way has changed, and whether each file that it tries is one.
While a job starts, one listing of a folder answers all that. Bytecode is still checked against its source.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import machinery
from importlib.util import spec_from_file_location
from types import ModuleType

LOADERS: list[tuple[type, list[str]]] = [  # In Python's own order.
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
]


@contextmanager
def quick_imports() -> Iterator[None]:
    """Not for the user's code, which may write a module and then import it: a listing is kept for later blocks."""
    finders = sys.path_importer_cache
    usual = {path: finder for path, finder in finders.items() if type(finder) is machinery.FileFinder}
    for path in usual:
        del finders[path]
    sys.path_hooks.insert(0, _ListedFolder)
    try:
        yield
    finally:
        sys.path_hooks.remove(_ListedFolder)
        for path, finder in list(finders.items()):
            if isinstance(finder, _ListedFolder):
                finders[path] = machinery.FileFinder(path, *LOADERS)
        finders.update(usual)


class _ListedFolder(machinery.FileFinder):
    def __init__(self, path: str) -> None:
        super().__init__(path, *LOADERS)
        if not _listing(self.path):
            raise ImportError("not a folder with files", path=path)  # Python's own finders take it, as a zip file.

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        name = fullname.rpartition(".")[2]
        if name not in _listing(self.path):
            return _spec(fullname, self.path, name)
        package = os.path.join(self.path, name)  # noqa: PTH118 - The import system takes strings.
        return _spec(fullname, package, "__init__") or super().find_spec(fullname, target)


def _spec(fullname: str, folder: str, stem: str) -> machinery.ModuleSpec | None:
    for loader, suffixes in LOADERS:
        for suffix in suffixes:
            if (entry := _listing(folder).get(stem + suffix)) and entry.is_file():
                return spec_from_file_location(fullname, entry.path, loader=loader(fullname, entry.path))
    return None


@cache
def _listing(folder: str) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in entries}
    except OSError:
        return {}
