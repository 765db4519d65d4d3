import json
import threading
from pathlib import Path

import numpy as np
import pytest

import campaign
import dog_mpi
import oracle
from dog_mpi.engine.supervision.watchdog import INQUIRY, Position, Status, diagnosis, watching
from helpers.launch import DOG_MPI, cli, finished, only_message, started, wait_until

launcher = pytest.mark.launcher
STOP_SOON = "checkpoint.wall_seconds=1e-9", "output.block_rounds=3"
GO_ON = "checkpoint.wall_seconds=null"


@launcher
def test_a_stuck_stream_is_reported_with_who_waits_for_it():
    words = "data.stream=plugins_for_tests:goes_wrong", "data.options={how: hangs}", campaign.IMPATIENT
    job = cli(3, *words, status=None, timeout=60)
    assert job.returncode and "is stuck in round 33, in goes_wrong" in job.stderr and "rank 2 on" in job.stderr


def test_a_stuck_rank_gives_up_when_an_inquiry_is_never_closed(tmp_path):
    (tmp_path / INQUIRY).symlink_to(f"{INQUIRY}-opened-by-0")
    reports, ended = [], threading.Lock()
    ended.acquire()

    def end(report):
        reports.append(report)
        if len(reports) == 1:
            ended.release()

    with watching(tmp_path, 1, 2, 0.2, lambda: Position(0, None, []), end):
        assert ended.acquire(timeout=20)
    assert "no progress for over 0.2 s: rank 1" in reports[0] and "rank 0 does not answer" in reports[0]


def test_a_rank_that_works_alone_outside_the_loop_is_no_stall():
    waiting = Status("a", None, [], stuck=True, place="", waits="everyone")
    assert diagnosis({0: waiting._replace(waits="", stuck=False), 1: waiting}, ranks=2) == []
    ring = {rank: Status("a", 7 + rank % 2, [rank - 1, (rank + 1) % 4], True, "", "neighbours") for rank in (1, 2, 3)}
    ring[2] = ring[2]._replace(round=9)
    assert diagnosis(ring, ranks=4)[1:] == [
        "rank 1 on a waits for rank 0 in round 8",
        "rank 3 on a waits for rank 0 in round 8",
        "rank 2 on a waits for rank 1, 3 in round 9",
    ]
    assert diagnosis({1: ring[1]._replace(neighbours=None)}, 2)[1] == "rank 1 on a waits for its neighbours in round 8"


@launcher
def test_two_jobs_cannot_write_one_folder_and_a_file_stops_one():
    with started(2, *DOG_MPI, "rounds=1e12", "--out", "run") as first:
        wait_until(Path("run/identity.json").exists)
        assert "another job is writing" in only_message(cli(None, "resume", "run", status=2))
        Path("run/stop").touch()
        job = finished(first)
    assert job.returncode == 75 and "resume run" in job.stdout


def test_slurms_end_time_stops_the_run():
    cli(None, "rounds=1e12", "--out", "run", env={"SLURM_JOB_END_TIME": "1000"}, status=75)
    assert dog_mpi.load("run").summary["status"] == "stopped"


def test_changed_data_or_settings_are_refused(run, write):
    features, labels = oracle.table()
    write("a.csv", oracle.csv_text(features, labels))
    write("site-0.csv", oracle.csv_text(features, labels))
    for path in ("a.csv", "site-{node}.csv"):
        whole, folder = run(f"data.path={path}"), run(f"data.path={path}", *STOP_SOON).folder
        with pytest.raises(dog_mpi.InputError, match=r"step\.size has changed"):
            dog_mpi.resume(folder, "step.size=1")
        write(path.format(node=0), oracle.csv_text(features[::-1], labels[::-1]))
        with pytest.raises(dog_mpi.InputError, match="data has changed"):
            dog_mpi.resume(folder)
        write(path.format(node=0), oracle.csv_text(features, labels))
        assert np.array_equal(dog_mpi.resume(folder, GO_ON).models, whole.models)


