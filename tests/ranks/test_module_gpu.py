"""Ranks that share a GPU. The other tests of `decentralize` run there too, by DOG_MPI_TEST_DEVICE."""

import math

import numpy as np
import pytest
import torch
from own_loops import RANK, RING, N, assert_recomputed, everything_of, joined, loaded, model_of, of_all, save, trained
from test_any_model import assert_same_on_any_ranks
from torch import nn

import dog_mpi
from helpers.own_loop import Momentum, Normalised, Script
from modules_on_gpu import BODIES, DEVICE

pytestmark = pytest.mark.mpi(min_size=N)


@pytest.mark.parametrize("body", BODIES)
def test_a_run_with_dropout_is_the_same_on_any_ranks(run_on, body):
    options = {"body": body, "dtype": "float32", "dropout": 0.3}
    assert_same_on_any_ranks(run_on, model={"name": "modules_on_gpu:build", "options": options})


class HalfPrecision(Normalised):
    """Its scale begins too high for float16, so steps are skipped. Node 1 also overflows in its tenth batch."""

    options = {}  # noqa: RUF012

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.scaler = torch.amp.GradScaler(DEVICE, init_scale=2.0**20)

    def optimize(self):
        return torch.optim.AdamW(self.module.parameters(), lr=0.003, **self.options)

    def step(self):
        self.module.zero_grad()
        with torch.autocast(DEVICE, torch.float16):
            self.loss = self.batch_loss()
        self.scaler.scale(self.loss * (math.inf if (self.node, self.batches) == (1, 10) else 1)).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return True


class Fused(HalfPrecision):
    """The scaler calls its step in any case, and the GPU decides whether that moves the parameters."""

    options = {"fused": True}  # noqa: RUF012


@pytest.mark.parametrize("algorithm", ["dog", "tracking"])
@pytest.mark.parametrize("kind", [HalfPrecision, Fused])
@pytest.mark.filterwarnings("ignore:.*lr_scheduler.step")
def test_a_step_that_overflows_is_a_round(kind, algorithm):
    script = trained(kind(RANK, torch.float32), algorithm=algorithm, out="run")
    assert 2**10 < script.scaler.get_scale() < 2**20 and loaded("run").summary["rounds"] == 12
    assert_recomputed(script, algorithm, dtype=torch.float32, within=1e-3, mix_statistics=lambda rows: RING[0] @ rows)


@pytest.mark.parametrize("options", [{"fused": True}, {"foreach": True, "capturable": True}], ids=str)
def test_optimizers_that_step_on_the_gpu(options):
    class Quick(Script):
        def optimize(self):
            return torch.optim.AdamW(self.module.parameters(), lr=0.05, **options)

    assert_recomputed(trained(Quick(RANK)))


class Lagging(Momentum):
    """The GPU is still far from its step when `step` returns."""

    def backward(self):
        super().backward()
        torch.cuda._sleep(10**7)


@pytest.mark.parametrize("algorithm", ["dog", "tracking", "power-gossip", "quasi-global"])
def test_a_round_waits_for_the_scripts_stream(algorithm):
    with torch.cuda.stream(torch.cuda.Stream()):
        script = trained(Lagging(RANK), 5, algorithm=algorithm)
    torch.cuda.synchronize()
    assert_recomputed(script, algorithm, batches=5)


class Replays(Momentum):
    """A CUDA graph makes its forward and backward passes."""

    graph = None

    def passes(self):
        self.loss = (self.module(self.rows) - 1).square().mean()
        self.loss.backward()

    def backward(self):
        if not self.graph:
            self.rows, self.graph = self.draw(5), torch.cuda.CUDAGraph()
            with torch.no_grad():
                self.module(self.rows)  # cuBLAS cannot start within a capture.
            with torch.cuda.graph(self.graph):
                self.passes()
        self.rows.copy_(self.draw(5))
        self.graph.replay()


def test_a_cuda_graph_may_hold_the_passes_but_not_the_step():
    assert_recomputed(script := trained(Replays(RANK)))
    with (
        joined(script),
        pytest.raises(dog_mpi.InputError, match="CUDA graph"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        script.passes()
        script.optimizer.step()


def test_ranks_may_have_different_devices():
    assert_recomputed(trained(Script(RANK, device=DEVICE if RANK % 2 else "cpu")))


class Split(Momentum):
    """Its first layer is on the CPU."""

    def build(self):
        module = super().build()
        module[0].cpu().register_forward_pre_hook(lambda _, rows: rows[0].cpu())
        module[0].register_forward_hook(lambda _, rows, scores: scores.to(self.device))
        return module


def test_a_module_may_lie_on_two_devices():
    assert_recomputed(trained(Split(RANK)))


def test_a_module_may_move_to_the_gpu_within_the_block():
    class Stateless(Script):
        def optimize(self):
            return torch.optim.SGD(self.module.parameters(), lr=0.05)

    script = Stateless(RANK, device="cpu")
    with joined(script):
        script.train(4).module.to(DEVICE)
        script.device = DEVICE
        script.train(8)
    assert_recomputed(script)


class Drops(Normalised):
    def layers(self):
        *first, last = super().layers()
        return *first, nn.Dropout(0.3), last


@pytest.mark.parametrize("location", [DEVICE, "cpu"])
def test_a_script_with_dropout_resumes_wherever_its_file_is_loaded(location):
    keys = {"algorithm": "choco", "gossip": {"codec": "top-k", "delay": 1}}
    with joined(whole := Drops(RANK, torch.float32), **keys) as node:
        save(whole.train(4), node)
        random = torch.cuda.get_rng_state()
        whole.train(4)
    saved = torch.load(f"saved-{RANK}.pt", location, weights_only=True)
    with joined(script := Drops(RANK, torch.float32, seed=1), **keys) as node:
        node.load_state_dict(saved["node"])
        script.load_state_dict(saved["script"])
        torch.cuda.set_rng_state(random)
        script.train(4)
    assert np.array_equal(everything_of(script), everything_of(whole))


def test_the_results_fill_a_module_on_either_device():
    mean = of_all(model_of(trained(Normalised(RANK), out="run"))).mean(axis=0)
    loaded("run")
    for device in DEVICE, "cpu":
        script = Normalised(0, device=device)
        script.module = dog_mpi.load("run", model=script.module).module()
        assert {one.device.type for one in script.module.state_dict().values()} == {device}
        np.testing.assert_allclose(model_of(script), mean, rtol=0, atol=1e-12)
