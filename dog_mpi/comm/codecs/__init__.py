"""Stateless encodings of a row of numbers in a fixed number of bytes."""

from dog_mpi.arrays import Array
from dog_mpi.comm.codecs.base import Codec
from dog_mpi.comm.codecs.floats import Floats
from dog_mpi.comm.codecs.quantize import Quantize
from dog_mpi.comm.codecs.top_k import TopK
from dog_mpi.config.schema import GossipKeys

__all__ = ["Codec", "make_codec"]


def make_codec(gossip: GossipKeys, width: int, seed: int, nodes: Array) -> Codec:
    match gossip.codec:
        case "top-k":
            return TopK(width, gossip.keep)
        case "quantize":
            return Quantize(width, gossip.bits, seed, nodes)
    return Floats(width, "float64" if gossip.codec == "none" else gossip.codec)
