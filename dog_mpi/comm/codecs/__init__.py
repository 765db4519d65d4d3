"""From the `gossip` keys to a codec. A new one is a file here, and a row of CODECS in config/schema/codecs.py.

The row names a class or a function that takes the keys, the width, the seed and the nodes, and gives a `Codec`.
"""

from functools import partial
from pkgutil import resolve_name

from msgspec.structs import replace

from dog_mpi.arrays import FLOAT32, FLOAT64, Array, RowType
from dog_mpi.config.schema import GossipKeys
from dog_mpi.config.schema.codecs import CODECS, GENTLE_CODECS
from dog_mpi.errors import ContractError
from dog_mpi.kernels.definitions.codecs import Codec
from dog_mpi.support.plugins import is_plugin, register

CodecChoice = str | type | partial | None  # What an algorithm may give a channel in the place of gossip.codec.


def is_verbatim(name: str, row_type: RowType) -> bool:
    """Whether rows of this type travel as they are."""
    return name in ("none", row_type.name)


def is_harsh(name: str) -> bool:
    """Whether a decoded row may be far from the true one."""
    if not is_plugin(name):
        return name not in GENTLE_CODECS
    from dog_mpi.comm.codecs.from_class import CODEC

    return CODEC.find(name).is_harsh is not False


def with_codec(keys: GossipKeys, choice: CodecChoice) -> GossipKeys:
    """The keys of a channel. A `partial` of a class has its options."""
    if choice is None:
        return keys
    codec, options = (choice.func, choice.keywords) if isinstance(choice, partial) and not choice.args else (choice, {})
    name = register(codec) if isinstance(codec, type) else codec
    if not (isinstance(name, str) and (name in CODECS or is_plugin(name))):
        raise ContractError(
            f"a channel's codec must be one of {', '.join(CODECS)}, or a subclass of dog_mpi.Codec, not {choice!r}; "
            "give a class its options by functools.partial, as keywords"
        )
    return replace(keys, codec=name, codec_options=options)


def make_codec(keys: GossipKeys, width: int, seed: int, nodes: Array, row_type: RowType = FLOAT64) -> Codec:
    """For rows of `width` numbers. `nodes` has the sender of each."""
    if is_plugin(keys.codec):
        from dog_mpi.comm.codecs.from_class import PackedCodec

        return PackedCodec(keys, width, seed, nodes, row_type)
    if keys.codec == "none" and row_type == FLOAT32:
        keys = replace(keys, codec="float32")
    return resolve_name(CODECS[keys.codec])(keys, width, seed, nodes)
