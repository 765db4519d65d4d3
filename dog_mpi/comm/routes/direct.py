"""The fast route, for exchanges in which every node sends and everything arrives at once."""

from dog_mpi.arrays import RowType
from dog_mpi.comm.exchange import Exchange, Neighbourhood
from dog_mpi.comm.routes.base import Routes
from dog_mpi.comm.transcript import TranscribedRoute, Transcript
from dog_mpi.graphs.links import Links
from dog_mpi.kernels import Meter, Mixer
from dog_mpi.kernels.definitions.codecs import Codec
from dog_mpi.kernels.definitions.mixing import Buffers


class DirectRoutes(Routes):
    """A compiled mixer for each graph does all the work."""

    def __init__(self, graphs: list[Links], width: int, meter: Meter, codec: Codec | None, row_type: RowType) -> None:
        super().__init__()
        buffers = Buffers()
        largest_first = sorted(enumerate(graphs), key=lambda graph: -graph[1].most_rows[1])  # Its table serves all.
        mixers = {place: Mixer(links, width, meter, codec, row_type, buffers) for place, links in largest_first}
        self._mixers = [mixers[place] for place in range(len(graphs))]
        self.in_turn = list(self._mixers)

    def connect(self, neighbourhoods: list[Neighbourhood]) -> None:
        for mixer, neighbourhood in zip(self._mixers, neighbourhoods, strict=True):
            mixer.connect(Exchange(neighbourhood, mixer.outbox, mixer.inbox).transfer)

    def record_in(self, transcript: Transcript, channel: int) -> None:
        self.in_turn = [TranscribedRoute(mixer, transcript, channel, mixer.encoded.shape[1]) for mixer in self._mixers]
