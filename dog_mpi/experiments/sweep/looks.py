"""The privacy that the runs of a sweep spend together, since each is another look at the same samples."""

import math
from pathlib import Path
from typing import NamedTuple

from dog_mpi import results
from dog_mpi.config.load import stored_config
from dog_mpi.engine.storage.privacy_account import AccountFile
from dog_mpi.experiments.sweep.store import RUNS, Store
from dog_mpi.learning.noise import GaussianMechanism, gaussian_deviation
from dog_mpi.results.reading import Result


class SweepLooks(NamedTuple):
    """Of the runs on files and streams. All count as having the same samples, so that epsilon is never understated."""

    private_runs: int
    weight: float  # The sum over their looks of 1 / deviation ** 2, with the deviation as in `gaussian_deviation`.
    noiseless_runs: int  # Those that have sent anything.

    def epsilon(self, run: Result) -> float:
        """That of all these looks, at the delta of one of the private runs."""
        epsilon, delta = run.summary["privacy"]["epsilon"], run.summary["privacy"]["delta"]
        if run.config.data.is_generated or self.private_runs + self.noiseless_runs <= 1:
            return epsilon
        if self.noiseless_runs:
            return math.inf
        return GaussianMechanism(epsilon, delta, 1).epsilon_after(self.weight * gaussian_deviation(epsilon, delta) ** 2)


def count_looks(root: Path) -> SweepLooks:
    """From all runs in a sweep's folder: also those that tuned, diverged or stopped, or whose point was removed."""
    weights, noiseless = [], 0
    for folder in [*root.glob(f"{RUNS}/*"), *Store(root).unfinished()]:
        config_file = folder / results.CONFIG
        if not config_file.exists() or (config := stored_config(config_file)).data.is_generated:
            continue
        summary = results.read_summary(folder) if (folder / results.SUMMARY).exists() else None
        if config.privacy.epsilon is None:
            has_sent = summary["communication"]["model_messages"] > 0 if summary else config.algorithm.name != "local"
            noiseless += has_sent
        elif summary:  # Its epsilon covers its own repeats, and the runs that it starts from.
            weights.append(gaussian_deviation(summary["privacy"]["epsilon"], config.privacy.delta) ** -2)
        elif looks := AccountFile.read(folder).looks * config.data.passes:
            weights.append(looks * gaussian_deviation(config.privacy.epsilon, config.privacy.delta) ** -2)
    return SweepLooks(len(weights), math.fsum(weights), noiseless)