def test_a_resume_cuts_the_history_back_whatever_a_crash_left_after_the_checkpoint(run):
    words = "nodes=3", "rounds=20", "output.models_every=1"
    whole = run(*words)
    for lost in ("nothing", "the end", "the contents"):
        folder = run(*words, *STOP_SOON).folder
        (table,) = (folder / "history").iterdir()
        kept, later = table.stat().st_size, (whole.folder / "history" / table.name).read_bytes()
        tails = {"nothing": later[kept:], "the end": later[kept : kept + 100], "the contents": bytes(len(later) - kept)}
        table.write_bytes(later[:kept] + tails[lost])
        assert list(dog_mpi.resume(folder).history) == list(range(1, 13))
        assert dog_mpi.resume(folder, GO_ON).history.keys() == whole.history.keys() and table.read_bytes() == later
    rows = np.load(table)
    assert np.array_equal(rows["model"][rows["round"] == 20], whole.models) and rows["node"][-3:].tolist() == [0, 1, 2]


def test_a_damaged_history_is_named(run):
    folder = run("output.models_every=1", *STOP_SOON).folder
    (folder / "history/rank-0.npy").write_bytes(b"")
    with pytest.raises(dog_mpi.InputError, match=r"rank-0\.npy is damaged"):
        dog_mpi.resume(folder)
    assert dog_mpi.load(folder).models.any()


def test_the_previous_checkpoint_serves_when_the_newest_is_damaged(run):
    folder = run("rounds=50", *STOP_SOON).folder
    for _ in range(2):
        dog_mpi.resume(folder)
    older, newest = sorted((folder / "checkpoints").iterdir())
    manifest = json.loads((newest / "manifest.json").read_text())
    (newest / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(dog_mpi.InputError, match="upgrade dog_mpi"):
        dog_mpi.resume(folder)
    (newest / "manifest.json").write_text(json.dumps(manifest | {"round": 8}))
    result = dog_mpi.resume(folder, GO_ON)
    assert result.summary["timing"]["from_round"] == int(older.name.split("-")[1]) + 1
    assert newest.name in result.summary["notes"][0] and np.array_equal(result.models, run("rounds=50").models)


def test_a_stop_during_the_comparators_loses_no_round(run):
    stopped = run("rounds=3", *STOP_SOON)
    assert (stopped.summary["status"], stopped.summary["rounds"]) == ("stopped", 3)
    assert dog_mpi.resume(stopped.folder).summary["regret"]["static"] == run("rounds=3").summary["regret"]["static"]


def test_a_folder_that_never_held_a_run_is_not_resumed(write):
    Path("models").mkdir()
    mine = write("models/mine.pt", "weights"), write("config.yaml", "rounds: 5")
    with pytest.raises(dog_mpi.InputError, match=r"would overwrite; choose another --out$"):
        dog_mpi.run("config.yaml", out=".")
    with pytest.raises(dog_mpi.InputError, match="no run to resume"):
        dog_mpi.resume(".")
    assert [path.read_text() for path in mine] == ["weights", "rounds: 5"]


def test_a_resume_cannot_change_the_theorys_step_or_repeat_a_stream(run):
    folder = run("nodes=4", "step={schedule: theory, G: 1, sigma: 1, R: 1}", *STOP_SOON).folder
    with pytest.raises(dog_mpi.InputError, match="step size has changed"):
        dog_mpi.resume(folder, "regret.path_budget=10")
    with pytest.raises(dog_mpi.InputError, match="may repeat its samples"):
        dog_mpi.resume(run("data.stream=plugins_for_tests:paper_stream", *STOP_SOON).folder)


@launcher
def test_a_source_that_never_starts_is_reported():
    words = "data.stream=plugins_for_tests:goes_wrong", "data.options={how: hangs, at: 0}", campaign.IMPATIENT
    job = cli(2, *words, status=None, timeout=60)
    assert job.returncode and "is stuck in goes_wrong" in job.stderr
