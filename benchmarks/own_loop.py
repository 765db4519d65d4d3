"""What `decentralize` adds to a step of a PyTorch loop, and to its memory, beside other ways of training together.

    python benchmarks/own_loop.py [CASE ...] [--repeats N]

Needs PyTorch. `pip install decent-dp` adds its rows. With DEVICE=cuda in the environment, the ranks share a GPU.
"""

import argparse
import json
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from harness import execute

SCRIPT = Path(__file__).parent / "baselines" / "training.py"
STEPS = {"small": 200, "medium": 80, "large": 6, "layer-norms": 15, "batch-norms": 15}  # In one turn.
PEERS = ["DistributedDataParallel", *(["decent-dp"] if find_spec("decent_dp") else [])]
OURS = ["dog", "dog, recorded", "cog"]  # "Recorded" has `out`, and calls `record` in every step.
# Otherwise glibc keeps some freed tensors, and the peak varies by a whole model from run to run.
LIVE_MEMORY = ["env", "MALLOC_MMAP_THRESHOLD_=131072"]
SAME_METHODS = [("cog", "DistributedDataParallel"), ("dog", "decent-dp"), ("dog", "dog, recorded")]


def train(ranks: int, measure: str, *arguments: object) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        execute(ranks, *LIVE_MEMORY * (measure == "memory"), sys.executable, SCRIPT, measure, folder, *arguments)
        return json.loads(Path(folder, "measured.json").read_text())


def added_time(model: str, repeats: int) -> None:
    job = train(2, "time", model, STEPS[model], repeats, "plain", *PEERS, *OURS)
    losses, plain = job["losses"], np.array(job["seconds"].pop("plain"))
    for ours, same in SAME_METHODS:
        # Measured by how far talking moves the loss, so that a program that does not talk cannot pass.
        if same in losses and not abs(losses[ours] - losses[same]) < 0.02 * abs(losses[same] - losses["plain"]):
            raise SystemExit(f"{ours} and {same} computed different losses: {losses}")
    added = {way: 1e3 * np.percentile(seconds - plain, [50, 25, 75]) for way, seconds in job["seconds"].items()}
    faster = min(added[peer][0] for peer in PEERS)
    print(f"\n{model}, {sum(job['sizes']):,} parameters in {len(job['sizes'])} tensors, on 2 ranks")
    print(f"  a plain step takes {1e3 * np.median(plain):.2f} ms; these add (median, quartiles, by the faster peer's):")
    for way, (median, low, high) in added.items():
        print(f"  {way:26}{median:8.3f} ms ({low:.3f} to {high:.3f})  {median / faster:.2f}x", flush=True)


def added_memory(ranks: int, ways: list[str]) -> None:
    """The small model shows what does not grow with the model, such as imported code."""
    jobs = {way: [train(ranks, "memory", model, 5, 1, way) for model in ("small", "large")] for way in ["plain", *ways]}
    plain = jobs.pop("plain")
    print(f"\nA rank's peak memory beyond the plain script's {plain[1]['peak'] / 1e6:.0f} MB, on {ranks} ranks")
    for way, own in jobs.items():
        fixed, whole = (job["peak"] - alone["peak"] for job, alone in zip(own, plain, strict=True))
        copies = (whole - fixed) / (4 * sum(plain[1]["sizes"]))
        print(f"  {way:26}{copies:6.1f} copies of the large model, and {fixed / 1e6:.0f} MB", flush=True)


MEMORY = {"memory": (2, PEERS + OURS), "memory-ring": (3, OURS[:2])}

if __name__ == "__main__":
    cases = [*STEPS, *MEMORY]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(cases)}; all by default")
    parser.add_argument("--repeats", type=int, default=15)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(cases):
        parser.error(f"unknown case {min(unknown)}")
    for case in arguments.cases or cases:
        if case in STEPS:
            added_time(case, arguments.repeats)
        else:
            added_memory(*MEMORY[case])
