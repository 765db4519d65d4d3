"""The guarantee of a run under local differential privacy, and the count of the looks that neighbours have had."""

import math
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.config import Config
from dog_mpi.config.schema import Data
from dog_mpi.data.columns.timeline import TimeKind
from dog_mpi.errors import InputError, RepeatError, listing
from dog_mpi.learning.noise import GaussianMechanism
from dog_mpi.results.findings import Findings
from dog_mpi.support.files import read_versioned, write_json, writing

Repetition = Literal["had the same data", "had some equal rows", "cannot be compared with this run"]


class PrivateRun(Struct):
    """What must be known of a private run to count its looks, also once its folder is gone."""

    folder: str
    looks: int  # Its passes included.
    noise: float  # Its deviation, in units of its clip.
    data: Data
    seed: int
    fingerprint: str  # Of its data.
    ended: tuple[TimeKind, float] | None  # On a clock: the end of its last round.


class AccountFile(Struct):
    """A run's privacy.json. Nothing removes it once it lists a round."""

    format_version: int = results.FORMAT_VERSION
    # The rounds that each job has sent. The end is None until that job has stopped in good order.
    stretches: list[tuple[int, int | None]] = []
    elsewhere: dict[str, list[tuple[int, int | None]]] = {}  # Those of the same run, begun in other folders.
    earlier: list[PrivateRun] | None = None  # All that this run goes on from. Release 0.2.0 did not list them,
    hides_rows: bool = False  # and let the rows decide the columns and classes, which a resume must keep.

    @classmethod
    def read(cls, folder: Path) -> "AccountFile":
        if not (path := folder / results.STRETCHES).exists():
            return cls(hides_rows=True)
        try:
            return msgspec.convert(read_versioned(path, results.FORMAT_VERSION), cls)
        except msgspec.ValidationError as error:
            raise InputError(f"{path} is damaged: {error}") from error

    def write(self, folder: Path) -> None:
        with writing(str(folder / results.STRETCHES)):
            write_json(folder / results.STRETCHES, msgspec.to_builtins(self), durable=True)

    @property
    def looks(self) -> int:
        """The most jobs that have played one round."""
        stretches = chain(self.stretches, *self.elsewhere.values())
        spans = [(first, math.inf if end is None else end) for first, end in stretches]
        return max((sum(first <= round < end for first, end in spans) for round, _ in spans), default=0)


class EarlierLooks(NamedTuple):
    run: PrivateRun
    repetition: Repetition | None  # Why this run may play its samples again, if it may.


class PrivacyAccount:
    """On rank 0. A look is one use of a sample with fresh noise, and each further look raises epsilon.

    A sample is in one round of each pass, so its looks are at most the passes times the jobs that played one round.
    """

    def __init__(
        self, folder: Path, config: Config, mechanism: GaussianMechanism, earlier: Sequence[EarlierLooks] = ()
    ) -> None:
        self._folder, self._file, self._config, self._mechanism = folder, AccountFile.read(folder), config, mechanism
        self._earlier = [one for one in earlier if one.repetition]
        self._file.earlier = [one.run for one in earlier]

    def include(self, folder: Path) -> None:
        """Count what the same run has sent from another folder."""
        self._file.elsewhere[str(folder)] = AccountFile.read(folder).stretches

    def check(self, done: int) -> None:
        """Refuse a job that would play from this round on, if that is another look that the user has not allowed."""
        before, after = self._file.looks, replace(self._file, stretches=self._with_job(done)).looks
        passes = self._config.data.passes
        if done and not self._file.stretches:
            path = self._folder / results.STRETCHES
            raise InputError(f"cannot resume: {path}, which says what neighbours have heard, is missing")
        if self._config.privacy.allow_repeats:
            return
        if after > max(before, 1):
            raise self._refusal(
                f"an earlier job may have sent rounds after round {done:,}, and playing them again", after
            )
        if not before and (
            same := [run.folder for run, repetition in self._earlier if repetition == "had the same data"]
        ):
            raise self._refusal(f"start_from: {same[0]} had the same data, and playing it again", after)
        if not before and passes > 1:
            raise self._refusal(f"with data.passes={passes}, each pass after the first", after)

    def _with_job(self, done: int) -> list[tuple[int, int | None]]:
        return [*self._file.stretches, (done, done if done == self._config.rounds else None)]

    def _refusal(self, action: str, jobs: int) -> RepeatError:
        return RepeatError(
            f"{action} gives neighbours another noisy look at the same samples: epsilon would be "
            f"{self._epsilon(jobs):.4g}. To accept that, set privacy.allow_repeats=true"
        )

    def begin(self, done: int) -> None:
        """Before anything is sent."""
        self.check(done)
        self._file.stretches = self._with_job(done)
        self.save()

    def end(self, done: int) -> None:
        self._file.stretches[-1] = self._file.stretches[-1][0], done
        self.save()

    def save(self) -> None:
        self._file.write(self._folder)

    def _epsilon(self, jobs: int) -> float:
        """Given the most jobs that play one round. An earlier look with half the noise counts as four."""
        noise = self._mechanism.deviation / self._mechanism.clip
        earlier = sum(run.looks * (noise / run.noise) ** 2 for run, _ in self._earlier)
        return self._mechanism.epsilon_after(max(jobs, 1) * self._config.data.passes + earlier)

    def findings(self) -> Findings:
        keys, jobs, passes = self._config.privacy, self._file.looks, self._config.data.passes
        epsilon, looks = self._epsilon(jobs), jobs * passes
        facts = {
            "epsilon": epsilon,
            "delta": keys.delta,
            "clip": keys.clip,
            "noise_deviation": self._mechanism.deviation,
            "looks": looks + sum(run.looks for run, _ in self._earlier),
            "unit": "one sample of one node, features and label, replaced by any other",
            "against": "anyone who sees all that the nodes send each other in this run, and all their models",
            "leaves_out": self._left_out(),
            "repeatable": False,
        }
        notes = ["the privacy noise comes from the operating system, so this run cannot be repeated bit for bit"]
        if passes > 1:
            notes.append(f"each of the {passes:,} passes counts as a look, which raised epsilon to {epsilon:.4g}")
        if jobs > 1:
            notes.append(f"some rounds were sent {jobs} times, which raised epsilon to {epsilon:.4g}")
        if self._earlier:
            reasons = listing(f"{run.folder} {repetition}" for run, repetition in self._earlier)
            notes.append(
                f"epsilon is {epsilon:.4g}, since {reasons}; "
                f"for a sample that no earlier run had, it is {self._mechanism.epsilon_after(looks):.4g}"
            )
        return Findings({"privacy": facts}, notes=notes)

    def _left_out(self) -> list[str]:
        config, data = self._config, self._config.data
        fits_comparators = config.privacy.report_losses and (config.regret.allow_disclosure or not data.is_per_site)
        gaps = {
            "the losses, metrics and regret that reach rank 0 or the run's folder": config.privacy.report_losses,
            "the comparators of the regret, which all ranks get": fits_comparators,
            "checksums of the data, which reach rank 0 and the run's folder": True,
            "other runs on the same samples, unless this one goes on from them and they were private": True,
            "which node has a sample, and in which round": True,
            "that a malformed sample ends the run": True,
            "whether any label is -1, which rank 0 learns": data.source == "file" and not data.classes,
            "the columns and classes that were found in the rows": data.source == "shards" or not self._file.hides_rows,
            "the gaps in noise that is sampled in floating point": True,
        }
        return [gap for gap, applies in gaps.items() if applies]
