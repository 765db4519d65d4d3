"""A resume finds the run unchanged, or says what has changed; and it destroys nothing."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import dog_mpi
from dog_mpi import InputError
from dog_mpi.graphs.mixing_graph import MixingGraph
from dog_mpi.support.memory import cgroup_limits
from helpers.launch import DOG_MPI, ROOT, cli, finished, mpirun, only_message, started, wait_until

STOP_SOON = "checkpoint.wall_seconds=1e-9", "output.block_rounds=7"
GO_ON = "checkpoint.wall_seconds=null"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("example", "key"),
    [("algorithm.py:Momentum", "algorithm"), ("loss.py:SquaredHinge", "loss"), ("stream.py:drifting", "data.stream")],
)
def test_changed_code_is_refused_unless_allowed_and_then_recorded(run, example, key):
    path = Path(shutil.copy(ROOT / "examples" / example.partition(":")[0], "."))
    folder = run("rounds=60", "step.size=0.03", f"{key}={example}", *STOP_SOON).folder
    path.write_text(path.read_text() + "EDITED = True\n")
    with pytest.raises(InputError, match=f"the {key.split('.')[-1]}'s code has changed"):
        dog_mpi.resume(folder)
    dog_mpi.resume(folder, "checkpoint.allow_changed_code=true")
    assert "code was changed before a resume" in " ".join(dog_mpi.resume(folder, GO_ON).summary["notes"])


def test_a_change_in_a_file_that_the_plugin_imports_is_noticed(write):
    write("rates.py", "def rate(): return 1\n")
    write(
        "own.py",
        "import dog_mpi\nfrom rates import rate\nclass Own(dog_mpi.Algorithm):\n"
        "  def learn(s, g, step): s.models -= rate() * g\n",
    )
    cli(None, "algorithm=own.py:Own", *STOP_SOON, "--out", "run", status=75)
    write("rates.py", "def rate(): return 20\n")
    assert "code has changed" in only_message(cli(None, "resume", "run", status=2))


def test_a_stream_that_changes_when_replayed_gets_no_regret_and_no_resume(run):
    words = "nodes=2", "data={stream: 'plugins_for_tests:changes_later', replayable: true}"
    for discloses in (True, False):
        regret = run(*words, f"regret.allow_disclosure={discloses}").summary["regret"]
        assert regret["static"] is regret["against_final_mean"] is None and "gave other samples" in regret["why_none"]
    with pytest.raises(InputError, match="has changed within its first 60 samples"):
        dog_mpi.resume(run(*words, *STOP_SOON, "output.block_rounds=60").folder)


@pytest.mark.parametrize(("discloses", "regret"), [(True, "static"), (False, "against_final_mean")])
def test_a_replayable_stream_that_seeds_by_its_start_goes_on_as_it_would_have(run, discloses, regret):
    words = "nodes=2", "rounds=50", "data={stream: 'plugins_for_tests:seeded_by_start', replayable: true}"
    words += f"regret.allow_disclosure={discloses}", "output.block_rounds=7"
    whole, resumed = run(*words), dog_mpi.resume(run(*words, *STOP_SOON).folder, GO_ON)
    assert resumed.summary["regret"][regret] == pytest.approx(whole.summary["regret"][regret], rel=1e-12)
    assert resumed.summary["data"]["fingerprint"] == whole.summary["data"]["fingerprint"]


def test_a_half_copied_checkpoint_is_named_and_kept(run):
    folder = run("rounds=50", *STOP_SOON).folder
    (only,) = (folder / "checkpoints").iterdir()
    (only / "group-0/rank-0.npz").rename("aside")
    before = contents(folder)
    with pytest.raises(InputError, match=f"{only.name} lacks group-0/rank-0.npz"):
        dog_mpi.resume(folder)
    assert contents(folder) == before
    Path("aside").rename(only / "group-0/rank-0.npz")
    newest = max((dog_mpi.resume(folder).folder / "checkpoints").iterdir())
    (newest / "group-0/rank-0.npz").unlink()
    before, _ = contents(newest), dog_mpi.resume(folder)  # It saves that round again.
    result = dog_mpi.resume(folder, GO_ON)
    assert contents(newest) == before and list((folder / "checkpoints").iterdir()) == [newest]
    assert result.summary["timing"]["from_round"] == 29 and np.array_equal(result.models, run("rounds=50").models)


def test_a_resume_keeps_the_rho_that_the_run_began_with(run, monkeypatch):
    words = "nodes=9", "rounds=50", "topology=star", "step={schedule: theory, G: 1, sigma: 1, R: 1}"
    whole, folder = run(*words), run(*words, *STOP_SOON).folder
    eigenvalues = np.linalg.eigvalsh
    monkeypatch.setattr(np.linalg, "eigvalsh", lambda matrix: eigenvalues(matrix) * (1 + 1e-15))  # As on another CPU.
    assert run(*words).summary["step_size"] != whole.summary["step_size"]
    assert np.array_equal(dog_mpi.resume(folder, GO_ON).models, whole.models)


@pytest.mark.parametrize("step", ["step.size=0.3", "step={schedule: theory, G: 1, sigma: 1, R: 1}"])
def test_a_resume_mends_the_rho_that_release_0_2_0_lost_on_a_long_cycle_of_graphs(run, write, monkeypatch, step):
    """With the theory's step, it goes on with the step that it began with."""
    ring = write("ring.txt", "".join(f"{node} {(node + 1) % 4}\n" for node in range(4)))
    words, keys = ("nodes=4", "rounds=50", step), {"topology": {"name": "file", "path": [str(ring)] * 128}}
    with monkeypatch.context() as as_then:
        as_then.setattr(MixingGraph, "rho", 0.0)
        whole, stopped = run(*words, **keys), run(*words, *STOP_SOON, **keys)
        assert stopped.summary["rho"] == 0
    resumed = dog_mpi.resume(stopped.folder, GO_ON)
    assert resumed.summary["rho"] == pytest.approx(1 / 3) and np.array_equal(resumed.models, whole.models)


