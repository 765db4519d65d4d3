"""Why a new run or a Learner must be refused for what its model does."""

from dog_mpi.config import Config
from dog_mpi.engine.round.own_changes import objection_to_changes
from dog_mpi.errors import listing
from dog_mpi.learning.algorithms import find_algorithm
from dog_mpi.learning.models.base import ModelFamily
from dog_mpi.learning.noise import make_mechanism


def model_doubt(config: Config, family: ModelFamily, is_standardised: bool = False) -> str:
    if family.doubt:
        return family.doubt
    if is_standardised and len(family.id_features):
        return (
            f"the module takes feature {listing(family.id_features)} as an id, which standardising would ruin; "
            "set data.standardize=false, and scale any other features in the module"
        )
    mechanism = make_mechanism(config.privacy)
    if family.changed_parameter and (objection := objection_to_changes(find_algorithm(config), mechanism)):
        return f"the module changes its parameter {family.changed_parameter!r} as it runs, {objection}"
    return ""
