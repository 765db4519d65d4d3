"""The shard cache and the locks, beside other jobs and on file systems that lack something."""

import errno
import fcntl
import gc
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.config.load import load_config
from dog_mpi.data.shards.cache import cached_shards
from dog_mpi.data.shards.scratch import ABANDONED_AFTER_SECONDS
from dog_mpi.support.locks import exclusively
from helpers.launch import STRUCK, cli, finished, has, mpirun, only_message, started, wait_until

CACHE = Path("cache/dog_mpi")


@pytest.fixture
def table(write):
    return write("a.csv", oracle.csv_text(*oracle.table()))


def staged(nodes, *words):
    return cached_shards(load_config({"data.path": "a.csv"}, words).data, nodes, 0)


def entries():
    return {folder.name for folder in CACHE.glob("[!.]*/")}


def test_the_shards_used_longest_ago_go_first_and_nothing_else_does(table):
    folders = [staged(nodes).folder for nodes in (1, 2, 3)]
    mine = CACHE / "my shards"
    shutil.copytree(folders[0], mine)
    for age, folder in enumerate([*reversed(folders), mine]):
        os.utime(folder, (0, 1000 - age))
    staged(1)
    size = sum(file.stat().st_size for file in folders[2].iterdir())
    newest = staged(4, f"data.cache_gigabytes={3.5 * size / 1e9}").folder
    assert entries() == {folders[0].name, folders[2].name, newest.name, mine.name}


def test_shards_in_use_outlast_any_limit(table, run):
    with started(None, *STRUCK, 0, 1, "held/models", "go", "data.path=a.csv", "nodes=2", "--out", "held") as job:
        wait_until(Path("held/identity.json").exists)
        (held,) = entries()
        run("data.path=a.csv", "nodes=3", "data.cache_gigabytes=0")
        assert held in entries() and len(entries()) == 2
        job.kill()
        job.wait()
    gc.collect()
    last = staged(4, "data.cache_gigabytes=0").folder
    assert entries() == {last.name} and not list(CACHE.glob("*.in-use.*"))


def test_what_another_host_uses_or_is_making_is_left_alone_until_it_is_old(table):
    used = staged(1).folder
    mark, partial = CACHE / f"{used.name}.in-use.00.elsewhere-1", CACHE / f".{used.name}.partial-shards.00.elsewhere-1"
    mark.touch()
    partial.mkdir()
    staged(2, "data.cache_gigabytes=0")
    assert used.exists() and partial.exists()
    for path in (mark, partial):
        os.utime(path, (0, path.stat().st_mtime - ABANDONED_AFTER_SECONDS - 1))
    staged(3, "data.cache_gigabytes=0")
    assert not used.exists() and not partial.exists()


def test_two_jobs_make_the_same_shards_where_locks_never_conflict(table, run, monkeypatch):
    words = "data.path=a.csv", "nodes=2"
    with started(None, *STRUCK, 0, 1, "labels.npy", "go", *words, "--out", "slow") as job:
        wait_until(lambda: list(CACHE.glob(".*/offsets.npy")))
        for lock in ("flock", "lockf"):
            monkeypatch.setattr(fcntl, lock, lambda *arguments: None)
        fast = run(*words)
        assert list(CACHE.glob(".*/offsets.npy"))
        Path("go").touch()
        assert finished(job).returncode == 0
    assert np.array_equal(np.load("slow/models/rank-0.npz")["models"], fast.models)
    assert len(list(CACHE.glob("*/"))) == 1


@contextmanager
def held_elsewhere(how):
    code = (
        f"import fcntl, time; fcntl.{how}(file := open('lock', 'w'), fcntl.LOCK_EX); print(flush=True); time.sleep(99)"
    )
    with started(None, sys.executable, "-c", code) as holder:
        holder.stdout.readline()
        yield


@pytest.mark.parametrize("how", ["flock", "lockf"])
def test_either_kind_of_lock_keeps_a_job_out(how):
    with held_elsewhere(how), pytest.raises(InputError, match="another job"), exclusively(Path("lock")):
        pass
    with exclusively(Path("lock")):
        with pytest.raises(InputError, match="another job"), exclusively(Path("lock")):
            pass
        probe = f"import fcntl; fcntl.{how}(open('lock', 'w'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        assert "BlockingIOError" in mpirun(None, sys.executable, "-c", probe, status=1).stderr