def test_a_key_that_the_checkpoint_does_not_know_must_keep_its_default(run):
    folder = run("rounds=50", *STOP_SOON).folder
    assert "gossip.delay" not in json.loads((folder / "identity.json").read_text())["settings"]
    with pytest.raises(InputError, match=r"gossip\.delay has changed"):
        dog_mpi.resume(folder, "gossip.delay=2")


def test_what_cannot_fit_is_refused_and_a_huge_batch_on_a_short_file_costs_nothing(run, write, tmp_path):
    limited = "bash", "-c", 'ulimit -v 3000000 && exec "$@"', "-"
    assert "`ulimit -v` leaves" in only_message(cli(None, "nodes=100", "data.features=1e6", before=limited, status=2))
    with pytest.raises(InputError, match=r"lower data\.batch"):
        run("nodes=1000", "data.batch=1e6", "data.features=1000")
    path = write("a.csv", "x,label\n" + "1,0\n2,1\n" * 500)
    assert run("nodes=1000", "data.batch=1e6", f"data.path={path}").summary["samples"] == 1000
    for folder, name, limit in [
        ("job/step", "memory.max", "max"),
        ("job", "memory.max", 700),
        ("memory/old", "memory.limit_in_bytes", 900),
    ]:
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        write(f"{folder}/{name}", f"{limit}\n")
    assert sorted(cgroup_limits(write("cgroup", "4:memory:/old\n2:cpu:/other\n0::/job/step\n"), tmp_path)) == [700, 900]


def test_ctrl_c_during_set_up_does_not_wait_for_it_and_leaves_nothing(write):
    write(
        "slow.py", "import pathlib, time\ndef samples(node):\n  pathlib.Path('begun').touch(); time.sleep(600); yield\n"
    )
    with started(None, *DOG_MPI, "data.stream=slow.py:samples", "--out", "run") as process:
        wait_until(Path("begun").exists)
        process.send_signal(signal.SIGINT)
        assert finished(process, timeout=30).returncode == 130 and not Path("run").exists()


def test_a_reader_that_goes_away_causes_no_traceback():
    job = mpirun(None, "bash", "-c", 'set -o pipefail; "$@" | true', "-", *DOG_MPI, "rounds=5", "--out", "run")
    assert not job.stderr and dog_mpi.load("run").summary["status"] == "done"


def test_a_run_in_an_interactive_slurm_shell_is_no_copy():
    shell = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "40000"}
    assert "1 node on 1 rank" in cli(None, "rounds=5", env=shell).stdout


def test_yaml_that_contains_itself_is_refused(write):
    with pytest.raises(InputError, match="within itself"):
        dog_mpi.run(write("a.yaml", "data: {options: &a {b: *a}}"))
