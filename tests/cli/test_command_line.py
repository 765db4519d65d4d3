import json
import os
import pty
import re
import shlex
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest

import dog_mpi
from dog_mpi.cli.arguments import parse
from dog_mpi.config.keys import KEYS
from dog_mpi.config.load import load_config
from helpers.launch import DOG_MPI, ENVIRONMENT, ROOT, cli, is_open_mpi, mpirun, only_message

launcher = pytest.mark.launcher
NO_MPI = {"MPI4PY_LIBMPI": "/no/such/libmpi.so"}


@launcher
def test_with_no_file_and_no_flags():
    output = cli(4).stdout
    (folder,) = Path("runs").iterdir()
    summary = dog_mpi.load(folder).summary
    assert (summary["nodes"], summary["ranks"], summary["rounds"], summary["features"]) == (4, 4, 2000, 10)
    assert summary["communication"]["model_bytes"] == summary["communication"]["mpi_model_bytes"] == 2000 * 8 * 80
    for words in ("ring", "rho = 0.3333", f"{summary['average_loss']:.6g}", "static regret", "1.28 MB", str(folder)):
        assert output.count(words) >= 1
    assert output.count("results") == 1
    ranks = dog_mpi.load(folder).ranks
    assert 0 < ranks["data_seconds"][0] + ranks["computing_seconds"][0] < summary["seconds"]["loop"]
    assert summary["timing"]["mean_seconds"]["waiting"] == pytest.approx(ranks["waiting_seconds"].mean())


@launcher
@pytest.mark.slow
def test_the_occupancy_config_on_twenty_ranks(shared):
    path = shared / "data/occupancy/datatraining.txt"
    assert "date (time stamps)" in cli(20, ROOT / "configs/occupancy.yaml", f"data.path={path}", "--out", "run").stdout
    expected = json.loads((shared / "reference/values.json").read_text())["cases"][0]["average_loss"]["dog_ring"]
    assert dog_mpi.load("run").rounds["average_loss"][406] == pytest.approx(expected, rel=1e-9)


@launcher
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["step.sise=1"], "did you mean 'step.size'"),
        (["nodes=2"], "fewer than the 3 ranks"),
        (["topology={name: random-regular, degree: 1}"], "must be even"),
        (["data.path=absent.csv"], "absent.csv: No such file"),
        (["data.path=site-{node}.csv"], "node 1: cannot read"),
        (["absent.yaml"], "absent.yaml"),
        ([f"data.columns={list(range(99))}", "rounds=0"], "rounds must be"),
        (["data.stream=plugins_for_tests:goes_wrong", "data.options={how: nan}"], "node 1, sample 51"),
        (["--bogus"], "unrecognized"),
    ],
)
def test_wrong_input_gets_one_message_and_leaves_nothing(write, words, message):
    write("site-0.csv", "x,label\n1,0\n")
    assert message in only_message(cli(3, *words, "--out", "new/run", status=2))
    assert not Path("new").exists()


@launcher
def test_another_run_is_never_overwritten(run):
    folder = run("rounds=5").folder
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    assert "holds another run" in only_message(cli(2, "--out", folder, status=2))
    assert "is finished" in only_message(cli(2, "resume", folder, status=2))
    assert before == {path: path.read_bytes() for path in folder.rglob("*.*")}


@launcher
def test_divergence_gets_one_message():
    assert "at step size 50" in only_message(cli(3, "loss=squared", "step.size=50", status=1))


@launcher
def test_an_exception_on_one_rank_ends_the_job():
    job = cli(3, "data.stream=plugins_for_tests:goes_wrong", "data.options={how: raises}", status=None, timeout=60)
    assert job.returncode and "rank 1 failed" in job.stderr and "the sensor fell off" in job.stderr


@launcher
def test_an_exception_in_a_users_program_ends_the_job():
    program = (
        "import dog_mpi\nfrom mpi4py import MPI\nwith dog_mpi.Learner(MPI.COMM_WORLD, 1) as learner:\n"
        "    learner.learn_one([1.0], 1 / MPI.COMM_WORLD.rank > 0)"
    )
    job = mpirun(3, sys.executable, "-c", program, status=None, timeout=60)
    assert job.returncode and "ZeroDivisionError" in job.stderr


