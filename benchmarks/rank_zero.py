"""Rank 0's work in a job of thousands of ranks, on one core: python benchmarks/rank_zero.py [RANKS ...]

Rank 0 runs the real job, which writes checkpoints, stops, resumes and finishes. A stand-in for MPI answers for the
other ranks: each says what rank 0 has said, and writes its file of a checkpoint or removes its share while the clock
stands still. So the times leave out the network and the waits for other ranks, and the run's losses mean nothing.
"""

import json
import pickle
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from harness import LOOP_ONLY, RANDOM_GRAPH
from mpi4py import MPI

from dog_mpi.comm.team import Team
from dog_mpi.config.load import load_config, read_overrides
from dog_mpi.engine import job
from dog_mpi.engine.outer_loops.snapshots import Snapshots
from dog_mpi.engine.setup.assembly import Run
from dog_mpi.engine.storage import checkpoints, teamwork
from dog_mpi.engine.storage.run_folder import saved_config
from dog_mpi.support.files import checksum

RANKS_ON_HOST = 64
GRAPHS = {"degree 15": RANDOM_GRAPH, "random matching": ("topology=random-matching",)}
BLOCK = 4096  # Rounds. By the end, a random matching has joined nearly every pair of 4,096 ranks.
WORDS = LOOP_ONLY, f"rounds={5 * BLOCK}", f"output.block_rounds={BLOCK}", "checkpoint.every_seconds=0"


class Stopwatch:
    def __init__(self) -> None:
        self.laps, self._paused = defaultdict(list), 0.0

    def now(self) -> float:
        return time.perf_counter() - self._paused

    @contextmanager
    def paused(self):
        began = time.perf_counter()
        yield
        self._paused += time.perf_counter() - began

    def time_calls(self, owner: object, name: str, title: str) -> None:
        function = getattr(owner, name)

        def timed(*arguments, **options):
            began, result = self.now(), function(*arguments, **options)
            self.laps[title].append(self.now() - began)
            return result

        setattr(owner, name, timed)


WATCH = Stopwatch()


class StandIn:
    """A communicator whose every call is complete at once. It fills rank 0's buffers with the others' `payloads`."""

    rank = 0

    def __init__(self, size: int) -> None:
        self.size, self.payloads = size, []

    def __getattr__(self, name: str):
        return lambda *arguments, **options: MPI.Request()

    def Dup(self, *arguments, **options):
        return self

    Create_dist_graph_adjacent = Dup

    def Idup(self):
        return self, MPI.Request()

    def Neighbor_alltoallv_init(self, *arguments):
        raise NotImplementedError

    Send_init = Recv_init = Neighbor_alltoallv_init

    def Igather(self, own, lengths):
        lengths[1:] = list(map(len, self.payloads))
        return MPI.Request()

    def Igatherv(self, own, received):
        received[0][:] = b"".join(self.payloads)
        return MPI.Request()


class Crowd(Team):
    """Rank 0 of a team, and what the other ranks do."""

    def __init__(self, ranks: int, folder: Path) -> None:
        self._folder, self._scattered, self._text, self._turn = folder, [], b"", 0
        super().__init__(StandIn(ranks))

    def gather(self, value):
        with WATCH.paused():
            self.comm.payloads = list(map(pickle.dumps, self._others_values(value)))
        return super().gather(value)

    def _others_values(self, value):
        others = range(1, self.size)
        match value:
            case (str(), frozenset()):  # A host and its cores.
                return ((f"host{rank // RANKS_ON_HOST}", frozenset([rank])) for rank in others)
            case (str(), str()):  # A checkpoint's file and its checksum.
                return self._write_checkpoint(value[0])
            case int() if self._text:
                return (len(self._text) for _ in others)
            case bytes():  # A turn of traffic.csv.
                self._turn += 1
                return (self._text if turn == self._turn - 1 else b"" for turn in self._scattered[1:])
        return (value for _ in others)

    def _write_checkpoint(self, own: str):
        folder = max((self._folder / checkpoints.FOLDER).iterdir())
        with np.load(folder / own) as saved:
            arrays = dict(saved) | {"ledger": saved["ledger"][:0]}
        np.savez(other := folder / "other.npz", **arrays)
        names, content = [checkpoints._grouped(rank) for rank in range(1, self.size)], checksum(other)
        for path in (folder / name for name in names):
            path.parent.mkdir(exist_ok=True)
            path.hardlink_to(other)
        other.unlink()
        return [(name, content) for name in names]

    def scatter(self, values):
        self._scattered = values
        return super().scatter(values)

    def largest(self, value: int) -> int:
        is_last_turn = self._text and isinstance(self._scattered[-1], int) and not self._turn
        return super().largest(self._scattered[-1] if is_last_turn else value)

    def help_to_remove(self, team: Team, folder: Path, find, remove_files=teamwork.remove_files) -> None:
        remove_files(team, folder, find)
        with WATCH.paused():
            for name in (name for share in self._scattered[1:] for name in share):
                (folder / name).unlink()

    def help_to_write(self, team: Team, path: Path, text: bytes, write_joined=teamwork.write_joined) -> None:
        """Each rank has as many rows of models as rank 0."""
        with WATCH.paused():
            self._text = b"".join(line for line in text.splitlines(keepends=True) if line.startswith(b"models"))
        write_joined(team, path, text)
        self._text, self._turn = b"", 0


def play(ranks: int, folder: Path, configure, resume: bool) -> None:
    from dog_mpi.engine.recorders import traffic

    team = Crowd(ranks, folder)
    teamwork.remove_files, traffic.write_joined = team.help_to_remove, team.help_to_write
    job.Job(team, configure, folder, resume, show_progress=False).execute()


def measure(ranks: int, graph: str) -> dict[str, float]:
    """Seconds, and megabytes."""
    WATCH.time_calls(Run, "__init__", "set-up")
    WATCH.time_calls(Snapshots, "save", "checkpoint")
    WATCH.time_calls(Snapshots, "open", "resume")
    WATCH.time_calls(job, "conclude", "end")
    folder = Path(tempfile.mkdtemp()) / "run"
    try:
        config = load_config(None, [*WORDS, *GRAPHS[graph], "checkpoint.wall_seconds=1e-9"])
        play(ranks, folder, lambda: config, resume=False)
        play(ranks, folder, lambda: saved_config(folder, read_overrides(["checkpoint.wall_seconds=null"])), resume=True)
        size = (folder / "traffic.csv").stat().st_size
    finally:
        shutil.rmtree(folder.parent)
    laps = WATCH.laps
    return {
        "set-up (s)": laps["set-up"][-1],
        "checkpoint (s)": statistics.median(laps["checkpoint"][2:]),  # These also remove an older one.
        "resume (s)": laps["resume"][-1],
        "end (s)": laps["end"][-1],
        "peak memory (MB)": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
        "traffic.csv (MB)": size / 1e6,
    }


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:  # In a process of its own, for its peak memory.
        print(json.dumps(measure(int(sys.argv[2]), sys.argv[3])))
    else:
        for graph in GRAPHS:
            for ranks in sys.argv[1:] or ("256", "1024", "4096"):
                found = json.loads(subprocess.check_output([sys.executable, __file__, "--one", ranks, graph]))
                print(f"{graph}, {ranks} ranks:", ", ".join(f"{name} {value:.3g}" for name, value in found.items()))
