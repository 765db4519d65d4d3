"""Seeded faults in real jobs, each followed by a resume that must give the undisturbed result.

    python tests/campaign.py [TRIALS]

A full disk and a cut link need root, and iproute2.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from hosts import cluster

import dog_mpi
from launch import STRUCK, cli, descendants, finished, is_alive, rank_pids, started, wait_until

RANKS = 3
WORK = "nodes=300", "rounds=20000", "topology=random-regular", "output.block_rounds=200", "regret.static=false"
NEAR_THE_END = "output.models_every=19000"
OFTEN = "checkpoint.every_seconds=0.05"
IMPATIENT = "checkpoint.stall_seconds=4"  # Only where a stall is the fault: a busy disk may take that long.
LONGEST_DELAY_SECONDS = 0.3


@cache
def undisturbed():
    with tempfile.TemporaryDirectory() as folder:
        cli(None, *WORK, "--out", folder)
        result = dog_mpi.load(folder)
        return result.models, result.rounds


@contextmanager
def running(out, *words, struck=None, **options):
    """The job's ranks, once it has begun. It cannot finish before the block, must then end, and leave no process."""
    release = out.with_name("release")
    command = *STRUCK, *(struck or (0, 1, "run/history", release)), *WORK, NEAR_THE_END, OFTEN, *words, "--out", out
    with started(RANKS, *command, **options) as process:
        wait_until(lambda: (out / "identity.json").exists())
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
    struck = chance.randrange(RANKS), chance.randint(1, 20), "/checkpoints/round-", "SIGKILL"
    with running(out, "checkpoint.every_seconds=0", struck=struck) as (_, ending):
        pass
    assert ending[0].returncode


def frozen(out, chance):
    victim, job = strike(out, chance, signal.SIGSTOP)
    assert job.returncode and f"rank {victim} does not answer" in job.stderr and "waits for" in job.stderr, job.stderr


def signalled(out, chance):
    assert strike(out, chance, chance.choice([signal.SIGTERM, signal.SIGINT, signal.SIGUSR2]))[1].returncode == 75


def truncated_checkpoint(out, chance):
    signalled(out, chance)
    path = chance.choice(sorted(max(out.glob("checkpoints/*")).iterdir()))
    os.truncate(path, chance.randrange(path.stat().st_size - 1))


def full_disk(out, chance):
    disk = out.with_name("disk")
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={chance.randrange(40, 400)}k", "tmpfs", disk], check=True)
    try:
        job = cli(RANKS, *WORK, OFTEN, "--out", disk / "run", status=1)
        assert "No space left" in job.stderr and "Traceback" not in job.stderr, job.stderr
        subprocess.run(["cp", "-a", disk / "run", out], check=True)
    finally:
        subprocess.run(["umount", disk], check=True)


def cut_link(out, chance):
    with cluster(RANKS, out.parent) as hosts, running(out, IMPATIENT, **hosts.options) as (_, ending):
        time.sleep(chance.uniform(0, LONGEST_DELAY_SECONDS))
        hosts.cut(chance.randrange(RANKS))
    assert ending[0].returncode and "waits for" in ending[0].stderr, ending[0].stderr


NEED_ROOT = [full_disk, cut_link]
FAULTS = [killed, killed_in_a_checkpoint, frozen, signalled, truncated_checkpoint, *NEED_ROOT]


def trial(fault, seed, folder):
    chance, out = random.Random(seed), folder / "run"
    models, rounds = undisturbed()
    fault(out, chance)
    cli(chance.randint(1, 4), "resume", out, "checkpoint={every_seconds: null, stall_seconds: 60}")
    result = dog_mpi.load(out)
    assert np.array_equal(result.models, models) and np.array_equal(result.rounds["model_bytes"], rounds["model_bytes"])
    np.testing.assert_allclose(result.rounds["average_loss"], rounds["average_loss"], rtol=1e-12)
    return result.summary["timing"]["from_round"]


if __name__ == "__main__":
    passed = Counter()
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 56):
        fault = FAULTS[seed % len(FAULTS)]
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{seed:3} {fault.__name__}: resumed from round {trial(fault, seed, Path(scratch))}", flush=True)
        passed[fault.__name__] += 1
    print(f"all {passed.total()} trials passed: {dict(passed)}")
