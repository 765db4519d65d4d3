"""A sweep keeps what is not its own, and goes on whatever happens to one of its runs."""

import os
import shutil
import subprocess
from pathlib import Path

import networkx as nx
import pytest

import dog_mpi
import oracle
from dog_mpi.errors import JobError
from dog_mpi.kernels import KERNELS
from helpers.launch import DOG_MPI, STRUCK, TESTS, cli, mpirun, only_message

TINY = "base: {nodes: 2, rounds: 4, regret.static: false}\n"
PLUGINS = """
from mpi4py import MPI

import dog_mpi


class Broken(dog_mpi.Algorithm):
    def __init__(self, models, gossip, ranks):
        super().__init__(models, gossip)
        self.ranks = ranks

    def share(self):
        self.gossip.send(self.models)

    def learn(self, gradient, step):
        if MPI.COMM_WORLD.rank in self.ranks:
            raise KeyError("oops")
        self.gossip.mix(self.models, gradient, step)


def counting(node):
    for number in range(12):
        yield [1.0, number], number % 2
"""


def sweep(*words, **options):
    return dog_mpi.sweep(*words, progress=False, **options)


def content_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["results.csv", "tuning.csv", "sweep.json"])
def test_a_users_file_is_not_overwritten(write, name):
    Path("mine").mkdir()
    write(f"mine/{name}", "mine")
    with pytest.raises(dog_mpi.InputError, match=name):
        sweep(write("a.yaml", TINY + "tune: {steps: [1]}"), out="mine")
    assert content_of("mine") == {Path("mine", name): b"mine"}


def test_another_sweeps_tables_are_not_overwritten(write):
    for name in "abc":
        write(f"{name}.yaml", TINY)
    sweep("a.yaml", out="mine/a")
    before = content_of("mine")
    with pytest.raises(dog_mpi.InputError, match="another sweep, 'a'"):
        sweep("b.yaml", out="mine/a")
    assert "another sweep" in only_message(cli(None, "sweep", "a.yaml", "b.yaml", "--out", "mine", status=2))
    assert content_of("mine") == before


def test_run_folders_say_what_they_hold_and_survive_new_labels(write):
    grid = "grid: {data.beta: [0.2], method: {'%s': {algorithm: local}}}\ntune: {steps: [0.5], seeds: 1}"
    sweep(write("a.yaml", TINY + grid % "../alone; $(x)"), out="out")
    names = sorted(path.name for path in Path("out/runs").iterdir())
    assert [name.rpartition("_")[0] for name in names] == [
        "beta-0.2_alone-x_step-0.5_seed-0",
        "tuning_beta-0.2_alone-x_step-0.5_seed-1000",
    ]
    assert [run.folder.name for run in sweep(write("a.yaml", TINY + grid % "solo"), out="out").runs()] == names[:1]


@pytest.mark.skipif(KERNELS != "compiled", reason="a sweep reuses only runs of the same kernels")
def test_sweeps_of_the_first_format_are_continued(write):
    shutil.unpack_archive(TESTS / "stored/1.zip", "whole")
    before = content_of("whole/sweep/runs")
    with pytest.raises(dog_mpi.InputError, match="another sweep, 'sweep'"):  # It stored no name, so its points decide.
        sweep(write("other.yaml", TINY), out="whole/sweep")
    write("any.yaml", "{base: {nodes: 4, rounds: 20}, grid: {algorithm.name: [dog, local]}}")
    assert len(sweep("any.yaml", out="whole/sweep").runs()) == 2 and content_of("whole/sweep/runs") == before

    shutil.unpack_archive(TESTS / "stored/sweeps/1-stopped.zip")
    (stopped,), finished = map(dog_mpi.load, Path("out/.part-0/work").iterdir()), content_of("out/runs")
    result = sweep("sweep.yaml", out="out")
    runs = list(map(dog_mpi.load, Path("out/runs").iterdir()))
    assert len(runs) == 6 and finished and finished.items() <= content_of("out/runs").items()
    resumed = [run.summary["timing"]["from_round"] for run in runs if run.folder / "summary.json" not in finished]
    assert sorted(resumed)[-2:] == [1, stopped.summary["rounds"] + 1]
    ring = [oracle.metropolis(nx.cycle_graph(4))]
    for row in result.frame("tuning").itertuples():
        losses, _ = oracle.learn(oracle.synthetic(4, 12, seed=1000), ring, algorithm=row[1], step=row.step_size)
        assert row.average_loss == pytest.approx(losses.mean())


