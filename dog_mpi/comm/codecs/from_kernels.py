"""The codecs whose arithmetic is in the kernels."""

from dog_mpi.arrays import Array
from dog_mpi.config.schema import GossipKeys
from dog_mpi.errors import InputError
from dog_mpi.kernels import Floats, Quantize, TopK


def floats(keys: GossipKeys, width: int, seed: int, nodes: Array) -> Floats:
    return Floats(width, {"none": 8, "float32": 4, "float16": 2}[keys.codec])


def top_k(keys: GossipKeys, width: int, seed: int, nodes: Array) -> TopK:
    if (keys.keep or 0) > width:
        raise InputError(f"gossip.keep={keys.keep} exceeds the {width} entries of a message")
    return TopK(width, keys.keep or -(-width // 10))


def quantize(keys: GossipKeys, width: int, seed: int, nodes: Array) -> Quantize:
    return Quantize(width, keys.bits, seed, nodes)
