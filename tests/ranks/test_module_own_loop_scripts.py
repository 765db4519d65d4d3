"""What a user's script may do around `decentralize`, and what becomes of its module."""

import copy
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from own_loops import (
    ALLOWED,
    RANK,
    RING,
    N,
    assert_recomputed,
    everything_of,
    from_rank_0,
    joined,
    keys_of,
    loaded,
    times_warned,
    trained,
)

import dog_mpi
from dog_mpi.comm.startup import THREAD_VARIABLES
from helpers import own_loop
from helpers.cases import named
from helpers.launch import wait_until
from helpers.own_loop import Momentum, Normalised, Script
from oracle.own_loop import trainable

pytestmark = pytest.mark.mpi(min_size=N)
IDIOMS = {
    own_loop.Groups: 1e-9,
    own_loop.TwoOptimizers: 1e-9,
    own_loop.Accumulates: 1e-9,
    own_loop.Closure: 1e-9,
    own_loop.Tied: 1e-9,
    own_loop.ChannelsLast: 1e-9,
    own_loop.MixedTypes: 1e-6,
    own_loop.Recurrent: 1e-9,
    own_loop.SparseGradients: 1e-9,
    own_loop.Clamps: 1e-9,
    own_loop.Rebinds: 1e-9,
    own_loop.Reloads: 1e-9,
    own_loop.ThawsLater: 1e-9,
    own_loop.Recomputes: 1e-9,
    own_loop.RebindsInItsStep: 1e-9,
    own_loop.DecaysByHand: 1e-9,
    own_loop.CallsLayers: 1e-9,
    own_loop.StaysInEvalMode: 1e-9,
}


@pytest.mark.parametrize("kind", [*IDIOMS, Normalised, own_loop.Scaled])
def test_local_leaves_every_idiom_as_it_is(kind):
    expected = everything_of(from_rank_0(kind, torch.float32).train(5))
    assert np.array_equal(everything_of(trained(kind(RANK, torch.float32), 5, algorithm="local")), expected)


@pytest.mark.parametrize("algorithm", ["dog", "admm"])
@pytest.mark.parametrize("kind", IDIOMS)
def test_every_idiom(kind, algorithm):
    """dog keeps the optimizer's step, and admm takes it back."""
    script = trained(kind(RANK), 5, algorithm=algorithm)
    assert_recomputed(script, algorithm, batches=5, within=IDIOMS[kind])


@pytest.mark.parametrize(
    ("kind", "dtype", "within"), [(own_loop.Scaled, "float32", 1e-5), (Momentum, "bfloat16", 0.01)]
)
def test_low_precision(kind, dtype, within):
    dtype = getattr(torch, dtype)
    script = trained(kind(RANK, dtype))
    assert_recomputed(script, dtype=dtype, within=within)
    assert {one.dtype for one in script.module.parameters()} == {dtype}


@pytest.mark.parametrize(
    "name", ["ASGD", "Adadelta", "Adafactor", "Adagrad", "Adamax", "Muon", "NAdam", "RAdam", "RMSprop", "Rprop"]
)
def test_the_other_optimizers_of_pytorch(name):
    class Other(Script):
        def layers(self):
            """Muon takes only matrices."""
            return torch.nn.Linear(5, 5, bias=False), torch.nn.Tanh(), torch.nn.Linear(5, 2, bias=False)

        def optimize(self):
            return getattr(torch.optim, name)(self.module.parameters(), lr=0.02)

    assert_recomputed(trained(Other(RANK), 4), batches=4)


@pytest.mark.parametrize("algorithm", ALLOWED)
def test_a_clamp_between_steps_counts_or_is_refused(algorithm):
    script, keys = own_loop.Clamps(RANK), keys_of(*named(algorithm))
    if algorithm in ("tracking", "push-sum", "exact-diffusion", "dual-averaging", "ad-ftgl"):
        with joined(script, **keys):
            script.step()
            stepped = copy.deepcopy(script.module.state_dict())
            script.after_step()
            with pytest.raises(dog_mpi.InputError, match="changed a parameter"):
                script.step()
            script.module.load_state_dict(stepped)
    else:
        assert_recomputed(trained(script, 5, **keys), algorithm, batches=5)


class ReloadsStatistics(Normalised):
    def after_step(self):
        own_loop.Script.after_step(self)
        self.module.load_state_dict(
            {name: one + 1 if "running" in name else one for name, one in self.module.state_dict().items()}
        )
        self.module.half().to(self.dtype)


def test_running_statistics_that_are_loaded_and_replaced_between_steps_are_still_mixed():
    assert_recomputed(trained(ReloadsStatistics(RANK), 5), batches=5, mix_statistics=lambda rows: RING[0] @ rows)


@pytest.mark.parametrize("gives_compiled", [True, False])
def test_a_compiled_module(gives_compiled):
    script = Script(RANK)
    plain, script.module = script.module, torch.compile(script.module, backend="eager")
    with dog_mpi.decentralize(script.module if gives_compiled else plain, script.optimizer):
        script.train(4)
    assert_recomputed(script, batches=4)


