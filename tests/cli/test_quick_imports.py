"""The finder of a job's start finds what Python's own does."""

import os
import py_compile
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from zipfile import ZipFile

import pytest

from dog_mpi.support.quick_imports import quick_imports

FIRST = "plain.py package/__init__.py both.py both/__init__.py spread/a.py beside.py beside/x.txt hidden/x.txt bare"
SECOND = "plain.py hidden.py spread/b.py folder.py bare.py"


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", [os.fspath(Path.cwd() / name) for name in ("absent", "first", "a.zip", "second")])
    monkeypatch.setattr(sys, "path_importer_cache", {})
    for folder, names in ("first", FIRST), ("second", SECOND):
        for path in (Path(folder, name) for name in names.split()):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("value = 1")


def found(name):
    spec = PathFinder.find_spec(name)
    return spec and (spec.origin, spec.cached, type(spec.loader), list(spec.submodule_search_locations or []))


def test_it_finds_what_python_does():
    Path("first/folder.py").mkdir()
    Path("first/linked.py").symlink_to("plain.py")
    Path("first/broken.py").symlink_to("nothing")
    py_compile.compile("first/plain.py", "first/compiled.pyc")
    with ZipFile("a.zip", "w") as archive:
        archive.writestr("zipped.py", "")
    names = "plain package both spread beside hidden bare folder linked compiled zipped broken Plain".split()  # noqa: SIM905
    usual = list(map(found, names))
    with quick_imports():
        assert list(map(found, names)) == usual and usual.count(None) == 2


def test_stale_bytecode_is_not_used_and_later_modules_are_found():
    py_compile.compile("first/plain.py")
    Path("first/plain.py").write_text("value = 22")
    with quick_imports():
        assert import_module("plain").value == 22
    del sys.modules["plain"]
    Path("first/later.py").touch()
    assert found("later")
