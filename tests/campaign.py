"""Seeded faults in real jobs. Each job must end by itself, lose nothing, and go on to the undisturbed result.

    python tests/campaign.py [TRIALS [FIRST_SEED]]

A full disk and a cut link need root, and iproute2.
"""

import hashlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np

import dog_mpi
import oracle
from helpers.hosts import cluster
from helpers.launch import (
    STRUCK,
    cli,
    descendants,
    finished,
    is_alive,
    mpirun,
    only_message,
    rank_pids,
    started,
    wait_until,
)

RANKS = 3
WORK = "nodes=300", "rounds=6000", "topology=exponential", "output.block_rounds=200", "regret.static=false"
NEAR_THE_END = "output.models_every=5000"
OFTEN = "checkpoint.every_seconds=0"
IMPATIENT = "checkpoint.stall_seconds=4"  # Only where a stall is the fault: a busy disk may take that long.
LONGEST_DELAY_SECONDS = 0.2
STOP_SIGNALS = [signal.SIGTERM, signal.SIGINT, signal.SIGUSR2]
SWEEP = """
base: {nodes: 6, rounds: 400, output.block_rounds: 100, checkpoint.every_seconds: 0, regret.static: false}
grid: {algorithm.name: [dog, local]}
seeds: 3
"""


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


# Faults in a run


@cache
def undisturbed_run():
    with tempfile.TemporaryDirectory() as folder:
        cli(None, *WORK, "--out", folder)
        result = dog_mpi.load(folder)
        return result.models, result.rounds


def whole_checkpoints(out):
    """Each one's folder and round, found without the package's own reader."""
    rounds = {}
    for folder in out.glob("checkpoints/*"):
        with suppress(OSError, ValueError):
            manifest = json.loads((folder / "manifest.json").read_bytes())
            sums = {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in manifest["files"]}
            if sums == manifest["files"]:
                rounds[folder] = manifest["round"]
    return rounds


@contextmanager
def running(out, *words, struck=None, **options):
    """The job's ranks, once it has two checkpoints. It cannot finish before the block, and must end after it."""
    release = out.with_name("release")
    command = *STRUCK, *(struck or (0, 1, out / "history", release)), *WORK, NEAR_THE_END, OFTEN, *words, "--out", out
    with started(RANKS, *command, **options) as process:
        wait_until(lambda: struck or len(list(out.glob("checkpoints/*/manifest.json"))) > 1)
        wait_until((out / "identity.json").exists)
        family, ending = descendants(process.pid), []
        try:
            yield rank_pids(process), ending
            release.touch()
            ending.append(finished(process, timeout=60))
            wait_until(lambda: not any(map(is_alive, family)), timeout=15)
        finally:
            for pid in filter(is_alive, family):
                os.kill(pid, signal.SIGKILL)


def strike(out, chance, number):
    with running(out, *[IMPATIENT] * (number == signal.SIGSTOP)) as (pids, ending):
        time.sleep(chance.uniform(0, LONGEST_DELAY_SECONDS))
        victim = chance.randrange(RANKS)
        os.kill(pids[victim], number)
    return victim, ending[0]


def killed(out, chance):
    assert strike(out, chance, signal.SIGKILL)[1].returncode


def killed_in_a_checkpoint(out, chance):
    struck = chance.randrange(RANKS), chance.randint(12, 50), "/checkpoints/round-", "SIGKILL"
    with running(out, struck=struck) as (_, ending):
        pass
    assert ending[0].returncode


def frozen(out, chance):
    victim, job = strike(out, chance, signal.SIGSTOP)
    assert job.returncode and f"rank {victim} does not answer" in job.stderr and "waits for" in job.stderr, job.stderr


def signalled(out, chance):
    assert strike(out, chance, chance.choice(STOP_SIGNALS))[1].returncode == 75


def killed_in_a_resume(out, chance):
    """While it reads the checkpoint, or soon after it has begun to write new ones."""
    signalled(out, chance)
    before, ranks = max(whole_checkpoints(out).values()), chance.randint(1, RANKS)
    struck = chance.randrange(ranks), chance.randint(1, 10), "/checkpoints/round-", "SIGKILL"
    assert mpirun(ranks, *STRUCK, *struck, "resume", out, status=None, timeout=60).returncode
    assert max(whole_checkpoints(out).values()) >= before


