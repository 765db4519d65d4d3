"""The case of compare.py for the memory of neural models. module_rounds.py times their rounds."""

import time
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
from harness import dog_mpi, show

from dog_mpi.kernels import Quantize, TopK

TIMED = Path(__file__).parent / "timed_modules.py"


def large_models(scratch: Path, repeats: int) -> None:
    """Memory with 10 million parameters, and the codecs' time for each parameter."""
    models = {"mlp": ("model.name=mlp", "model.hidden")}
    if find_spec("torch"):
        models["a module"] = f"model.name={TIMED}:OwnClass", "model.options.hidden"
    for (name, (model, key)), (ranks, nodes) in product(models.items(), ((1, 1), (2, 2), (3, 3), (2, 8))):
        keys = model, f"nodes={nodes}", "rounds=20", "data.features=998", "step.size=1e-4"
        small, large = (dog_mpi(ranks, *keys, f"{key}={hidden}", watch=True) for hidden in (10, 10_000))
        copies = (max(large.peaks) - max(small.peaks)) / (8 * large.summary["parameters"] * nodes / ranks)
        print(f"{name}, {nodes} nodes on {ranks} ranks: {copies:.1f} float64 copies of the hosted models", flush=True)
    for name in ("top-k", "quantize"):
        times = {f"{width:,}": _codec_times(name, width, repeats) for width in (10**5, 10**6, 10**7)}
        show(f"Encoding and decoding one parameter with {name}, by the model's size", "ns", times)


def _codec_times(name: str, width: int, repeats: int) -> list[float]:
    codec = TopK(width, width // 10) if name == "top-k" else Quantize(width, 4, 0, np.arange(1))
    values, decoded = np.random.default_rng(0).normal(size=(2, 1, width))
    encoded, times = np.zeros((1, codec.row_bytes), dtype=np.uint8), []
    for _ in range(repeats + 1):
        began = time.perf_counter()
        codec.encode(values, encoded, 1, 0)
        codec.decode(encoded, decoded)
        times.append(1e9 * (time.perf_counter() - began) / width)
    return times[1:]
