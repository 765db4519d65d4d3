"""What a channel on which only some nodes send cannot go with. Forecasts ask too, and they load no MPI."""

from dog_mpi.config import Config
from dog_mpi.errors import InputError


def check_partial_channel(config: Config, owner: str) -> None:
    is_matched = config.topology.name == "random-matching"
    if is_matched or config.faults.any or config.gossip.steps > 1:
        raise InputError(
            f"{owner} has a partial channel, which is not sound with "
            f"{'topology.name=random-matching' if is_matched else 'faults or gossip.steps'}: its neighbours "
            "keep a copy of what a node last sent, so they must get every send, and get it once"
        )
