"""The finished or stopped run that `start_from` names, as the run that goes on from it sees it."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from dog_mpi import results
from dog_mpi.config.schema import Data
from dog_mpi.data.columns.preparation import Preparation
from dog_mpi.errors import InputError
from dog_mpi.results import migration
from dog_mpi.results.preparation import read_preparation
from dog_mpi.support.files import digest

if TYPE_CHECKING:
    from dog_mpi.results.reading import Result


class EarlierRun:
    """Each rank opens it for itself, since it names labels and categories. In a message, it reads as its folder."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self.summary = summary = results.read_summary(self.folder)
        if results.is_own_loop(summary):
            raise InputError(
                f"start_from cannot go on from {folder}, a run of your own loop, whose features and scaling dog_mpi "
                "does not know; dog_mpi.load(folder, model=your_module).module() gives its trained module"
            )
        self.nodes: int = summary["nodes"]
        self.rounds_so_far: int = summary["rounds"] + summary["earlier_rounds"]  # With all runs before it.
        self.label_delay: int = summary["data"]["label_delay"]  # In rounds.
        self.step_size: float | None = summary["step_size"]
        self.is_private = bool(summary["privacy"])

    def __str__(self) -> str:
        return str(self.folder)

    @cached_property
    def preparation(self) -> Preparation:
        return read_preparation(self.folder, self.summary)

    @cached_property
    def identity(self) -> dict[str, Any]:
        return results.read_identity(self.folder)

    @property
    def fingerprint(self) -> str:
        """Tells the run from another that its folder may hold later."""
        return digest([self.summary["rounds"], self.summary["total_loss"], self.summary["provenance"]["began"]])

    @property
    def is_owner_only(self) -> bool:
        """Whether its models are kept from other users."""
        models = self.folder / results.MODELS
        return models.exists() and not models.stat().st_mode & 0o077

    @property
    def usual_loss(self) -> float:
        """About what its models may lose beyond the zero model, as on a day when all labels are 0."""
        losses = self.summary["average_loss"], self.summary.get("mean_of_nodes", {}).get("zero_model_loss")
        return sum(abs(loss or 0) for loss in losses)

    # Only rank 0 asks for the rest, which needs heavy imports.

    @cached_property
    def result(self) -> "Result":
        from dog_mpi.results.reading import Result

        return Result(self.folder)

    @property
    def data(self) -> Data:
        """The keys by which it read its files, with the words for a missing value that it may have inherited."""
        data = migration.data_as_read(self.result.config.data, self.identity["is_guarded"])
        schema = self.preparation.schema
        return replace(data, missing_values=schema.missing_values) if schema else data

    @property
    def sites(self) -> list[str] | None:
        """Each node's site, if they had names."""
        if "site" in self.result.nodes:
            return self.result.nodes["site"].tolist()
        return migration.sites(self.result.config.data, self.preparation.schema, self.nodes)

    def chain(self) -> Iterator["EarlierRun"]:
        """This run and those before it, as far as their folders exist."""
        run, visited = self, {self.folder}
        yield run
        while (folder := run.result.config.start_from) and (Path(folder) / results.PREPARATION).exists():
            if Path(folder) in visited:
                return
            visited.add(Path(folder))
            yield (run := EarlierRun(folder))