def test_a_stream_that_cannot_resume_starts_again_and_the_sweep_says_so(write):
    write("mine.py", PLUGINS)
    write("sweep.yaml", "base: {nodes: 2, data.stream: 'mine.py:counting', output.block_rounds: 2}")
    assert sweep("sweep.yaml", "checkpoint.wall_seconds=1e-9", out="out").results["status"].tolist() == ["unfinished"]
    assert "could not resume" in cli(None, "sweep", "sweep.yaml", "--out", "out").stdout
    (run,) = dog_mpi.load_sweep("out").runs()
    assert run.summary["samples"] == 24 and list(Path("out/set-aside").glob("*/checkpoints/*"))


def failing_sweep(write, ranks, failing):
    write("mine.py", PLUGINS)
    methods = f"{{mine: {{algorithm: {{name: 'mine.py:Broken', options: {{ranks: {failing}}}}}}}, dog: {{}}}}"
    return write("sweep.yaml", TINY + f"ranks: {ranks}\ngrid: {{method: {methods}}}\ntune: {{steps: [1], seeds: 1}}")


def test_an_exception_in_a_plugin_does_not_block_later_points(write):
    with pytest.raises(JobError, match=r"KeyError in .*mine\.py, line 17: 'oops'"):
        sweep(failing_sweep(write, 1, [0]), out="out")
    assert dog_mpi.load_sweep("out").results["status"].tolist() == ["failed", "done"]
    write("mine.py", PLUGINS.replace('raise KeyError("oops")', "pass"))
    assert sweep("sweep.yaml", out="out").results["status"].tolist() == ["done", "done"]


@pytest.mark.launcher
@pytest.mark.parametrize(("failing", "jobs"), [([0, 1], 1), pytest.param([1], 2, marks=pytest.mark.slow)])
def test_an_exception_on_several_ranks_does_not_block_later_points(write, failing, jobs):
    for _ in range(jobs):  # If one rank is left waiting, the first job has to abort.
        job = cli(2, "sweep", failing_sweep(write, 2, failing), "--out", "out", status=None, timeout=60)
        assert job.returncode and "oops" in job.stderr
    assert dog_mpi.load_sweep("out").results["status"].tolist() == ["failed", "done"]


def test_a_read_only_folder_gets_one_message(write):
    sweep(write("sweep.yaml", TINY), out="out")
    subprocess.run(["chmod", "-R", "a-w", "out"], check=True)
    as_any_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.geteuid() == 0)
    for words in (["sweep", "sweep.yaml", "--out", "out"], ["report", "out"]):
        assert "Permission denied" in only_message(cli(None, *words, before=as_any_user, status=2))
    subprocess.run(["chmod", "-R", "u+w", "out"], check=True)


def test_a_tilde_means_the_home_folder(write):
    Path("home").mkdir()
    write("home/base.yaml", "rounds: 3")
    write("home/sweep.yaml", "base: ~/base.yaml")
    cli(None, "sweep", "~/sweep.yaml", "--out=~/out", env={"HOME": str(Path("home").absolute())})
    assert dog_mpi.load_sweep("home/out").results["rounds"].tolist() == [3] and not Path("~").exists()


def test_ctrl_c_while_planning_does_not_wait_for_the_plan(write):
    for name in ("first.csv", "second.csv"):
        write(name, oracle.csv_text(*oracle.table()))
    write("sweep.yaml", "grid: {data.path: [first.csv, second.csv]}")
    mpirun(None, *STRUCK, 0, 1, "first.csv", "SIGINT", "sweep", "sweep.yaml", "--out", "out", status=130)
    assert not Path("out").exists()


@pytest.mark.cluster
def test_a_run_that_another_host_finished_is_not_overlooked(write):
    """Rank 0 sees the folder through a mount that remembers "no such file" for a minute, as an NFS client does."""
    if not shutil.which("bindfs") or not Path("/dev/fuse").exists():
        pytest.skip("needs bindfs and FUSE")
    write("sweep.yaml", "base: {nodes: 2, rounds: 500}\nseeds: 12")
    for name in ("server", "client"):
        Path(name).mkdir()
    subprocess.run(["bindfs", "-o", "negative_timeout=60", "server", "client"], check=True, timeout=30)
    try:
        command = *DOG_MPI, "sweep", "sweep.yaml", "--out"
        mpirun(1, *command, "client/out", ":", "-n", 1, *command, "server/out")
    finally:
        subprocess.run(["umount", "client"], check=True, timeout=30)
    assert dog_mpi.load_sweep("server/out").results["status"].tolist() == ["done"] * 12
