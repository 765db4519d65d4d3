"""Times a round of the engine on float32 PyTorch modules, beside the tight script baselines/modules.py.

    OMP_NUM_THREADS=1 mpirun -n 2 python benchmarks/module_rounds.py [MODULE ...] [--repeats 5]

The two take turns within one job, and each ratio is the median over those pairs of runs.
"""

import argparse
import io
import runpy
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import torch
from mpi4py import MPI

import dog_mpi

HERE, WORLD = Path(__file__).resolve().parent, MPI.COMM_WORLD
FEATURES, CLASSES, BATCH, STEP, L2 = 784, 10, 16, 0.01, 1e-4
SINGLE_PRECISION = 2e-3  # How closely the losses must agree.
ROUNDS = dict.fromkeys(["small", "small_class", "medium", "medium_class"], 3000)
ROUNDS |= {"normalised": 1500, "residual": 1000, "Recurrent": 1000, "convolutional": 500, "Transformer": 500}
ROUNDS |= {"deep": 500, "large": 60, "large_class": 150}


def write_samples(path: Path) -> None:
    random = np.random.default_rng(0)
    labels = random.integers(CLASSES, size=WORLD.size * max(ROUNDS.values()) * BATCH)
    features = random.normal(size=(len(labels), FEATURES)) + 0.1 * random.normal(size=(CLASSES, FEATURES))[labels]
    np.savez(path, X=features.astype(np.float32), y=labels)


def pair_of_runs(builder: str, rounds: int, scratch: Path) -> tuple[float, float, float] | None:
    """On rank 0, the seconds of the script, of the engine's learning, and of its whole loop."""
    samples, start = scratch / "samples.npz", scratch / "start.npy"
    sys.argv[1:] = map(str, (builder, samples, start, WORLD.size, rounds, BATCH, STEP, L2))
    with redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(str(HERE / "baselines" / "modules.py"))
    config = {
        "data": {"path": str(samples), "cache": str(scratch), "batch": BATCH, "standardize": False},
        "model": {"name": builder, "start": str(start)},
        "loss": {"name": "softmax", "l2": L2},
    }
    result = dog_mpi.run(config, f"rounds={rounds}", f"step.size={STEP}", out=scratch / "run", progress=False)
    WORLD.Barrier()
    if WORLD.rank:
        return None
    (seconds, loss), summary = map(float, printed.getvalue().split()), result.summary
    shutil.rmtree(result.folder)
    if abs(loss - summary["average_loss"]) > SINGLE_PRECISION * loss:
        print(f"the programs computed different losses: {loss} and {summary['average_loss']}", flush=True)
        WORLD.Abort(1)
    return seconds, summary["seconds"]["learning"], summary["seconds"]["loop"]


def compare(name: str, repeats: int, scratch: Path) -> None:
    path = HERE.parent / "examples" / "my_module.py" if name == "convolutional" else HERE / "timed_modules.py"
    if not WORLD.rank:
        torch.manual_seed(0)
        start = torch.nn.utils.parameters_to_vector(runpy.run_path(str(path))[name](FEATURES, CLASSES).parameters())
        np.save(scratch / "start.npy", start.detach().numpy())
    WORLD.Barrier()
    pairs = [pair_of_runs(f"{path}:{name}", ROUNDS[name], scratch) for _ in range(repeats)]
    if not WORLD.rank:
        script, learning, loop = 1e3 * np.transpose(pairs) / ROUNDS[name]
        ratios = learning / script
        print(
            f"{name:14}{len(start):11,} parameters, {ROUNDS[name]:5,} rounds: script {np.median(script):6.2f} ms, "
            f"learning {np.median(ratios):.2f}x ({ratios.min():.2f} to {ratios.max():.2f}), "
            f"whole loop {np.median(loop / script):.2f}x",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("modules", nargs="*", metavar="MODULE", help=f"{', '.join(ROUNDS)}; all by default")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.modules) - ROUNDS.keys():
        parser.error(f"unknown module {min(unknown)}")
    with tempfile.TemporaryDirectory() as own:
        scratch = Path(WORLD.bcast(own))
        if not WORLD.rank:
            write_samples(scratch / "samples.npz")
        for name in arguments.modules or ROUNDS:
            compare(name, arguments.repeats, scratch)
