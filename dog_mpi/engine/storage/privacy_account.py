"""The guarantee of a run under local differential privacy, and the count of the looks that neighbours have had."""

import math
from pathlib import Path

from dog_mpi import results
from dog_mpi.config.schema import PrivacyKeys
from dog_mpi.errors import InputError
from dog_mpi.learning.noise import GaussianMechanism
from dog_mpi.results.findings import Findings
from dog_mpi.support.files import read_versioned, write_json, writing


class PrivacyAccount:
    """On rank 0. A job that is killed may have sent rounds that its successor plays again, with fresh noise.

    The file lists each job's stretch of rounds. The end is null until that job has stopped in good order.
    """

    def __init__(self, folder: Path, keys: PrivacyKeys, mechanism: GaussianMechanism) -> None:
        self._path, self._keys, self._mechanism = folder / results.STRETCHES, keys, mechanism
        self._stretches: list[list] = []

    def begin(self, done: int, rounds: int | None) -> None:
        """Before anything is sent."""
        if self._path.exists():
            self._stretches = read_versioned(self._path, results.FORMAT_VERSION)["stretches"]
        elif done:
            raise InputError(f"cannot resume: {self._path}, which says what neighbours have heard, is missing")
        looks = self.looks
        self._stretches.append([done, done if done == rounds else None])
        if self.looks > max(looks, 1) and not self._keys.allow_repeats:
            raise InputError(
                f"the last job may have sent rounds after round {done:,}, and playing them again gives neighbours "
                f"another noisy look at the same samples: epsilon would be {self.epsilon:.4g}. "
                "To accept that, set privacy.allow_repeats=true"
            )
        self._write()

    def end(self, done: int) -> None:
        self._stretches[-1][1] = done
        self._write()

    def _write(self) -> None:
        with writing(str(self._path)):
            write_json(
                self._path, {"format_version": results.FORMAT_VERSION, "stretches": self._stretches}, durable=True
            )

    @property
    def looks(self) -> int:
        """The most jobs that have played one round."""
        spans = [(first, math.inf if end is None else end) for first, end in self._stretches]
        return max((sum(first <= round < end for first, end in spans) for round, _ in spans), default=0)

    @property
    def epsilon(self) -> float:
        return self._mechanism.epsilon_after(self.looks)

    def findings(self) -> Findings:
        keys = self._keys
        reported = ["the losses, metrics and regret that reach rank 0 or the run's folder"] * keys.report_losses
        facts = {
            "epsilon": self.epsilon,
            "delta": keys.delta,
            "clip": keys.clip,
            "noise_deviation": self._mechanism.deviation,
            "looks": self.looks,
            "unit": "one sample of one node, features and label, replaced by any other",
            "against": "anyone who sees all that the nodes send each other in this run, and all their models",
            "leaves_out": [
                *reported,
                "the checksum of all nodes' data, which reaches rank 0 and the run's folder",
                "the samples of a run that this one starts from, which have only that run's guarantee",
                "how many samples a node has in each round",
                "which labels and feature indices occur at all, unless data.classes and data.features state them",
                "the gaps in noise that is sampled in floating point",
            ],
            "repeatable": False,
        }
        notes = ["the privacy noise comes from the operating system, so this run cannot be repeated bit for bit"]
        if self.looks > 1:
            notes.append(f"some rounds were sent {self.looks} times, which raised epsilon to {self.epsilon:.4g}")
        return Findings({"privacy": facts}, notes=notes)
