"""Whether two runs learnt the same model from the same start."""

from zipfile import ZipFile

from dog_mpi import results
from dog_mpi.experiments.report.samples import code_of, is_model_key, setting_of
from dog_mpi.results.reading import Result
from dog_mpi.support.units import counted


def model_name(run: Result) -> str:
    """The module of a user's own loop has no key, and is known by its class and size."""
    if run.is_own_loop:
        return f"{run.summary['model'].split()[0]} of {counted(run.summary['parameters'], 'parameter')}"
    return run.config.model.name


def model_keys(run: Result) -> dict[str, object]:
    return {name: value for name, value in setting_of(run).items() if is_model_key(name)}


def fixed_content(run: Result) -> object:
    """What its keys do not show of a model, and no seed changes: the user's code, and a start from a file."""
    if run.is_own_loop:
        return run.summary["model"]  # It has a checksum of the layers.
    start = seeded_content(run).get("parameters.npy") if run.config.model.start else None
    return code_of(run, "model"), start


def seeded_content(run: Result) -> dict[str, object]:
    """A checksum of each kind of initial values. Their file holds these, so a large model need not be read."""
    if run.is_own_loop:
        return {"frozen": run.summary["data"]["frozen"]}
    if not (path := run.folder / results.INITIAL).exists():
        return {}
    with ZipFile(path) as file:
        return {name: file.getinfo(name).CRC for name in ("parameters.npy", "buffers.npy", "frozen.npy")}
