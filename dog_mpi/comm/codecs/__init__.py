"""From the `gossip` keys to a codec. A new one is a file here, and a row of CODECS in config/schema/codecs.py.

The row names a class or a function that takes the arguments of `make_codec`, and gives a `Codec`.
"""

from pkgutil import resolve_name

from dog_mpi.arrays import Array
from dog_mpi.config.schema import GossipKeys
from dog_mpi.config.schema.codecs import CODECS
from dog_mpi.kernels.definitions.codecs import Codec


def make_codec(keys: GossipKeys, width: int, seed: int, nodes: Array) -> Codec:
    """For the rows of `width` numbers that these nodes send."""
    return resolve_name(CODECS[keys.codec])(keys, width, seed, nodes)
