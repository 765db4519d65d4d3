"""The files that plugins use: a change to one makes a sweep run again, and a resume refuse."""

import importlib
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import dog_mpi
from dog_mpi import InputError
from helpers.launch import TESTS, cli, mpirun, only_message

ROUNDS = 6
STOP = "checkpoint.wall_seconds=1e-9", "output.block_rounds=1"
# Its model moves by `rate()` in each round from the third, so the final one shows which file the run has seen.
DRIFTING = """
import functools, glob, importlib, pathlib
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import dog_mpi

{top}

def rate():
    {body}

class Drifting(dog_mpi.Algorithm):
    state = ("played",)

    def __init__(self, models, gossip, table=None):
        super().__init__(models, gossip)
        self.played = 0
        if table:
            models[:] = np.loadtxt(table)

    def learn(self, gradient, step):
        self.played += 1
        if self.played > 2:
            self.models += rate()
"""


def put(name, value):
    (path := Path(name)).parent.mkdir(exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, [float(value)])
    else:
        path.write_text(f"RATE = {value}\n" if path.suffix == ".py" else f"{value}\n")


def drifting(top="", body="return 1", name="drifting.py"):
    Path(name).write_text(DRIFTING.format(top=top, body=body))
    return f"{name}:Drifting"


def sweep(*words, seeds=2, grid=None, **base):
    content = {"base": {"nodes": 2, "rounds": ROUNDS, "regret.static": False} | base, "seeds": seeds, "grid": grid}
    return dog_mpi.sweep(content, *words, out="out", progress=False)


def rates(result):
    return [run.models[0, 0] / (ROUNDS - 2) for run in result.runs()]


def folders(result):
    return [run.folder for run in result.runs()]


def stopped(**keys):
    result = dog_mpi.run(None, *STOP, out="run", progress=False, **{"nodes": 2, "rounds": ROUNDS} | keys)
    assert not Path("run/summary.json").exists()
    return result


def resumed(*words, **keys):
    return dog_mpi.resume("run", "checkpoint.wall_seconds=null", *words, progress=False, **keys)


@pytest.fixture(autouse=True)
def own_modules(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    for name in [name for name in sys.modules if name.startswith("test_") and name != __name__]:
        monkeypatch.delitem(sys.modules, name)  # A computed import may reach any of them, so all would be read.
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("constants", "helpers", "drifting")]:
        del sys.modules[name]


WAYS = {
    "constant": ("constants.py", "from constants import RATE as R", "return R"),
    "import in a function": ("constants.py", "", "from constants import RATE; return RATE"),
    "computed import": ("constants.py", "", "return importlib.import_module('con' + 'stants'.lower()).RATE"),
    "relative import": ("helpers/constants.py", "from helpers import VALUE", "return VALUE"),
    "at import": ("rate.npy", "RATE = np.load('rate.npy')[0]", "return RATE"),
    "in a round": ("rate.txt", "", "return np.loadtxt('rate.txt')"),
    "kept for later runs": ("rate.txt", "read = functools.cache(lambda: np.loadtxt('rate.txt'))", "return read()"),
    "mapped": ("rate.npy", "", "return float(np.load('rate.npy', mmap_mode='r+')[0])"),
    "pandas": ("rate.csv", "import pandas", "return pandas.read_csv('rate.csv', header=None)[0][0]"),
    "package data": ("helpers/rate.txt", "import pkgutil", "return float(pkgutil.get_data('helpers', 'rate.txt'))"),
    "thread": ("rate.txt", "", "return ThreadPoolExecutor(1).submit(np.loadtxt, 'rate.txt').result()"),
}


@pytest.mark.parametrize("way", [pytest.param(way, marks=[pytest.mark.slow] * ("computed" in way)) for way in WAYS])
def test_a_sweep_runs_again_after_a_change_and_only_then(write, way):
    file, top, body = WAYS[way]
    put("helpers/constants.py", 0), put(file, 1)
    write("helpers/__init__.py", "from .constants import RATE\nVALUE = +RATE")
    grid = {"algorithm": [drifting(top, body), "dog"]}
    first = sweep(grid=grid)
    assert rates(first)[:2] == [1, 1]
    put(file, 1)
    assert folders(sweep(grid=grid)) == folders(first)
    put(file, 3)
    second = sweep(grid=grid)
    assert rates(second)[:2] == [3, 3] and folders(second)[2:] == folders(first)[2:]
    assert folders(sweep(grid=grid)) == folders(second)
    put(file, 1)
    assert folders(sweep(grid=grid)) == folders(first)


