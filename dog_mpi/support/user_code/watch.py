"""Notes the files that the user's code opens, by an audit hook. A process that loads no plugin has no hook.

Code may keep what it has read for later runs. So this process remembers what each source file, and each function, has
ever read, and a run depends on all of that for the code that it uses.
"""

import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import invalidate_caches
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, Literal, NamedTuple, TypeVar

from dog_mpi.support.user_code.imports import (
    PACKAGE,
    Code,
    absent_files,
    compiled,
    file_of,
    imported_files,
    is_users,
    users_modules,
)
from dog_mpi.support.user_code.versions import ANY_NAME, Version, version_of

Function = TypeVar("Function", bound=Callable[..., Any])
# A file is a module's source; loaded at an import or by a thread; opened in a call; or only named, as by an option.
Use = Literal["source", "loaded", "opened", "named"]

EVENTS = frozenset({"open", "exec", "os.rename", "os.listdir", "os.scandir"})
WRITING = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_CREAT  # Not O_RDWR, by which np.memmap reads.
# These read sources, bytecode and folders on Python's own account.
MACHINERY = ("importlib", "_frozen_importlib", "zipimport", "runpy", "pkgutil", "tokenize", "linecache")


class Used(NamedTuple):
    version: Version
    use: Use
    node: int | None = None  # That of the stream which opened it.


class Watch:
    """What the user's code does during one run."""

    def __init__(self, roots: set[Code], named: Iterable[str]) -> None:
        self.roots, self.threads = roots, set(threading.enumerate()) - {threading.current_thread()}
        versions = (version_of(_absolute(path)) for path in named)
        self.named = {version.path: Used(version, "named") for version in versions if version.stamp}
        self.read: dict[str, Used] = {}
        self.written: set[str] = set()

    def used(self) -> dict[str, Used]:
        """The files on which the run depends so far. What its code has written is a result, and is left out."""
        found = self.named | files_of(self.roots) | self.read
        return {
            path: used
            for path, used in found.items()
            if path not in self.written and (used.use != "named" or used.version.is_current())
        }


_watches: list[Watch] = []
_read_by: dict[Code, dict[str, Used]] = defaultdict(dict)
_plugin_files: set[str] = set()  # These count as the user's, even in an installed package.
_listed: dict[str, set[str]] = {}  # The folders that the user's code has listed, and the suffixes read there since.
_node_streams: set[CodeType] = set()


@cache
def begin() -> None:
    sys.addaudithook(_hear)


def adopt(plugin_file: str) -> str:
    _plugin_files.add(path := _absolute(plugin_file))
    return path


def reads_for_node(function: Function) -> Function:
    """Marks a function with an argument `node`: the files that are opened within it hold that node's samples."""
    _node_streams.add(function.__code__)
    return function


@contextmanager
def watching(roots: set[Code], named: Iterable[str]) -> Iterator[Watch]:
    """`named` are texts that may be paths, such as options."""
    _watches.append(watch := Watch(roots, named))
    try:
        yield watch
    finally:
        _watches.remove(watch)


def note_loaded(roots: set[Code]) -> None:
    files_of(roots)  # Which settles the versions that they have imported.
    for watch in _watches:
        watch.roots |= roots


def is_watching() -> bool:
    return bool(_watches)


# What code depends on


def files_of(roots: Iterable[Code]) -> dict[str, Used]:
    found: dict[str, Used] = {}
    for root in roots:
        _inherit(root)
        found |= _read_by[root]
    return found


def _inherit(root: Code) -> None:
    """Add to what some code has read that of the modules which it imports, and so on.

    The first version stays, since `from module import name` keeps its value when that module is imported anew.
    """
    waiting = [root]
    imports: dict[Code, set[str]] = {}
    while waiting:
        if (code := waiting.pop()) not in imports:
            imports[code] = _imports_of(code)
            waiting += imports[code]
    sizes = None
    while sizes != (sizes := [len(_read_by[code]) for code in imports]):  # Imports may go round in a circle.
        for code, sources in reversed(imports.items()):
            for source in sources:
                _read_by[code] = _read_by[source] | _read_by[code]


def _imports_of(code: Code) -> set[str]:
    sources = {path for path, used in list(_read_by[code].items()) if used.use == "source" and path != code}
    if not isinstance(code, str):
        return sources
    if code not in _read_by[code]:
        _catch_up(code)
    whole = compiled(_read_by[code][code].version)
    for path in absent_files(whole):  # As for an optional file of local settings.
        _read_by[code].setdefault(path, Used(Version(path, None), "loaded"))
    return imported_files(whole) - {code} | sources


def _catch_up(source: str) -> None:
    """For a module that was imported unwatched. It may then have read any file that it names outside its functions."""
    _note_source(source)
    whole = compiled(_read_by[source][source].version)
    for text in (constant for constant in whole.co_consts if isinstance(constant, str)):
        for version in map(version_of, map(_absolute, (text, Path(source).parent / text))):
            if version.stamp and is_users(version.path):
                _read_by[source].setdefault(version.path, Used(version, "named"))


