"""One group of ranks, which makes a sweep's runs one after another. A run that fails does not end the sweep."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.comm.startup import Comm
from dog_mpi.comm.team import Team
from dog_mpi.config import Config
from dog_mpi.engine.job import Job
from dog_mpi.engine.supervision.stopping import Signals
from dog_mpi.errors import DivergedError, InputError, JobError, RepeatError, ShowableError, StoppedError, speaker_of
from dog_mpi.experiments.sweep.store import FAILURE, Status, Store, Task
from dog_mpi.support.files import writing

WITHHELD = "the reason may quote a site's row, so it is not stored; run this config alone to see it"
AGREEMENT_SECONDS = 5.0
# MPI may still write to the buffers of an exchange that an exception cut short. Its traceback keeps them alive.
_unfinished_exchanges: list[Exception] = []


@dataclass
class RankGroup:
    comm: Comm  # Each run gets a Team of its own on this, so that its ledger starts at zero.
    team: Team
    store: Store
    shares_machine: bool
    signals: Signals
    on_stall: Callable[[str], None] | None

    def carry_out(self, task: Task) -> bool:
        """Returns False if the run stopped early."""
        folder, names = self.store.work_folder(task), (results.SUMMARY, FAILURE, results.CONFIG)
        has = self.team.from_root(lambda: {name for name in names if (folder / name).exists()})
        try:
            # The last job may have been killed just before keeping it.
            has_ended = bool(has & {results.SUMMARY, FAILURE}) and folder.name not in self.store.outdated
            if not has_ended and not self._finish(task, is_begun=bool(has)):
                return False
        except StoppedError:
            return False
        except Exception as error:
            if self._record(task, error) != "diverged":
                return True
        self.team.on_root(writing("the sweep's folder")(lambda: self.store.keep(task)))
        return True

    def _finish(self, task: Task, is_begun: bool) -> bool:
        if is_begun and not task.exclusive:
            unmixed = replace(task.config.checkpoint, allow_changed_code=False)  # It would pass for the new code's.
            try:
                return self._run(task, replace(task.config, checkpoint=unmixed), resume=True)
            except InputError as error:  # As for a stream that cannot resume. Asking again would be refused for ever.
                if isinstance(error, RepeatError) or not self.team.all_raised(error):
                    raise
                return self._run(task, task.config, set_aside=self.store.aside_folder(task))
        config = task.config
        for _ in range(task.warmup):
            if not self._run(task, replace(config, output=replace(config.output, predictions=None))):
                return False
            # Whoever asks for a warm-up asks for another look, which is counted.
            if config.privacy.epsilon is not None:
                config = replace(config, privacy=replace(config.privacy, allow_repeats=True))
        return self._run(task, config)

    def _run(self, task: Task, config: Config, resume: bool = False, set_aside: Path | None = None) -> bool:
        folder = self.store.work_folder(task)

        @writing("the sweep's folder")
        def make_room() -> None:
            from dog_mpi.engine.storage.run_folder import begin_again

            begin_again(folder, config, self.store.unfinished(), set_aside)

        if not resume:
            self.team.on_root(make_room)
        with Team(self.comm, shares_machine=self.shares_machine) as team:
            job = Job(team, lambda: config, folder, resume, False, self.on_stall, self.signals)
            try:
                return job.execute().finished
            except DivergedError as error:  # That is a result, and rests on the files used so far.
                if job.used_files and team.all_raised(error):
                    self.team.largest(0)  # Rank 0 may still be clearing the run's folder.
                    self.team.on_all(job.used_files.save)
                raise

    def _record(self, task: Task, error: Exception) -> Status:
        status, message = _explained(error, task.config.data.is_per_site)
        if not self.team.all_raised(error):
            status = "failed"
            if not self._all_ranks_failed():
                self.store.record_failure(task, status, message, aborting=True)
                error.add_note("Run the sweep again: it will pass over this run, and make the others.")
                raise error
            _unfinished_exchanges.append(error)
        is_speaker = self.team.rank == (speaker_of(error) or 0)
        self.team.largest(0)  # Rank 0 may still be clearing the run's folder.
        record = writing("the sweep's folder")(partial(self.store.record_failure, task, status, message))
        self.team.on_all(record if is_speaker else lambda: None)
        return status

    def _all_ranks_failed(self) -> bool:
        """A plugin's bug usually strikes every rank. If it spares one, that rank waits in MPI, and cannot be told."""
        votes = np.array([-1], dtype=np.int64)
        request, deadline = self.team.begin_largest(votes), time.monotonic() + AGREEMENT_SECONDS
        while not (has_met := request.Test()) and time.monotonic() < deadline:
            time.sleep(0.01)
        return has_met and votes[0] < 0


def _explained(error: Exception, is_per_site: bool) -> tuple[Status, str]:
    if isinstance(error, DivergedError):
        return "diverged", str(error)
    if isinstance(error, ShowableError):
        return "refused", str(error)
    if isinstance(error, JobError):
        return "refused" if isinstance(error, InputError) else "failed", WITHHELD if is_per_site else str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{type(error).__name__} in {frame.filename}, line {frame.lineno}"
    return "failed", f"{where}: {WITHHELD if is_per_site else error}"
