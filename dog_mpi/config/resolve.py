"""Fills in the defaults that depend on other keys, and refuses keys that contradict each other."""

from msgspec.structs import replace

from dog_mpi.config.keys import KEYS
from dog_mpi.config.paths import absolute, code_name
from dog_mpi.config.resolve_inputs import resolve_inputs
from dog_mpi.config.schema import Config
from dog_mpi.errors import InputError


def resolve(config: Config) -> Config:
    """The config with its source named and its paths absolute, so that it repeats the run from any folder."""
    config = replace(
        resolve_inputs(config),
        start_from=absolute(config.start_from),
        loss=replace(config.loss, name=code_name(config.loss.name)),
        algorithm=replace(config.algorithm, name=code_name(config.algorithm.name)),
        regret=replace(config.regret, comparator=absolute(config.regret.comparator)),
        output=replace(config.output, predictions=absolute(config.output.predictions)),
    )
    _check_regret(config)
    return config


def unused_keys(config: Config) -> list[str]:
    """Remarks on keys that were changed to no effect. They are no error: sweeps and overrides leave them behind."""
    return [
        f"{name} has no effect with {key.only_with.switch}={switch}"
        for name, key in KEYS.items()
        if key.only_with
        and key.value_in(config) != key.default
        and (switch := KEYS[key.only_with.switch].value_in(config)) not in key.only_with.values
    ]


def _check_regret(config: Config) -> None:
    data, regret = config.data, config.regret
    if regret.budgets and config.loss.l2 == 0:
        raise InputError("regret.path_budget needs loss.l2 > 0: the certified gap rests on strong convexity")
    if regret.budgets and data.is_private and not regret.allow_disclosure:
        raise InputError(
            "dynamic regret shows rank 0 sums over single rounds, from which private samples can be recovered; "
            "read docs/privacy.md, then set regret.allow_disclosure=true"
        )
    if regret.independent_draws and data.source != "synthetic":
        raise InputError("regret.independent_draws needs synthetic data, which can be drawn afresh")