@launcher
def test_copies_started_by_the_wrong_launcher_are_refused():
    job = cli(None, env={"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}, status=2)
    assert "srun started 4 processes" in only_message(job) and not Path("runs").exists()
    cli(None, "rounds=5", env={"SLURM_NTASKS": "4"})


@launcher
def test_the_other_librarys_launcher_is_refused():
    other = {"PMI_SIZE": "2", "PMI_RANK": "0"} if is_open_mpi() else {"OMPI_COMM_WORLD_SIZE": "2"}
    assert "cannot join them" in only_message(cli(None, env=other, status=2))


def test_without_an_mpi_library():
    assert "admm" in cli(None, "--help", "all", env=NO_MPI).stdout
    assert cli(None, "--version", env=NO_MPI).stdout == f"dog_mpi {dog_mpi.__version__}\n"
    assert "pip install mpich" in only_message(cli(None, env=NO_MPI, status=2))
    output = cli(None, "graph", "nodes=20", "--ranks", 4, env=NO_MPI).stdout
    assert "degree 2, rho = 0.9674" in output and "3,200 bytes in 40 messages" in output and "640 bytes" in output


def test_the_help_is_short_and_leads_to_every_key(capsys):
    def page(*words):
        assert parse(list(words)) is None
        return capsys.readouterr().out

    first = page("--help")
    assert len(first.splitlines()) <= 70 and first == page("help") == page("a.yaml", "nodes=3", "-h")
    topics = re.findall(r"(?m)^  (\w+)", first.partition("by topic")[2])
    listed = [key for topic in topics for key in re.findall(r"(?m)^  ([\w.]+)=", page("--help", topic))]
    assert sorted(listed) == sorted(KEYS) == sorted(re.findall(r"(?m)^  ([\w.]+)=", page("--help", "all")))
    assert "algorithm.options.threshold=0.5 " in page("help", "algorithm")
    assert page("--help", "step.G").split()[0] == "step.G=null" and "--baseline" in page("report", "--help")
    assert page("report", "--measure", "loss", "--help") == page("report", "-h") == page("help", "report")
    assert page("--help", "topolgy").splitlines()[0].endswith("did you mean 'topology'?")
    assert page("--help", "dog") == page("algorithm", "--help") == page("run", "--help", "algorithm")
    examples = [shlex.split(line) for line in re.findall(r"(?m)^  mpirun .* dog_mpi (.*)", first)]
    assert len(examples) == 3
    for arguments in map(parse, examples):
        assert load_config(None, arguments.overrides) and all((ROOT / path).exists() for path in arguments.paths)


def test_blas_gets_one_thread_unless_the_user_chose():
    unset = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "")
    words = "rounds=1", "algorithm=plugins_for_tests:ReportsThreads"
    assert "threads=1/1" in cli(None, *words, env=unset).stdout
    assert "threads=/2" in cli(None, *words, env=unset | {"OMP_NUM_THREADS": "2"}).stdout


@launcher
def test_the_numpy_kernels_say_so_and_agree(run):
    words = "nodes=7", "rounds=50", "topology=star"
    for ranks in (1, 3):
        assert "NumPy kernels ran" in cli(ranks, *words, "--out", ranks, env={"DOG_MPI_KERNELS": "numpy"}).stdout
    assert np.array_equal(dog_mpi.load("1").models, dog_mpi.load("3").models)
    np.testing.assert_allclose(dog_mpi.load("3").models, run(*words).models, atol=1e-12)


@launcher
def test_workers_stay_light():
    heavy = {"scipy", "networkx", "yaml", "pyarrow", "pandas", "sklearn", "matplotlib", "tqdm"}
    program = (  # Into files, since the launcher may interleave what ranks print.
        "import sys, pathlib, dog_mpi.cli; dog_mpi.cli.main(['rounds=9']); "
        "pathlib.Path(f'imports-{dog_mpi.comm.startup.launched_as()[2]}').write_text(' '.join(sys.modules))"
    )
    mpirun(2, sys.executable, "-c", program)
    root, worker = (set(Path(f"imports-{rank}").read_text().split()) for rank in (0, 1))
    assert root & heavy and "numpy" in worker and not worker & heavy
    assert not [name for name in worker if "start_from" in name or "shards" in name]  # This run uses neither.


def test_progress_is_a_bar_on_a_terminal():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    subprocess.run(
        [*DOG_MPI, "rounds=10"], env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=theirs, timeout=60, check=True
    )
    assert b"\rlearning:   0%|" in os.read(ours, 10_000)
    os.close(ours), os.close(theirs)


@launcher
def test_links_are_fitted_and_projected(run):
    printed = cli(2, "nodes=5", "rounds=100", "output.measure_links=true", "--out", "run").stdout
    ran = dog_mpi.load("run")
    links = ran.summary["communication"]["links"]
    assert links["latency_seconds"] > 0 and links["bytes_per_second"] > 0
    words, caveats = re.search(r"to simulate +(.*)\n(.*)", printed).groups()
    assert words == links["suggested"] and "up to 3 nodes on a rank" in caveats and "within one host" in caveats
    working = ran.ranks["data_seconds"] + ran.ranks["computing_seconds"]
    pasted = run("nodes=5", "rounds=100", *words.split())
    assert pasted.nodes["simulated_computing_seconds"] == pytest.approx([working.max()] * 5, rel=0.01)
    summary = Path("run/summary.json")
    summary.write_text(summary.read_text().replace('"oversubscribed": false', '"oversubscribed": true'))
    output = cli(None, "project", "run", "nodes=1000").stdout
    assert (
        "not a measurement" in output
        and "measured only within hosts" in output
        and "measured on shared cores" in output
    )
    output = cli(
        None, "project", "run", "nodes=100", "topology=torus", "--latency", "1e-3", "--bandwidth", "8e4"
    ).stdout
    assert "measured on shared cores" not in output  # Both values were given.
    assert f"{100 * (1e-3 + 4 * 80 / 8e4):.4g} s in all" in output


@launcher
def test_the_doctor():
    output = cli(3, "doctor").stdout
    assert "3 ranks" in output and "neighbour exchange" in output and "FAIL" not in output
    assert "pip install mpich" in cli(None, "doctor", env=NO_MPI, status=1).stdout
