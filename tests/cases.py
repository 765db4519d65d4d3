"""The combinations that the shared tests go through. A new algorithm or codec is covered by being registered."""

from typing import get_args

from dog_mpi.config.schema import CodecName
from dog_mpi.config.schema.topology import GraphName
from dog_mpi.learning.algorithms import ALGORITHMS
from dog_mpi.learning.combinations import SOUND

ALGORITHMS_AND_CODECS = [
    (algorithm, codec)
    for algorithm in ALGORITHMS
    for codec in get_args(CodecName)
    if codec not in ("top-k", "quantize") or "harsh codec" in SOUND[algorithm]
]
GRAPHS = [name for name in get_args(GraphName) if name != "file"]
