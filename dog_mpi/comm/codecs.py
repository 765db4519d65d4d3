"""From the `gossip` keys to a codec."""

from dog_mpi.arrays import Array
from dog_mpi.config.schema import GossipKeys
from dog_mpi.errors import InputError
from dog_mpi.kernels import Floats, Quantize, TopK
from dog_mpi.kernels.definitions.codecs import Codec


def make_codec(keys: GossipKeys, width: int, seed: int, nodes: Array) -> Codec:
    match keys.codec:
        case "top-k":
            if (keys.keep or 0) > width:
                raise InputError(f"gossip.keep={keys.keep} exceeds the {width} entries of a message")
            return TopK(width, keys.keep or -(-width // 10))
        case "quantize":
            return Quantize(width, keys.bits, seed, nodes)
    return Floats(width, {"none": 8, "float32": 4, "float16": 2}[keys.codec])