def _note_source(source: str) -> None:
    _read_by[source][source] = Used(version := version_of(source), "source")
    version.checksum(), compiled(version)  # Before the next edit.


def forget_edited(roots: Iterable[Code]) -> set[str]:
    """Let Python import anew each of these modules that depends on a changed file. Returns their files."""
    sources = [path for path, used in files_of(roots).items() if used.use == "source"]
    stale = {source for source in sources if any(_outdates(source, used) for used in list(_read_by[source].values()))}
    for name, path in users_modules().items() if stale else ():
        if path in stale:
            module, (package, _, member) = sys.modules.pop(name), name.rpartition(".")
            if getattr(sys.modules.get(package), member, None) is module:
                delattr(sys.modules[package], member)
            with suppress(OSError, AttributeError, TypeError):
                Path(module.__cached__).unlink()  # Python would take it for current within the same second.
            invalidate_caches()
    for source in stale:
        del _read_by[source]
    return stale


def _outdates(source: str, used: Used) -> bool:
    """A module that the program has imported too may hold the program's state, so it stays when samples arrive."""
    return not used.version.is_current() and (used.node is None or not _is_in_program(source))


def _is_in_program(source: str) -> bool:
    names = list(vars(sys.modules["__main__"]).values())
    return source in map(file_of, names)


# The hook


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in EVENTS:
        return
    target = arguments[event == "os.rename"]
    if isinstance(target, CodeType):
        target = target.co_filename if target.co_name == "<module>" and target.co_filename.endswith(".py") else 0
    if isinstance(target, str | bytes | os.PathLike | None):
        with suppress(OSError, ValueError):  # The call itself may then fail, as it would have.
            _note(event, _absolute(target or "."), arguments, sys._getframe().f_back)


def _note(event: str, path: str, arguments: tuple[Any, ...], frame: FrameType | None) -> None:
    if frame is None or not _is_own(path):
        return
    is_pythons = str(frame.f_globals.get("__name__")).startswith(MACHINERY)
    if is_pythons != (event == "exec") and (event != "open" or ".py" in Path(path).name):
        return
    if event == "exec":
        _read_by[path].clear()
        _note_source(path)
    if (caller := _caller(frame)) is None:
        return
    if event == "os.rename" or (event == "open" and arguments[2] & WRITING):
        _note_written(path)
    elif event == "exec":
        _note_read(_read_by[path][path], caller.codes)
    elif event == "open":
        for version in map(version_of, [path, *_new_listing(path)]):
            _note_read(Used(version, caller.use, caller.node), caller.codes)
    else:
        _listed[path] = set()


def _new_listing(path: str) -> list[str]:
    """Code that lists a folder and reads a file in it would read a new one of that kind too."""
    folder, _, name = path.rpartition(os.sep)
    if folder not in _listed or (suffix := Path(name).suffix) in _listed[folder]:
        return []
    _listed[folder].add(suffix)
    return [f"{folder}{os.sep}{ANY_NAME}{suffix}"]


def _note_read(used: Used, codes: set[Code]) -> None:
    path = used.version.path
    for watch in _watches:
        first = watch.read.setdefault(path, used)
        if first.node is not None and used.node is None:  # Then it holds more than a stream's samples.
            watch.read[path] = used
    # Every run that has such an option notes the file itself, so the other runs need not depend on it.
    if not any(path in watch.written or (path in watch.named and used.use == "opened") for watch in _watches):
        for code in codes:
            _read_by[code][path] = used


def _note_written(path: str) -> None:
    for watch in _watches:
        watch.written.add(path)
    for read in list(_read_by.values()):
        if path in read and read[path].use != "source":
            del read[path]


class _Caller(NamedTuple):
    codes: set[Code]
    use: Use
    node: int | None = None


def _caller(frame: FrameType | None) -> _Caller | None:
    """The user's code between this frame and our call of it. None if the frame does not work for a plugin."""
    codes: set[Code] = set()
    importing: set[Code] = set()
    while frame and not (code := frame.f_code).co_filename.startswith(PACKAGE):
        if _is_own(code.co_filename):
            codes |= {(code.co_filename, code), _absolute(code.co_filename)}
        if code.co_name == "<module>":
            if not codes:
                return None  # A library is setting itself up.
            importing |= _read_by.keys() & {code.co_filename}
        frame = frame.f_back
    if frame:
        node = frame.f_locals["node"] if frame.f_code in _node_streams else None
        return _Caller(codes, "loaded" if importing else "opened", node) if codes else None
    roots = [root for watch in _watches if threading.current_thread() not in watch.threads for root in watch.roots]
    codes = codes.union(roots) if roots else importing  # A plugin's thread, or else the program's own import.
    return _Caller(codes, "loaded") if codes else None


def _is_own(path: str) -> bool:
    return path in _plugin_files or is_users(path)


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))  # noqa: PTH100 - Links stay, since they may be bent to other files.
