"""The guarantee of a run under local differential privacy, and the count of the looks that neighbours have had."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from dog_mpi import results
from dog_mpi.config import Config
from dog_mpi.errors import InputError, RepeatError, listing
from dog_mpi.learning.noise import GaussianMechanism
from dog_mpi.results.findings import Findings
from dog_mpi.support.files import read_versioned, write_json, writing

Overlap = Literal["had the same data", "had some equal rows", "cannot be compared with this run"]


class Stretches:
    """A run's privacy.json, which lists the stretch of rounds that each job has sent.

    A stretch's end is None until its job has stopped in good order. Nothing removes the file once it lists a round.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / results.STRETCHES
        content = read_versioned(self.path, results.FORMAT_VERSION) if self.path.exists() else {}
        self.played: list[list] = content.get("stretches", [])
        # A run that release 0.2.0 began has let its rows decide the columns and classes, and must go on with those.
        self.hides_rows: bool = content.get("hides_rows", not content)

    @property
    def looks(self) -> int:
        """The most jobs that have played one round."""
        spans = [(first, math.inf if end is None else end) for first, end in self.played]
        return max((sum(first <= round < end for first, end in spans) for round, _ in spans), default=0)

    def write(self) -> None:
        content = {"format_version": results.FORMAT_VERSION, "stretches": self.played, "hides_rows": self.hides_rows}
        with writing(str(self.path)):
            write_json(self.path, content, durable=True)


class EarlierLooks(NamedTuple):
    """Those of a private run that this one goes on from, and whose samples it may play again."""

    folder: str
    looks: int
    noise: float  # Its deviation, in units of its clip.
    overlap: Overlap


class PrivacyAccount:
    """On rank 0. A look is one use of a sample with fresh noise, and each further look raises epsilon."""

    def __init__(
        self, folder: Path, config: Config, mechanism: GaussianMechanism, earlier: Sequence[EarlierLooks] = ()
    ) -> None:
        self._stretches, self._config, self._mechanism, self._earlier = Stretches(folder), config, mechanism, earlier

    def admit(self, done: int) -> None:
        """Count a job that plays from this round on, or refuse it. Nothing is written."""
        stretches, is_allowed = self._stretches, self._config.privacy.allow_repeats
        if done and not stretches.played:
            raise InputError(f"cannot resume: {stretches.path}, which says what neighbours have heard, is missing")
        looks, same = stretches.looks, [one.folder for one in self._earlier if one.overlap == "had the same data"]
        stretches.played.append([done, done if done == self._config.rounds else None])
        if stretches.looks > max(looks, 1) and not is_allowed:
            raise self._refusal(f"the last job may have sent rounds after round {done:,}, and playing them again")
        if same and not looks and not is_allowed:
            raise self._refusal(f"start_from: {same[0]} had the same data, and playing it again")

    def _refusal(self, action: str) -> RepeatError:
        return RepeatError(
            f"{action} gives neighbours another noisy look at the same samples: epsilon would be {self.epsilon:.4g}. "
            "To accept that, set privacy.allow_repeats=true"
        )

    def begin(self, done: int) -> None:
        """Before anything is sent."""
        self.admit(done)
        self._stretches.write()

    def end(self, done: int) -> None:
        self._stretches.played[-1][1] = done
        self._stretches.write()

    @property
    def epsilon(self) -> float:
        """A look with half the noise counts as four."""
        noise = self._mechanism.deviation / self._mechanism.clip
        earlier = sum(one.looks * (noise / one.noise) ** 2 for one in self._earlier)
        return self._mechanism.epsilon_after(max(self._stretches.looks, 1) + earlier)

    def findings(self) -> Findings:
        keys, looks = self._config.privacy, self._stretches.looks
        facts = {
            "epsilon": self.epsilon,
            "delta": keys.delta,
            "clip": keys.clip,
            "noise_deviation": self._mechanism.deviation,
            "looks": looks + sum(one.looks for one in self._earlier),
            "unit": "one sample of one node, features and label, replaced by any other",
            "against": "anyone who sees all that the nodes send each other in this run, and all their models",
            "leaves_out": self._left_out(),
            "repeatable": False,
        }
        notes = ["the privacy noise comes from the operating system, so this run cannot be repeated bit for bit"]
        if looks > 1:
            notes.append(f"some rounds were sent {looks} times, which raised epsilon to {self.epsilon:.4g}")
        if self._earlier:
            reasons = listing(f"{one.folder} {one.overlap}" for one in self._earlier)
            notes.append(
                f"epsilon is {self.epsilon:.4g}, since {reasons}; "
                f"for a sample that no earlier run had, it is {self._mechanism.epsilon_after(looks):.4g}"
            )
        return Findings({"privacy": facts}, notes=notes)

    def _left_out(self) -> list[str]:
        config, data = self._config, self._config.data
        fits_comparators = config.privacy.report_losses and (config.regret.allow_disclosure or not data.is_private)
        gaps = {
            "the losses, metrics and regret that reach rank 0 or the run's folder": config.privacy.report_losses,
            "the comparators of the regret, which all ranks get": fits_comparators,
            "checksums of the data, which reach rank 0 and the run's folder": True,
            "other runs on the same samples, unless this one goes on from them and they were private": True,
            "which node has a sample, and in which round": True,
            "that a malformed sample ends the run": True,
            "whether any label is -1, which rank 0 learns": data.source == "file" and not data.classes,
            "the columns and classes that were found in the rows": data.source == "shards"
            or not self._stretches.hides_rows,
            "the gaps in noise that is sampled in floating point": True,
        }
        return [gap for gap, applies in gaps.items() if applies]
