import gc
import os
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

import dog_mpi
from dog_mpi.comm.startup import limit_threads

limit_threads()
# Each test has a cache folder of its own, for which Matplotlib would read all fonts again.
os.environ.setdefault("MPLCONFIGDIR", str(Path(__file__).parent.parent / ".matplotlib_cache"))
# Tests start many launchers, so they keep the environment as it was before MPI_Init added to it.
from helpers import launch  # noqa: E402

if "DOG_MPI_ON_RANKS" not in os.environ:
    collect_ignore = ["ranks"]  # Those tests run only under a launcher, which test_on_ranks.py provides.

    from hypothesis import HealthCheck, settings  # They do not use it, and every rank would have to load it.

    unchecked = list(HealthCheck)
    settings.register_profile(
        "quick", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=unchecked
    )
    settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="also run the tests that need root and system packages")
    parser.addoption("--slow", action="store_true", help="also run the tutorials, the notebook and whole sweeps")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports large libraries. They are never garbage, so the garbage collector need not scan them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(config, items):
    unasked = {marker for marker in ("cluster", "slow") if not config.getoption(f"--{marker}")}
    left_out = [item for item in items if any(map(item.get_closest_marker, unasked))]
    if left_out:
        items[:] = [item for item in items if not any(map(item.get_closest_marker, unasked))]
        config.hook.pytest_deselected(items=left_out)
    items.sort(key=lambda item: item.path.name != "test_on_ranks.py")  # A long job at the end would leave a core idle.


def pytest_deselected(items):
    """xdist drops what its workers deselect, so they hand it over when they end."""
    for item in items:
        getattr(item.config, "workeroutput", {}).setdefault("deselected", []).append(item.nodeid)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    if deselected := getattr(node, "workeroutput", {}).get("deselected"):  # Every worker has the same ones.
        stats = node.config.pluginmanager.get_plugin("terminalreporter").stats
        stats["deselected"] = [SimpleNamespace(nodeid=name) for name in deselected]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setitem(launch.ENVIRONMENT, "XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def shared():
    folder = launch.STARTED_IN / os.environ.get("DOG_MPI_TEST_DATA", "")
    if not (folder / "reference").is_dir():
        pytest.skip("set DOG_MPI_TEST_DATA to the folder that holds the public data/ and reference/")
    return folder.resolve()


@pytest.fixture
def gpu():
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def run(tmp_path):
    """A run on one rank, in this process, from `key=value` words."""
    numbers = count()
    return lambda *words, **config: dog_mpi.run(config, *words, out=tmp_path / f"run-{next(numbers)}", progress=False)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = Path(tmp_path / name)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
