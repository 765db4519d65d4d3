"""Finds the user's modules that some code takes anything from.

Python reports only a module's first import, so the code is read to find the others.
"""

import dis
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from dog_mpi.support.user_code.versions import Version

PACKAGE = str(Path(__file__).parents[2]) + os.sep
IMPORTING_CALLS = {"import_module", "__import__"}
ANY_MODULE = "*"
NO_CODE = compile("", "<none>", "exec")  # Stands for a file that cannot be compiled.

# A source file, or a function. Python takes alike functions of different files for equal.
Code = str | tuple[str, CodeType]


def is_users(path: str) -> bool:
    """Whether a file belongs neither to the system, nor to Python, nor to an installed package, nor to this one."""
    if path.startswith("<"):
        return not path.startswith("<frozen")
    return _is_users_folder(path.rpartition(os.sep)[0])


@lru_cache(1 << 14)
def _is_users_folder(folder: str) -> bool:
    resolved = Path(os.path.realpath(folder))
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint([*Path(folder).parts, *resolved.parts])
    return not (is_installed or any(map(resolved.is_relative_to, _foreign_folders())))


@cache
def _foreign_folders() -> list[Path]:
    folders = [PACKAGE, "/proc", "/sys", *map(sysconfig.get_path, ("stdlib", "purelib", "platlib"))]
    return [Path(folder).resolve() for folder in folders]


def file_of(module: Any) -> str | None:
    """That of one of the user's modules. The main program has none, since another one may resume its run."""
    if not isinstance(module, ModuleType) or module is sys.modules.get("__main__"):
        return None
    path = object.__getattribute__(module, "__dict__").get("__file__")  # Without waking a lazy module.
    return os.path.abspath(path) if isinstance(path, str) and is_users(path) else None  # noqa: PTH100


def users_modules() -> dict[str, str]:
    """The names and files of those that are loaded."""
    return {name: path for name, module in list(sys.modules.items()) if (path := file_of(module))}


@cache
def compiled(source: Version) -> CodeType:
    with suppress(OSError, SyntaxError, ValueError):
        if source.path.endswith(".py"):
            return compile(Path(source.path).read_bytes(), source.path, "exec", dont_inherit=True)
    return NO_CODE


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def imported_files(code: CodeType) -> set[str]:
    """Of the user's loaded modules, those that the code imports, also within its functions."""
    names = _imported_names(code.co_filename, code)
    if ANY_MODULE in names:
        return set(users_modules().values())
    return {path for name in names if (path := file_of(sys.modules.get(name)))}


def absent_files(code: CodeType) -> set[str]:
    """Where the user could put the modules that the code tries to import, and that are not loaded."""
    names = {name.partition(".")[0] for name in _imported_names(code.co_filename, code)} - {ANY_MODULE, *sys.modules}
    files = (Path(folder, f"{name}.py").absolute() for folder in sys.path for name in names)
    return {str(file) for file in files if is_users(str(file)) and not file.exists()}


@cache
def _imported_names(file: str, whole: CodeType) -> set[str]:
    names = set()
    for code in nested(whole):
        if IMPORTING_CALLS.intersection(code.co_names):
            names.add(ANY_MODULE)
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                package = _package_of(file) if level.argval else None
                with suppress(ImportError):
                    name = resolve_name("." * level.argval + step.argval, package)
                    names |= {*with_packages(name), *(f"{name}.{member}" for member in members.argval or ())}
    return names


def _package_of(file: str) -> str | None:
    return next((sys.modules[name].__package__ for name, path in users_modules().items() if path == file), None)


def with_packages(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:count]) for count in range(1, len(parts) + 1)]


def reached_from(plugin: Any) -> set[Code]:
    """For a plugin in memory: the user's code that it can call, and the files of the modules whose names it uses."""
    found: set[Code] = set()
    waiting, seen, modules = [plugin], {}, users_modules()
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, FunctionType):
            if is_users(value.__code__.co_filename):
                found.update((code.co_filename, code) for code in nested(value.__code__))
                found.update(_files_named_by(value, modules))
                waiting += [value.__globals__[name] for name in _global_names(value)]
            for cell in value.__closure__ or ():
                with suppress(ValueError):
                    waiting.append(cell.cell_contents)
        elif isinstance(value, ModuleType):
            found.update(filter(None, [file_of(value)]))
        else:
            waiting += _parts(value)
    return found


def _global_names(function: FunctionType) -> set[str]:
    steps = (step for code in nested(function.__code__) for step in dis.get_instructions(code))
    return {step.argval for step in steps if step.opname == "LOAD_GLOBAL"} & function.__globals__.keys()


def _files_named_by(function: FunctionType, modules: dict[str, str]) -> Iterator[str]:
    """A constant does not say where it came from, so any module that has the same one by that name counts."""
    yield from imported_files(function.__code__)
    for name in _global_names(function):
        if not (callable(value := function.__globals__[name]) or isinstance(value, ModuleType)):
            yield from (path for module, path in modules.items() if vars(sys.modules[module]).get(name, ...) is value)


def _parts(value: Any) -> list[Any]:
    """Those that may hold code."""
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, MethodType | staticmethod | classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, type):
        return [part for base in value.__mro__ if _is_users_class(base) for part in vars(base).values()]
    own = getattr(value, "__dict__", {})
    # A cache has the function that it wraps, and a PyTorch module its layers.
    return [type(value), own.get("__wrapped__"), *own.get("_modules", {}).values()]


def _is_users_class(kind: type) -> bool:
    return kind.__module__ == "__main__" or file_of(sys.modules.get(kind.__module__)) is not None