def file_of_newest_checkpoint(out, chance, pattern="*.*"):
    signalled(out, chance)
    return chance.choice(sorted(max(whole_checkpoints(out)).rglob(pattern)))


def truncated_checkpoint(out, chance):
    path = file_of_newest_checkpoint(out, chance)
    os.truncate(path, chance.randrange(path.stat().st_size - 1))


def corrupted_checkpoint(out, chance):
    path = file_of_newest_checkpoint(out, chance, "*.npz")
    content = bytearray(path.read_bytes())
    content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
    path.write_bytes(content)


def missing_checkpoint_file(out, chance):
    file_of_newest_checkpoint(out, chance).unlink()


def half_copied_folder(out, chance):
    """Every checkpoint lacks one rank's file. The resume names it, and serves once it is there."""
    signalled(out, chance)
    name = f"group-0/rank-{chance.randrange(RANKS)}.npz"
    taken = {folder / name: (folder / name).read_bytes() for folder in whole_checkpoints(out)}
    for path in taken:
        path.unlink()
    before = contents(out / "checkpoints")
    assert name in only_message(cli(None, "resume", out, status=2)) and contents(out / "checkpoints") == before
    for path, content in taken.items():
        path.write_bytes(content)


@contextmanager
def small_disk(folder, kilobytes):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


@cache
def checkpoint_kilobytes():
    with tempfile.TemporaryDirectory() as folder:
        cli(RANKS, *WORK, NEAR_THE_END, "checkpoint.wall_seconds=1e-9", "--out", folder, status=75)
        return sum(map(len, contents(Path(folder, "checkpoints")).values())) // 1024


def full_disk(out, chance):
    """It holds one checkpoint, but not the three that there are while a new one is written."""
    with small_disk(out.with_name("disk"), int(checkpoint_kilobytes() * chance.uniform(1.7, 2.9))) as disk:
        message = only_message(cli(RANKS, *WORK, NEAR_THE_END, OFTEN, "--out", disk / "run", status=1))
        assert "No space left" in message and str(disk) in message, message
        subprocess.run(["cp", "-a", disk / "run", out], check=True)


def cut_link(out, chance):
    with cluster(RANKS, out.parent) as hosts, running(out, IMPATIENT, **hosts.options) as (_, ending):
        time.sleep(chance.uniform(0, LONGEST_DELAY_SECONDS))
        hosts.cut(chance.randrange(RANKS))
    assert ending[0].returncode and "waits for" in ending[0].stderr, ending[0].stderr


def resume_after(fault, chance, folder):
    out, (models, rounds) = folder / "run", undisturbed_run()
    fault(out, chance)
    whole = whole_checkpoints(out)
    assert whole, "the fault left no whole checkpoint"
    others = {path: contents(path) for path in out.glob("checkpoints/*") if path not in whole}
    cli(chance.randint(1, RANKS + 1), "resume", out, "checkpoint={every_seconds: null, stall_seconds: 60}")
    result = dog_mpi.load(out)
    assert result.summary["timing"]["from_round"] == max(whole.values()) + 1 > 1
    assert {path: contents(path) for path in others} == others, "a checkpoint that was not whole was changed"
    assert np.array_equal(result.models, models) and np.array_equal(result.rounds["model_bytes"], rounds["model_bytes"])
    np.testing.assert_allclose(result.rounds["average_loss"], rounds["average_loss"], rtol=1e-12)
    assert list(result.history) == [5000] and np.isfinite(result.history[5000]).all()
    return f"resumed after round {max(whole.values())}"


# Faults in a sweep


def models_of_sweep(out):
    results = [dog_mpi.load(folder) for folder in out.glob("runs/*")]
    assert len(results) == len((out / "results.csv").read_text().splitlines()) - 1 == 6
    return {(result.config.algorithm.name, result.config.seed): result.models.tobytes() for result in results}


