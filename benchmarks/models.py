"""The cases of compare.py for neural models. All but `large_models` need PyTorch."""

import runpy
import sys
import time
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
from harness import baseline, dog_mpi, interleaved, microseconds, require_same_loss, show

from dog_mpi.kernels import Quantize, TopK

SCRIPT = sys.executable, Path(__file__).parent / "baselines" / "modules.py"
EXAMPLES, TIMED = Path(__file__).parents[1] / "examples" / "my_module.py", Path(__file__).parent / "timed_modules.py"
BATCH, STEP, L2 = 16, 0.01, 1e-4
SINGLE_PRECISION = 2e-3  # How closely the losses must agree.
ROUNDS = {f"{TIMED}:{name}{kind}": 3000 for name in ("small", "medium") for kind in ("", "_class")}
ROUNDS |= {f"{TIMED}:large": 60, f"{TIMED}:large_class": 60, f"{EXAMPLES}:convolutional": 1000}


def neural_models(scratch: Path, repeats: int) -> None:
    import torch

    random = np.random.default_rng(0)
    for builder, rounds in ROUNDS.items():
        (path, name), samples, start = builder.split(":"), scratch / f"images-{rounds}.npz", scratch / "start.npy"
        if not samples.exists():
            labels = random.integers(10, size=2 * rounds * BATCH)
            features = random.normal(size=(len(labels), 784)) + 0.1 * random.normal(size=(10, 784))[labels]
            np.savez(samples, X=features.astype(np.float32), y=labels)
        torch.manual_seed(0)
        parameters = runpy.run_path(path)[name](784, 10).parameters()
        np.save(start, torch.nn.utils.parameters_to_vector(parameters).detach().numpy())
        keys = f"data={{path: {samples}, cache: {scratch}, batch: {BATCH}, standardize: false}}", f"model.start={start}"
        ours = partial(dog_mpi, 2, *keys, f"loss={{name: softmax, l2: {L2}}}", f"step.size={STEP}")
        programs = {
            "PyTorch script": partial(baseline, 2, *SCRIPT, builder, samples, start, 2, rounds, BATCH, STEP, L2),
            "dog_mpi, the same module": partial(ours, f"model.name={builder}"),
        }
        if name == "medium":
            programs["dog_mpi, mlp"] = partial(ours, "model.name=mlp")
        results = interleaved(repeats, programs)
        require_same_loss(*(own[0] for own in results.values()), tolerance=SINGLE_PRECISION)
        show(f"A round on 2 ranks, batches of {BATCH}: {name}", "us", microseconds(results, rounds))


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
