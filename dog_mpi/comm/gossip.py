"""The handle through which an algorithm talks."""

from typing import TYPE_CHECKING

from dog_mpi.arrays import Array
from dog_mpi.config.schema.codecs import CodecName
from dog_mpi.kernels import Channel

if TYPE_CHECKING:
    from dog_mpi.comm.channels import Channels


class Gossip:
    """`send`, `mix`, `adopt` and `talks` are those of the first channel, which is open from the start."""

    def __init__(self, channels: "Channels", width: int) -> None:
        self._channels, self._first = channels, channels.open(width)
        # The channel's own methods: two more Python calls would add a tenth to a short round.
        self.send, self.mix, self.adopt = self._first.send, self._first.mix, self._first.adopt

    @property
    def talks(self) -> bool:
        """Whether anything travels in this round."""
        return self._first.talks or self._channels.takes_only_means

    def open(
        self, width: int, *, partial: bool = False, codec: CodecName | None = None, start: Array | None = None
    ) -> Channel:
        """A further channel, for rows of `width` numbers. Open it in the algorithm's `__init__`.

        A `partial` channel can send for only some nodes. Until a node first sends on it, its neighbours take its row
        to be `start`, or else 0. `codec` replaces gossip.codec on this channel.
        """
        return self._channels.open(width, partial, codec, start)

    def mean(self, values: Array, out: Array | None = None) -> Array:
        """The mean of all nodes' rows, for algorithms that talk to everyone, or to both. `out` may take it."""
        return self._channels.mean(values, None, out)