@pytest.mark.parametrize("kind", [Normalised, own_loop.Tied, own_loop.ChannelsLast])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_all_start_from_the_values_of_rank_0(kind, dtype):
    script = kind(RANK, dtype)
    strides = [one.stride() for one in script.module.parameters()]
    with joined(script) as node:
        assert (node.rank, node.size, node.rounds) == (RANK, N, 0)
        assert np.array_equal(everything_of(script), everything_of(kind(0, dtype)))
    assert [one.stride() for one in script.module.parameters()] == strides


@pytest.mark.parametrize("kind", [Normalised, own_loop.Tied])
def test_a_module_is_saved_like_any_other_in_the_block_and_after_it(kind):
    """Formats such as safetensors refuse tensors that share a storage, unless they are tied."""

    def assert_ordinary():
        tensors = [*script.module.parameters(), *script.module.buffers()]
        assert all(one.untyped_storage().nbytes() == one.nbytes for one in tensors)
        torch.save(script.module.state_dict(), path := f"module-{RANK}.pt")
        (other := kind(0, torch.float32)).module.load_state_dict(torch.load(path, weights_only=True))
        assert np.array_equal(everything_of(other), everything_of(script))

    script = kind(RANK, torch.float32)
    with joined(script) as node:
        script.train(3)
        assert_ordinary()
        with node.mean_model():
            assert_ordinary()
        last = everything_of(script)
    assert_ordinary()
    assert np.array_equal(everything_of(script), last)
    assert all(one.untyped_storage().resizable() for one in trainable(script.module))
    script.train(RANK)  # Alone, so it would hang if it still gossiped.


@pytest.mark.parametrize(("keys", "rounds"), [({"algorithm": "local"}, 20), ({"gossip": {"delay": 4}}, 4)], ids=str)
def test_neither_a_round_nor_a_record_waits_for_all_ranks(keys, rounds):
    script = Script(RANK)
    with joined(script, **keys, out="run") as node:
        if RANK:
            wait_until(Path("ahead").exists, timeout=15)
        for _ in range(rounds):
            script.train(1, node)
            node.record(test_loss=1)
        Path("ahead").touch()


def test_pytorchs_random_numbers_remain_the_scripts():
    script = Script(RANK)
    before = torch.get_rng_state()
    with joined(script, algorithm="choco", gossip={"codec": "quantize"}, seed=3, out="run") as node:
        script.train(2)
        with node.mean_model():
            pass
        node.state_dict()
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("has_same_data", [True, False])
def test_a_warning_says_that_all_nodes_have_the_same_samples(has_same_data, recwarn):
    trained(Script(0 if has_same_data or RANK < 3 else 1), 3, out="run")
    assert times_warned(recwarn, "same samples") == (has_same_data and RANK == 0)
    assert any("same samples" in note for note in loaded("run").summary["notes"]) == has_same_data


@pytest.mark.parametrize("change", [0, 1])
def test_a_warning_says_that_a_script_has_learnt_without_a_step_of_its_optimizer(change, recwarn):
    with joined(script := Script(RANK)):
        script.module[2].bias.data += change
    assert times_warned(recwarn, "never talked") == change


@pytest.mark.parametrize("is_chosen", [True, False])
def test_ranks_share_their_hosts_cores_unless_the_user_has_chosen(is_chosen, monkeypatch):
    for name in THREAD_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    if is_chosen:
        monkeypatch.setenv("OMP_NUM_THREADS", "64")
    script, cores = Script(RANK), len(os.sched_getaffinity(0))
    torch.set_num_threads(64)
    with joined(script):
        inside = torch.get_num_threads()
    after = torch.get_num_threads()
    torch.set_num_threads(1)
    assert after == 64 and (inside == 64 if is_chosen else inside <= max(1, cores // N))


def test_dog_needs_two_further_copies_of_the_model_and_one_for_each_neighbour():
    """NumPy's memory is traced. The row stands in for the parameters' own memory, so it is no further copy."""

    class Large(Momentum):
        widths = 1000, 500, 2

    script = Large(RANK, torch.float32)
    size = sum(one.nbytes for one in script.module.parameters())
    tracemalloc.start()
    trained(script, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 1 < peak / size < 1 + 2 + 2 + 0.25


def wider(script):
    script.module[2].bias.data = torch.zeros(3, dtype=script.dtype)


def transposed(script):
    script.module[2].weight.data = script.module[2].weight.data.T.contiguous()


@pytest.mark.parametrize(
    "change",
    [
        wider,
        transposed,
        lambda script: script.module.float(),
        lambda script: script.module[0].bias.requires_grad_(False),
        lambda script: script.module.register_buffer("more", torch.zeros(2)),
    ],
)
def test_a_module_that_differs_on_one_rank_is_refused_on_all(change):
    script = Script(RANK)
    if RANK == 2:
        change(script)
    with pytest.raises(dog_mpi.InputError, match=r"rank 2|module"):
        joined(script)


@pytest.mark.parametrize(
    "keys",
    [{"topology": "star"}, {"gossip": {"every": 2}}, {"seed": 1}, {"algorithm": "dgo"}],
    ids=str,
)
def test_a_key_that_differs_on_one_rank_is_refused_on_all(keys):
    with pytest.raises(dog_mpi.InputError, match=f"rank 2|{next(iter(keys))}"):
        joined(Script(RANK), **keys if RANK == 2 else {})