@cache
def undisturbed_sweep():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sweep.yaml").write_text(SWEEP)
        cli(None, "sweep", Path(folder, "sweep.yaml"), "--out", Path(folder, "out"))
        return models_of_sweep(Path(folder, "out"))


def sweep_after(action, chance, folder):
    (folder / "sweep.yaml").write_text(SWEEP)
    words, ranks = ("sweep", folder / "sweep.yaml", "--out", folder / "out"), chance.randint(1, 2)
    # With two ranks, either may get only one of the runs.
    struck = chance.randrange(ranks), chance.randint(1, 20 if ranks > 1 else 150), "/.part-0/work/", action
    status = mpirun(ranks, *STRUCK, *struck, *words, status=None, timeout=60).returncode
    assert (
        status not in (0, 75) if action == "SIGKILL" else status in (0, 75)
    )  # A signal in the last run stops nothing.
    kept = {run: contents(run) for run in folder.glob("out/runs/*")}
    cli(chance.randint(1, RANKS), *words)
    assert {run: contents(run) for run in kept} == kept, "a finished run was made again"
    assert models_of_sweep(folder / "out") == undisturbed_sweep()
    return f"kept {len(kept)} of 6 runs"


def killed_sweep(chance, folder):
    return sweep_after("SIGKILL", chance, folder)


def signalled_sweep(chance, folder):
    return sweep_after(chance.choice(STOP_SIGNALS).name, chance, folder)


# Faults in a split


def split_words(folder):
    (folder / "a.csv").write_text(oracle.csv_text(*oracle.table(rows=3000)))
    return "split", f"data.path={folder / 'a.csv'}", "nodes=5", "data.split=random", "--out"


@cache
def undisturbed_split():
    with tempfile.TemporaryDirectory() as folder:
        cli(None, *split_words(Path(folder)), Path(folder, "shards"))
        return contents(Path(folder, "shards"))


def killed_split(chance, folder):
    # A shell starts background jobs with SIGINT ignored, and the split would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    words, action = split_words(folder), chance.choice(["SIGKILL", "SIGTERM", "SIGINT"])
    struck = 0, chance.randint(1, 5), ".partial-shards.", action
    assert mpirun(None, *STRUCK, *struck, *words, folder / "shards", status=None).returncode
    assert not (folder / "shards").exists()
    cli(None, *words, folder / "shards")
    assert contents(folder / "shards") == undisturbed_split()
    assert sorted(path.name for path in folder.glob("*shards*")) == ["shards"]
    return action


def split_on_a_full_disk(chance, folder):
    words = split_words(folder)
    with small_disk(folder / "disk", chance.randrange(8, 180)) as disk:
        message = only_message(cli(None, *words, disk / "shards", status=1))
        assert "No space left" in message and str(disk) in message and not list(disk.iterdir()), message
    return "left nothing"


RUN_FAULTS = [
    killed,
    killed_in_a_checkpoint,
    killed_in_a_resume,
    frozen,
    signalled,
    truncated_checkpoint,
    corrupted_checkpoint,
    missing_checkpoint_file,
    half_copied_folder,
    full_disk,
    cut_link,
]
FAULTS = [*RUN_FAULTS, killed_sweep, signalled_sweep, killed_split, split_on_a_full_disk]
NEED_ROOT = [full_disk, cut_link, split_on_a_full_disk]


def trial(fault, seed, folder):
    """Raises if anything is wrong, and otherwise says what happened."""
    chance = random.Random(seed)
    return resume_after(fault, chance, folder) if fault in RUN_FAULTS else fault(chance, folder)


def main(trials=200, first_seed=0):
    passed = Counter()
    for seed in range(first_seed, first_seed + trials):
        fault = FAULTS[seed % len(FAULTS)]
        with tempfile.TemporaryDirectory() as scratch:
            try:
                print(f"{seed:3} {fault.__name__}: {trial(fault, seed, Path(scratch))}", flush=True)
                passed[fault.__name__] += 1
            except Exception:
                print(f"{seed:3} {fault.__name__} FAILED\n{traceback.format_exc()}", flush=True)
    print(f"{passed.total()} of {trials} trials passed: {dict(passed)}")
    return int(passed.total() < trials)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