@pytest.mark.parametrize("way", ["constant", "at import", "in a round", "kept for later runs"])
def test_a_resume_refuses_a_changed_file_unless_that_is_allowed(way):
    file, top, body = WAYS[way]
    put(file, 1)
    stopped(algorithm=drifting(top, body), rounds=20)
    done = dog_mpi.resume("run", progress=False).summary["rounds"]  # Beyond the round that first opens the file.
    put(file, 3)
    with pytest.raises(InputError, match=rf"{file}, which your code uses, has changed.*allow_changed_code=true"):
        resumed()
    dog_mpi.resume("run", "checkpoint.allow_changed_code=true", progress=False)
    result = resumed()
    assert result.models[0, 0] == done - 2 + 3 * (20 - done)
    assert sum("allow_changed_code" in note for note in result.summary["notes"]) == 1


@pytest.mark.parametrize("key", ["loss", "model", "gossip.rule", "liars.attack", "data.stream"])
def test_every_kind_of_plugin_is_watched(write, key):
    example = key.rpartition(".")[2]
    text = (TESTS.parent / "examples" / f"{example}.py").read_text()
    name = text.split("\ndef " if example == "stream" else "\nclass ")[1].partition("(")[0]
    write("own.py", f"{text}\nopen('table.txt').close()\n")
    keys = {key: f"own.py:{name}", "nodes": 4, "step.size": 0.1} | {"liars.nodes": [1] * (example == "attack")}
    put("table.txt", 1)
    first = folders(sweep(seeds=1, **keys))
    stopped(**keys)
    put("table.txt", 2)
    assert folders(sweep(seeds=1, **keys)) != first
    with pytest.raises(InputError, match=r"table\.txt"):
        resumed()


@pytest.mark.slow
def test_weights_that_pytorch_loads(write):
    torch = pytest.importorskip("torch")
    lines = "layer = torch.nn.Linear(features, outputs)", "layer.load_state_dict(torch.load('w.pt'))", "return layer"
    write("net.py", "import torch\ndef build(features, outputs):\n    " + "\n    ".join(lines))
    for value in (1.0, 2.0):
        torch.save({"weight": torch.full((1, 3), value), "bias": torch.zeros(1)}, "w.pt")
        (run,) = sweep("step.size=1e-9", "data.features=3", seeds=1, model="net.py:build").runs()
        assert run.models[0, 0] == pytest.approx(value)


def test_a_module_that_another_plugin_or_the_program_has_imported(write):
    put("rate.txt", 1)
    write("constants.py", "import numpy\nRATE = float(numpy.loadtxt('rate.txt'))")
    importlib.import_module("constants")
    plugins = [drifting("from constants import RATE", "return RATE", name) for name in ("one.py", "drifting.py")]
    grid = {"algorithm": [plugins[0], "drifting:Drifting"]}
    assert rates(sweep(seeds=1, grid=grid)) == [1, 1]
    for value in (2, 3):
        put("rate.txt", value)
        assert rates(sweep(seeds=1, grid=grid)) == [value, value]
    put("rate.txt", 4)
    importlib.reload(sys.modules["constants"])
    assert rates(sweep(seeds=1, grid=grid)) == [4, 4]


@pytest.mark.parametrize("file", ["constants.py", "rate.txt"])
def test_a_plugin_in_memory(file):
    put("constants.py", 1), put("rate.txt", 1)
    cell = {"__name__": "__main__"}
    exec(DRIFTING.format(top="from constants import RATE", body="return RATE * np.loadtxt('rate.txt')"), cell)
    stopped(algorithm=cell["Drifting"], rounds=20)
    dog_mpi.resume("run", algorithm=cell["Drifting"], progress=False)
    put(file, 2)
    with pytest.raises(InputError, match=file):
        resumed(algorithm=cell["Drifting"])
    put(file, 1)
    assert resumed(algorithm=cell["Drifting"]).models[0, 0] == 18


