"""A `Learner` and `decentralize` take their keys on every rank, and all must give the same."""

from dog_mpi.comm.team import Team
from dog_mpi.errors import InputError


def refuse_other_keys(team: Team, shown: dict[str, str], owner: str) -> None:
    """All ranks call it together, with their values as `repr` shows them."""
    first = team.broadcast(shown)

    def check() -> None:
        for name in sorted(first.keys() | shown.keys()):
            own, theirs = (keys.get(name, "its default") for keys in (shown, first))
            if own != theirs:
                values = f"rank 0 has {theirs} and rank {team.rank} has {own}"
                raise InputError(f"every rank's {owner} needs the same {name}, but {values}")

    team.on_all(check)
