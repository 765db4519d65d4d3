"""What every kind of route provides."""

from dog_mpi.arrays import Array
from dog_mpi.comm.exchange import Neighbourhood
from dog_mpi.comm.routes.mixing_rule import MixingRule
from dog_mpi.comm.transcript import Transcript
from dog_mpi.kernels.definitions.channel import Route


class Routes:
    """Those of one channel. This base class has none: W is the identity."""

    mixes = True  # Otherwise each edge gets the row that it heard.

    def __init__(self) -> None:
        self.in_turn: list[Route] = []
        self.lost_messages = 0
        self.rule: MixingRule | None = None  # Only the queued route has one.

    def connect(self, neighbourhoods: list[Neighbourhood]) -> None:
        """One for each graph. It is not called where all nodes are on one rank.

        A neighbourhood counts what its exchanges hand to MPI, and closes them.
        """

    def record_in(self, transcript: Transcript, channel: int) -> None:
        """Before a channel is given `in_turn`: add every send, and every mix of one, to the transcript."""

    def save(self) -> dict[str, Array]:
        """What the routes hold between rounds, with one row for each hosted node."""
        return {}

    def restore(self, saved: dict[str, Array]) -> None:
        """All ranks call it together."""
