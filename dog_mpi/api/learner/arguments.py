"""The arguments of a Learner, which all ranks must give alike."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from dog_mpi.api.in_memory import flattened, settings_with_objects
from dog_mpi.api.same_keys import refuse_other_keys
from dog_mpi.comm.team import Team
from dog_mpi.config import ResolvedConfig
from dog_mpi.config.keys import KEYS, Trait, significant
from dog_mpi.config.load import config_of, settings_of
from dog_mpi.config.refusals import refuse_conflicts
from dog_mpi.config.resolve import resolve
from dog_mpi.data.rows.features import width_and_names
from dog_mpi.errors import InputError


class Arguments:
    """All ranks make it together. `shown` has what a saved file must agree with, as `repr` shows it."""

    def __init__(self, team: Team, features: int | Sequence[Hashable], keys: dict[str, Any]) -> None:
        self.features, self.keys = features, keys
        self.width, self.names = team.on_all(lambda: width_and_names(features))
        self.config = team.on_all(lambda: _configure(keys, self.width, team.size))
        self.shown = {name: repr(value) for name, value in significant(self.config, Trait.LEARNER).items()}
        self.shown["features"] = repr(self.names or self.width)
        for name in ("model.name", "model.start"):  # Rank 0's start counts, and the layout says more than a name.
            self.shown.pop(name, None)
        refuse_other_keys(team, self.shown, "Learner")

    @property
    def has_classes_as_text(self) -> bool:
        """The config turns them all into text."""
        classes = flattened(self.keys).get("data.classes")
        return isinstance(classes, Sequence) and any(isinstance(name, str) for name in classes)

    def keys_with(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        return flattened(self.keys) | flattened(changes)


def _configure(keys: dict[str, Any], features: int, ranks: int) -> ResolvedConfig:
    chosen = settings_with_objects(keys, ranks)
    for name in chosen:
        if Trait.LEARNER not in KEYS[".".join(name.split(".")[:2])].traits:
            raise InputError(f"a Learner has no use for {name}")
    config = config_of(chosen | settings_of({"data.features": features}))
    resolved = resolve(config, lambda config: ranks)
    refuse_conflicts(resolved, "new runs")
    return replace(resolved, rounds=config.rounds)