def test_what_a_plugin_writes_outdates_nothing():
    body = "print(1, file=open('log.txt', 'a')); np.save('scratch.npy', np.random.rand()); np.load('scratch.npy'); "
    plugin = drifting(
        "", body + "pathlib.Path('new').touch(); pathlib.Path('new').replace('old'); open('old'); return 1"
    )
    first = folders(sweep(algorithm=plugin))
    stopped(algorithm=plugin)
    Path("old").unlink()
    assert folders(sweep(algorithm=plugin)) == first and resumed().models[0, 0] == ROUNDS - 2


def test_a_file_that_comes_into_being(write):
    put("parts/a.txt", 1)
    top = "def extra():\n    try:\n        return float(open('extra').read())\n    except OSError:\n        return 0"
    plugin = drifting(top, "return extra() + sum(map(np.loadtxt, glob.glob('parts/*.txt')))")
    first = folders(sweep(algorithm=plugin))
    put("parts/job.log", 1)
    assert folders(sweep(algorithm=plugin)) == first
    put("parts/b.txt", 2)
    assert rates(sweep(algorithm=plugin)) == [3, 3]
    put("extra", 4)
    assert rates(sweep(algorithm=plugin)) == [7, 7]


def test_only_the_runs_whose_option_names_a_file_depend_on_it():
    put("a.txt", 0), put("b.txt", 0)
    keys = {"algorithm": drifting(), "seeds": 1, "grid": {"algorithm.options.table": ["a.txt", "b.txt"]}}
    first = folders(sweep(**keys))
    put("a.txt", 4)
    assert rates(second := sweep(**keys)) == [2, 1] and folders(second)[1] == first[1]


def test_a_file_that_only_a_compiled_library_opens_counts_if_an_option_names_it():
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    plugin = drifting("import pyarrow.parquet as pq", "return pq.read_table('r.parquet')['r'][0].as_py()")
    Path("drifting.py").write_text(Path("drifting.py").read_text().replace("if table:", "if False:"))
    for value in (1, 2):
        parquet.write_table(pyarrow.table({"r": [value]}), "r.parquet")
        assert rates(sweep("algorithm.options.table=r.parquet", algorithm=plugin, seeds=1)) == [value]


def test_runs_that_diverged_or_stopped_are_made_again():
    plugin = drifting("", "return np.loadtxt('rate.txt')")
    put("rate.txt", "inf")
    assert set(sweep(algorithm=plugin).results["status"]) == {"diverged"}
    put("rate.txt", 1)
    words = "checkpoint.wall_seconds=1e-9", "output.block_rounds=2", "checkpoint.allow_changed_code=true"
    assert set(sweep(*words, algorithm=plugin).results["status"]) == {"unfinished"}
    put("rate.txt", 2)
    assert rates(sweep(*words[1:], algorithm=plugin)) == [2, 2]


def test_a_copied_project_goes_by_its_own_files(monkeypatch):
    put("rate.txt", 1)
    drifting("", "return np.loadtxt('rate.txt')")
    sweep(algorithm="drifting:Drifting")
    shutil.copytree("out", "copy/out")
    monkeypatch.chdir("copy")
    put("rate.txt", 2)
    assert rates(sweep(algorithm="drifting:Drifting")) == [2, 2]


LIVE = """
import numpy as np

def samples(node, start):
    for value in np.loadtxt(f"secret-{node}.txt")[start:]:
        yield [value, 1], 1
"""
LIVE_KEYS = {"data.stream": "live.py:samples", "step.size": 0.1}


def append(name, count):
    with Path(name).open("a") as file:
        file.write("0.5\n" * count)


def test_a_live_streams_file_may_grow_but_not_change(write):
    write("live.py", LIVE)
    append("secret-0.txt", 4), append("secret-1.txt", 4)
    stopped(rounds=None, **LIVE_KEYS)
    write("secret-1.txt", "0.7\n" * 9)
    with pytest.raises(InputError, match=r"secret-1\.txt"):
        resumed()
    write("secret-1.txt", "0.5\n" * 9), append("secret-0.txt", 5)
    assert resumed().summary["rounds"] == 9


