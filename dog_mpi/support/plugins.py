"""Loads the user's own code, named as `module:object` or `file.py:object`, and tells its versions apart."""

import hashlib
import importlib
import inspect
import runpy
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from dog_mpi.errors import InputError, JobError
from dog_mpi.support.user_code import watch
from dog_mpi.support.user_code.imports import Code, file_of, is_users, reached_from, with_packages

IN_MEMORY = "<memory>"  # Stands for the module of an object that was handed over in Python.
_registered: dict[str, Any] = {}
_names_by_file: dict[str, dict[str, Any]] = {}


def is_plugin(name: str) -> bool:
    return ":" in name


def is_instance(value: object, module: str, name: str) -> bool:
    """Without importing the module: nobody can hold its objects unless it is loaded."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


@contextmanager
def explaining(what: str) -> Iterator[None]:
    """Turns a failure of the user's own code into one message, with the last line of theirs that it passed."""
    try:
        yield
    except JobError:
        raise
    except Exception as error:
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(Path(frame.filename))]
        where = f" at {own[-1].filename}, line {own[-1].lineno}" if own else ""
        raise InputError(f"{what} failed{where}: {type(error).__name__}: {' '.join(str(error).split())}") from error


def register(plugin: Any) -> str:
    """A name by which a config can refer to a class or function in memory. Every rank must register it."""
    stem = getattr(plugin, "__name__", type(plugin).__name__).strip("<>")
    name, number = stem, 1
    while _registered.setdefault(name, plugin) is not plugin:  # As when a notebook's cell is run again.
        name = f"{stem}-{(number := number + 1)}"
    return f"{IN_MEMORY}:{name}"


def _names_in(source: str) -> dict[str, Any]:
    if not source.endswith(".py"):
        return vars(importlib.import_module(source))
    if (path := watch.adopt(source)) not in _names_by_file:
        _names_by_file[path] = runpy.run_path(path)
    return _names_by_file[path]


def code_of(name: str) -> set[Code]:
    """Where a plugin's code begins, as far as it is loaded."""
    source, _, attribute = name.rpartition(":")
    if source == IN_MEMORY:
        return reached_from(_registered.get(attribute))
    if source.endswith(".py"):
        return {watch.adopt(source)}
    own = getattr(sys.modules.get(source), "__file__", None)
    return set(filter(None, [own and watch.adopt(own), *map(file_of, map(sys.modules.get, with_packages(source)))]))


def _forget_if_edited(name: str) -> None:
    """So that a process which lives on, such as a notebook's, uses the files as they are now."""
    watch.begin()
    for path in watch.forget_edited(code_of(name)):
        _names_by_file.pop(path, None)


def watching_plugins(names: list[str], options: Iterable[str]) -> AbstractContextManager[watch.Watch]:
    """For the length of a run, in which no plugin is imported anew."""
    for name in names:
        _forget_if_edited(name)
    return watch.watching(set().union(*map(code_of, names)), options)


def load_plugin(name: str, key: str) -> Any:
    source, _, attribute = name.rpartition(":")
    if not source or not attribute:
        raise InputError(f"{key}: write module:object or file.py:object, not {name!r}")
    if not (source.startswith("dog_mpi.") or watch.is_watching()):
        _forget_if_edited(name)
    if source == IN_MEMORY:
        if attribute not in _registered:
            again = ", or give it again, as in dog_mpi.load(folder, model=build)" * (key == "model.name")
            raise InputError(f"{key}: {attribute} existed only in the program that ran it; put it in a file{again}")
        return _registered[attribute]
    if "" not in sys.path and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # `python -m` looks there; the console script should too.
    with explaining(f"{key}: importing {source}"):
        try:
            names = _names_in(source)
        except (ImportError, OSError, SyntaxError) as error:
            raise InputError(f"{key}: cannot import {source}: {error}{_import_advice(source, error)}") from error
    if not source.startswith("dog_mpi."):
        watch.note_loaded(code_of(name))
    if attribute not in names:
        raise InputError(f"{key}: {source} has no {attribute!r}")
    return names[attribute]


def _import_advice(source: str, error: Exception) -> str:
    """A file's own folder is not searched, since one plugin might then get another's module of the same name."""
    missing, folder = error.name if isinstance(error, ModuleNotFoundError) else None, Path(source).parent
    if missing == "torch":
        return '; install it with `pip install "dog_mpi[torch]"`'
    is_beside = missing and ((folder / f"{missing}.py").is_file() or (folder / missing).is_dir())
    return f"; add {folder} to PYTHONPATH, or run from that folder" if is_beside else ""


def code_checksum(name: str) -> str:
    """Changes with the plugin's file, and with the user's own files that it imports code from."""
    plugin, source = load_plugin(name, name), name.rpartition(":")[0]
    if source == IN_MEMORY:
        return hashlib.sha256(repr([*_instructions(plugin), *_settings(plugin)]).encode()).hexdigest()
    path = Path(source if source.endswith(".py") else inspect.getfile(importlib.import_module(source)))
    contents = sorted(file.read_bytes() for file in _own_files(_names_in(source), {path.resolve()}))
    return hashlib.sha256(b"\0".join(contents)).hexdigest()


def _own_files(names: dict[str, Any], found: set[Path]) -> set[Path]:
    """Adds the user's own files that the names come from."""
    for value in list(names.values()):
        module = value if inspect.ismodule(value) else sys.modules.get(getattr(value, "__module__", None) or "")
        path = Path(getattr(module, "__file__", None) or "").resolve()
        if path not in found and _is_users(path) and module is not sys.modules["__main__"]:
            found.add(path)
            _own_files(vars(module), found)
    return found


def _is_users(path: Path) -> bool:
    return path.suffix == ".py" and is_users(str(path))


def _settings(plugin: Any) -> Iterator[Any]:
    """Of a model that is already built: the classes and simple attributes of its layers, such as dropout's rate."""
    is_module = is_instance(plugin, "torch.nn", "Module")
    for layer in plugin.modules() if is_module else [] if callable(plugin) else [plugin]:
        attributes = [value for name, value in vars(layer).items() if name != "training"]
        for part in (type(layer), *attributes):
            yield from _instructions(part)


def _instructions(code: Any) -> Iterator[Any]:
    """What a class or function in memory does, as far as its bytecode, constants and captured values show."""
    if isinstance(code, CodeType):
        yield code.co_code, code.co_names
        parts = list(code.co_consts)
    elif isinstance(code, FunctionType):
        parts = [code.__code__, *(code.__defaults__ or ())]
        for cell in code.__closure__ or ():
            with suppress(ValueError):
                parts += [] if callable(cell.cell_contents) else [cell.cell_contents]
    elif isinstance(code, type):
        own = [base for base in code.__mro__ if not base.__module__.startswith(("builtins", "dog_mpi"))]
        parts = [value for base in own for name, value in vars(base).items() if name != "__module__"]
    elif isinstance(code, partial):
        parts = [code.func, *code.args, *code.keywords.values()]
    else:
        parts = []
        if isinstance(code, str | int | float | tuple | None):
            yield code
    for part in parts:
        yield from _instructions(part)