def test_without_locks_a_marker_stands_in_and_is_named(monkeypatch, table):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    for lock in ("flock", "lockf"):
        monkeypatch.setattr(fcntl, lock, unsupported)
    with exclusively(Path("lock")):
        tag = str(Path("lock.held").readlink())
        with pytest.raises(InputError, match=r"lock\.held: delete it"), exclusively(Path("lock")):
            pass
    with subprocess.Popen(["true"]) as ended:
        ended.wait()
    Path("lock.held").symlink_to(f"{tag.rpartition('-')[0]}-{ended.pid}")
    with exclusively(Path("lock")):
        assert str(Path("lock.held").readlink()) == tag
    assert staged(1).folder.exists()


def test_a_killed_job_leaves_no_private_row_on_disk(write, tmp_path):
    write("site-0.csv", oracle.csv_text(*oracle.table()))
    write("site-1.csv", oracle.csv_text(*oracle.table()))
    (scratch := tmp_path / "scratch").mkdir()
    words = *STRUCK, 0, 3, "site-1.csv", "SIGKILL", "data.path=site-{node}.csv", "nodes=2"
    mpirun(None, *words, env={"TMPDIR": str(scratch)}, status=-signal.SIGKILL)
    assert not [path for path in scratch.rglob("*") if path.is_file() and path.stat().st_size]


def test_a_tilde_is_the_home_folder_in_every_path(run, write, table, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write("g.txt", "0 1\n")
    words = "data.path=~/a.csv", "data.test=~/a.csv", "data.cache=~/kept", "topology.path=~/g.txt"
    run("nodes=2", "topology=file", *words)
    cli(None, "split", "nodes=2", words[0], "--out=~/shards", env={"HOME": str(tmp_path)})
    assert len(list(Path("kept").glob("*/"))) == 2 and Path("shards/shards.json").exists() and not Path("~").exists()
    with pytest.raises(InputError, match="no user's home"):
        run("data.path=~no-such-user/a.csv")


@contextmanager
def mounted(folder, *command):
    Path(folder).mkdir()
    if subprocess.run([*command, folder], capture_output=True, timeout=30).returncode:
        pytest.skip(f"cannot mount here with {command[0]}")
    try:
        yield Path(folder).absolute()
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True, timeout=30)


@pytest.mark.cluster
@pytest.mark.skipif(not has("bindfs"), reason="needs bindfs")
def test_a_file_system_that_keeps_open_files_as_nfs_does(run, write, table):
    """bindfs renames a file that is removed while it is open, so that its folder cannot be removed."""
    features, labels = oracle.table()
    for node in range(2):
        write(f"site-{node}.csv", oracle.csv_text(features[node::2], labels[node::2]))
    expected = run("data.path=a.csv", "nodes=2").models
    Path("disk").mkdir()
    with mounted("nfs", "bindfs", "disk") as nfs:
        cli(2, "data.path=a.csv", f"data.cache={nfs}/cache", "--out", nfs / "one")
        cli(None, "split", "data.path=a.csv", "nodes=2", "--out", nfs / "shards")
        cli(2, f"data.path={nfs}/shards", "--out", nfs / "split")
        cli(2, "data.path=site-{node}.csv", "--out", nfs / "sites", env={"TMPDIR": str(nfs)})
        cli(None, "data.path=a.csv", f"data.cache={nfs}/cache", "data.cache_gigabytes=0", "--out", nfs / "evicts")
        for name in ("one", "split", "sites"):
            assert np.array_equal(dog_mpi.load(nfs / name).models, expected)
        assert len(list(nfs.glob("cache/*/"))) == 1
        wait_until(lambda: not [*nfs.rglob(".fuse_hidden*"), *nfs.rglob("*partial*")], timeout=10)


@pytest.mark.cluster
@pytest.mark.parametrize("kilobytes", [40, 120])
def test_a_full_disk_is_named(write, kilobytes):
    for name in ("a.csv", "site-0.csv"):
        write(name, oracle.csv_text(*oracle.table(rows=3000)))
    with mounted("small", "mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "tmpfs") as small:
        for words, environment in (
            (["data.path=a.csv", f"data.cache={small}"], {}),
            (["split", "data.path=a.csv", "nodes=2", "--out", small / "shards"], {}),
            (["data.path=site-{node}.csv"], {"TMPDIR": str(small)}),
            (["nodes=3000", "rounds=1", "--out", small / "run"], {}),
        ):
            message = only_message(cli(None, *words, env=environment, status=1))
            assert "No space left" in message and str(small) in message and "reading" not in message