ON_RANKS = """
import pathlib, sys
from mpi4py import MPI
import dog_mpi

rank = MPI.COMM_WORLD.rank
def spy(event, arguments):
    if event == "open" and any(word in str(arguments[0]) for word in (f"secret-{1 - rank}", f"rank-{1 - rank}-of-2")):
        sys.exit(f"rank {rank} opened {arguments[0]}")

def rounds():
    base = {"data.stream": "live.py:samples", "step.size": 0.1}
    return dog_mpi.sweep({"base": base}, out="out", progress=False).runs()[0].summary["rounds"]

sys.addaudithook(spy)
dog_mpi.resume("run", "checkpoint.wall_seconds=null", progress=False)
assert rounds() == rounds() == 4
MPI.COMM_WORLD.Barrier()
if rank:
    pathlib.Path("secret-1.txt").write_text("0.5\\n" * 7)
assert rounds() == 7
"""


def test_a_sites_files_are_known_to_its_own_rank_alone(write):
    write("live.py", LIVE)
    append("secret-0.txt", 4), append("secret-1.txt", 4)
    stopped(rounds=None, **LIVE_KEYS)
    write("secret-1.txt", "0.7\n" * 4)
    assert "secret-1.txt" in only_message(cli(2, "resume", "run", status=2))
    write("secret-1.txt", "0.5\n" * 4)
    mpirun(2, sys.executable, write("ranks.py", ON_RANKS))
    stored = [path for folder in ("out", "run") for path in Path(folder).rglob("*") if path.is_file()]
    telling = [path for path in stored if b"secret-1" in path.read_bytes()]
    assert [path.name for path in telling] == ["rank-1-of-2.json"] * 3
    assert not any(path.stat().st_mode & 0o077 for path in telling)


COUNTING = """
import sys
import dog_mpi

events = []
sys.addaudithook(lambda event, arguments: events.append((event, str(arguments[:1]))))
dog_mpi.run(nodes=2, rounds=3, progress=False)
assert not any(event == "sys.addaudithook" for event, _ in events)
dog_mpi.sweep({"base": {"algorithm": "drifting.py:Drifting", "nodes": 2, "rounds": 6}, "seeds": 3}, out="out")
print(sum(event == "open" and "huge" in path for event, path in events))
"""


def test_a_plain_run_is_not_watched_and_an_untouched_file_is_not_read_again(write):
    put("huge.txt", 1)
    sweep(algorithm=drifting("open('huge.txt').close()"), **{"regret.static": True})
    # The plugin opens it once. A new run takes its checksum from the two that are stored.
    assert mpirun(None, sys.executable, write("counting.py", COUNTING)).stdout.split() == ["1"]


def made_again(name, *words):
    """The methods of a sweep of release 0.6.0 whose runs do not serve."""
    before = set(Path(name, "runs").iterdir())
    table = dog_mpi.sweep(f"{name}.yaml", *words, out=name, progress=False).results
    assert before <= set(Path(name, "runs").iterdir())
    return {method for method, run in zip(table["method"], table["run"], strict=True) if Path(name, run) not in before}


def test_which_runs_of_an_earlier_release_still_serve():
    shutil.unpack_archive(TESTS / "stored/plugin_sweeps/0.6.0.zip")
    assert made_again("open") == {"access", "path", "algorithm", "model", "loss"}
    with pytest.raises(InputError, match=r"another look at its samples; set privacy\.allow_repeats=true"):
        made_again("private")
    spent = dog_mpi.load_sweep("private").results["epsilon_spent"][0]
    assert made_again("private", "privacy.allow_repeats=true") == {"algorithm"}
    assert made_again("private") == set() and dog_mpi.load_sweep("private").results["epsilon_spent"][0] > spent


def test_an_optional_module_that_appears_outdates_the_runs(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    algorithm = drifting("try:\n    from own_settings import RATE\nexcept ImportError:\n    RATE = 1", "return RATE")
    assert rates(sweep(algorithm=algorithm)) == [1, 1]
    put("own_settings.py", 3)
    assert rates(sweep(algorithm=algorithm)) == [3, 3]
