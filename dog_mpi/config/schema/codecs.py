"""The table of codecs. The values that `gossip.codec` takes, and so its help and its check, follow from it."""

# What makes each. It is named and not imported, since reading a config loads no kernel.
CODECS = {
    "none": "dog_mpi.comm.codecs.from_kernels:floats",
    "float32": "dog_mpi.comm.codecs.from_kernels:floats",
    "float16": "dog_mpi.comm.codecs.from_kernels:floats",
    "top-k": "dog_mpi.comm.codecs.from_kernels:top_k",
    "quantize": "dog_mpi.comm.codecs.from_kernels:quantize",
}
GENTLE_CODECS = ("none", "float32", "float16")  # Any other is harsh.
