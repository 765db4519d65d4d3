"""With `start_from`: takes up a longer list of classes or categories in the models."""

from pathlib import Path

from dog_mpi.arrays import Array
from dog_mpi.comm.team import Team
from dog_mpi.config import ResolvedConfig
from dog_mpi.config.schema import ModelKeys
from dog_mpi.data.columns.growth import Growth
from dog_mpi.errors import InputError
from dog_mpi.learning.models import FAMILIES, make_family
from dog_mpi.learning.models.base import InitialValues, ModelFamily
from dog_mpi.learning.models.growth import grown_models, grown_values
from dog_mpi.results.earlier_run import EarlierRun
from dog_mpi.results.initial_values import read_finished_values, write_initial_values
from dog_mpi.support.plugins import is_plugin


class GrownModels:
    """Each rank makes its own. `features` counts the intercept."""

    def __init__(
        self, config: ResolvedConfig, earlier: EarlierRun, growth: Growth, features: int, outputs: int, intercept: bool
    ) -> None:
        self._folder, self._keys, self._growth = earlier.folder, config.model, growth
        key = "data.categories" if growth.inserted else "data.classes"
        longer = f"start_from: {key} is longer than in {self._folder}"
        anew = f"Begin again without start_from, and list in {key} all values that may ever come"
        if config.model.name not in FAMILIES:
            raise InputError(
                f"{longer}, but it is not known which parameters of your own model stand for which value. {anew}. "
                f"Its builder or model.start can take over the weights in dog_mpi.load({str(self._folder)!r})"
            )
        if config.domain.name == "simplex":
            raise InputError(f"{longer}, but a model on the simplex has no room for further weights. {anew}")
        if is_plugin(config.domain.name):
            raise InputError(f"{longer}, but your own domain may take each parameter by its place. {anew}")
        if growth.classes:
            outputs = 1 if growth.positive is not None else max(growth.classes) + 1
        self.earlier = make_family(config.model, config.seed, features - len(growth.inserted), outputs, intercept)

    def agree_on_initial_values(self, team: Team, family: ModelFamily, folder: Path) -> None:
        """All ranks call this together, in place of the function of that name."""

        def grown() -> InitialValues | None:
            if not (values := read_finished_values(self._folder, self.earlier)):
                return None
            self.earlier.begin_with(values)
            family.begin_with(grown_values(self._growth, self._keys, self.earlier, family))
            write_initial_values(folder, family)
            return family.initial

        if values := team.from_root(grown):
            family.begin_with(values)

    def of(self, models: Array) -> Array:
        return grown_models(models, self._growth, self._keys, self.earlier)


def earlier_width(team: Team, keys: ModelKeys, earlier: EarlierRun, growth: Growth) -> float | None:
    """The default width of `fourier` follows the number of features, but the frozen values keep their first one."""
    _, _, width = earlier.summary["model"].partition(" of width ")
    if keys.name != "fourier" or keys.width or not width:
        return None
    is_kept = bool(growth.inserted) or team.from_root(lambda: "model.width" in earlier.result.config.chosen)
    return float(width) if is_kept else None
