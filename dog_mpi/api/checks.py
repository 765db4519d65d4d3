"""The checks that every built-in algorithm passes, for users to call in their own tests."""

import inspect
import os
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from dog_mpi.config.load import config_of, read_overrides, read_settings, to_yaml
from dog_mpi.config.resolve import resolve
from dog_mpi.errors import EXIT_STOPPED, InputError
from dog_mpi.learning.algorithms import Algorithm, algorithm_class, audience_of
from dog_mpi.results.curves import ALGORITHM_COLUMN
from dog_mpi.results.reading import Result

SETTINGS = {"nodes": 6, "rounds": 45, "step.size": 0.1, "topology.name": "random-regular", "regret.static": False}
STOP_SOON = "checkpoint.wall_seconds=1e-9", "output.block_rounds=7"
TIME_LIMIT_SECONDS = 300
# MPI_Init leaves these in this process's environment, and they would mislead a launcher that it starts.
MPI_VARIABLES = ("PMIX_", "PMI_", "OMPI_APP_", "OMPI_COMM_", "OMPI_MCA_ess", "OMPI_MCA_orte", "OMPI_MCA_pmix", "ORTE_")
OPEN_MPI_LEAVE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def check_algorithm(
    algorithm: type[Algorithm] | str,
    *overrides: str,
    config: Mapping[str, Any] | None = None,
    model_bytes: int | None = None,
    launcher: str = "mpirun -n",
) -> dict[str, Any]:
    """Raise AssertionError unless the algorithm gives the same models and counts on any ranks, and through a resume.

    It starts short MPI jobs of 6 nodes and 45 rounds, which `config` and `key=value` overrides may change. The class
    must stand in a file. `model_bytes`, if given, is what a run must send. Returns the summary of one of the runs.
    """
    name = algorithm if isinstance(algorithm, str) else _importable_name(algorithm)
    chosen = resolve(config_of(SETTINGS | read_settings(config) | read_overrides(overrides) | {"algorithm.name": name}))
    if chosen.privacy.epsilon is not None:
        raise InputError("runs with privacy.epsilon are never the same twice, so they cannot be checked")
    nodes = chosen.nodes
    # An all-reduce adds in an order that depends on the ranks.
    tolerance = (
        1e-9 if audience_of(kind := algorithm_class(chosen.algorithm.name)).takes_mean and not kind.exact_mean else 0.0
    )
    with TemporaryDirectory(prefix="dog_mpi-check-", dir=Path.cwd()) as scratch:
        folder = Path(scratch)
        (folder / "config.yaml").write_text(to_yaml(chosen), encoding="utf-8")

        def job(ranks: int, out: str, *words: object) -> Result:
            _launch([*shlex.split(launcher), min(ranks, nodes), sys.executable, "-m", "dog_mpi", *words])
            return Result(folder / out)

        def run(ranks: int, out: str, *words: str) -> Result:
            return job(ranks, out, folder / "config.yaml", *words, "--out", folder / out)

        first = run(1, "one")
        for ranks in sorted({min(3, nodes), min(nodes, 8)} - {1}):
            _compare(first, run(ranks, f"on-{ranks}"), tolerance, f"on {ranks} ranks than on one")
        _require(run(3, "stopped", *STOP_SOON).summary["status"] == "stopped", "the run was too short to be stopped")
        resumed = job(2, "stopped", "resume", folder / "stopped", "checkpoint.wall_seconds=null")
        _compare(first, resumed, tolerance, "after a resume; does `state` name all that carries over between rounds?")
    sent = first.summary["communication"]["model_bytes"]
    _require(model_bytes in (None, sent), f"it sent {sent:,} bytes, not {model_bytes or 0:,}")
    return first.summary


def _importable_name(kind: type) -> str:
    try:
        path = inspect.getfile(kind)
    except (TypeError, OSError):
        path = kind.learn.__code__.co_filename  # type: ignore[attr-defined]
    if not Path(path).is_file() or kind.__qualname__ != kind.__name__:
        raise InputError(
            f"{kind.__name__} must stand at the top level of a file, so that other processes can import it"
        )
    return f"{path}:{kind.__name__}"


def _launch(words: list[object]) -> None:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(MPI_VARIABLES)}
    paths = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")]),
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    command = list(map(str, words))
    pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=OPEN_MPI_LEAVE | inherited | paths, text=True, **pipes) as job:
        try:
            errors = job.communicate(timeout=TIME_LIMIT_SECONDS)[1]
        finally:
            job.terminate()  # Unlike a kill, this lets the launcher end its ranks.
    _require(job.returncode in (0, EXIT_STOPPED), f"{shlex.join(command)} failed:\n{errors}")


def _compare(first: Result, other: Result, tolerance: float, where: str) -> None:
    _require(
        np.allclose(other.models, first.models, rtol=tolerance, atol=tolerance), f"the models are different {where}"
    )
    for column in ("model_bytes", "model_messages"):
        _require(np.array_equal(other.rounds[column], first.rounds[column]), f"{column} is different {where}")
    for name in first.summary.get("curves", ()):
        ours, theirs = (run.rounds[ALGORITHM_COLUMN + name] for run in (first, other))
        _require(np.allclose(theirs, ours, tolerance, tolerance, True), f"the curve {name} is different {where}")
    traffic = other.summary["communication"]
    counted = sum(channel["bytes"] for channel in traffic["channels"]), other.rounds["mpi_model_bytes"][-1]
    _require(counted == (traffic["model_bytes"], traffic["mpi_model_bytes"]), "the channels' counts do not add up")


def _require(holds: object, message: str) -> None:
    if not holds:
        raise AssertionError(message)
