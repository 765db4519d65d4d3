"""From the `gossip` keys to a codec. A new one is a file here, and a row of CODECS in config/schema/codecs.py.

The row names a class or a function that takes the keys, the width, the seed and the nodes, and gives a `Codec`.
"""

from pkgutil import resolve_name

from msgspec.structs import replace

from dog_mpi.arrays import FLOAT32, FLOAT64, Array, RowType
from dog_mpi.config.schema import GossipKeys
from dog_mpi.config.schema.codecs import CODECS, CodecName
from dog_mpi.kernels.definitions.codecs import Codec


def is_verbatim(name: CodecName, row_type: RowType) -> bool:
    """Whether rows of this type travel as they are."""
    return name in ("none", row_type.name)


def make_codec(keys: GossipKeys, width: int, seed: int, nodes: Array, row_type: RowType = FLOAT64) -> Codec:
    """For the rows of `width` numbers that these nodes send."""
    if keys.codec == "none" and row_type == FLOAT32:
        keys = replace(keys, codec="float32")
    return resolve_name(CODECS[keys.codec])(keys, width, seed, nodes)
