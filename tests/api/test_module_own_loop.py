"""`decentralize` on one rank: what it refuses, and what it leaves of a module. tests/ranks/ has its arithmetic."""

import copy
import pickle
import time

import numpy as np
import pytest

import dog_mpi
import oracle
from dog_mpi import InputError

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402

from helpers.own_loop import ChannelsLast, Momentum, Normalised, Script, Tied  # noqa: E402
from oracle.own_loop import Recomputation, flat  # noqa: E402


def joined(script, **keys):
    return dog_mpi.decentralize(script.module, script.optimizer, **keys)


def hooks(script):
    """And the method that is wrapped in place of a hook."""
    owners = [*script.module.modules(), *script.module.parameters(), script.optimizer, nn.modules.module]
    return torch.amp.GradScaler.step, [
        (name, len(held))
        for owner in owners
        for name, held in vars(owner).items()
        if "hooks" in name and isinstance(held, dict)
    ]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"algorithm": "auto"}, "auto"),
        ({"gossip": {"rule": "trust"}}, "trust"),
        ({"privacy": {"epsilon": 1}}, "privacy"),
        ({"regret": {"path_budget": 1}}, "regret"),
        ({"liars": {"nodes": [0], "attack": "labels"}}, "labels|honest"),
        ({"step": {"size": 0.1}}, "step"),
        ({"loss": "squared"}, "loss"),
        ({"data": {"batch": 2}}, "data"),
        ({"model": "mlp"}, "model"),
        ({"nodes": 2}, "nodes"),
        ({"rounds": 5}, "rounds"),
        ({"output": {"test_every": 2}}, "output.test_every"),
        ({"checkpoint": {"every_seconds": 1}}, "checkpoint.every_seconds"),
        ({"start_from": "earlier"}, "load_state_dict"),
        ({"topolgy": "ring"}, "topology"),
        ({"gossip": {"codec": "top-k"}}, "choco"),
        ({"algorithm": "cog", "gossip": {"every": 2}}, "every round"),
    ],
    ids=str,
)
def test_a_refusal_names_its_cause_and_leaves_the_script_as_it_was(keys, cause, tmp_path):
    script = Script(0)
    before = hooks(script)
    with pytest.raises(InputError, match=cause):
        joined(script, **keys, out="run")
    assert hooks(script) == before and not (tmp_path / "run").exists()


def with_buffer(buffer):
    module = nn.Linear(2, 2)
    module.register_buffer("table", buffer)
    return module


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: nn.LazyLinear(2), "no values yet"),
        (lambda: nn.Linear(2, 2, device="meta"), "no values yet"),
        (lambda: with_buffer(torch.eye(2).to_sparse()), "sparse"),
        (lambda: nn.Linear(2, 2).requires_grad_(False), "nothing to learn"),
    ],
)
def test_a_module_that_cannot_travel_is_refused(build, cause):
    module = build()
    with pytest.raises(InputError, match=cause):
        dog_mpi.decentralize(module, torch.optim.SGD(module.parameters()))


def test_wrong_arguments_are_refused(monkeypatch):
    script = Script(0)
    with pytest.raises(InputError, match=r"torch\.nn\.Module first"):
        dog_mpi.decentralize(script.optimizer, script.module)
    with pytest.raises(InputError, match="Optimizer second"):
        dog_mpi.decentralize(script.module, script.schedules[0].state_dict())
    with pytest.raises(InputError, match="`out`"):
        joined(script, output={"trace": [1, 2]})
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "run")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(InputError, match="use mpirun"):
        joined(script)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"loss": torch.ones(2)}, "one number"),
        ({"test_loss": "low"}, "one number"),
        ({"test_accuracy": 97}, "from 0 to 1"),
        *(({"loss": 1, "samples": samples}, "whole number") for samples in (0, 1.5, np.inf, np.nan)),
    ],
    ids=str,
)
def test_a_wrong_record_is_refused(values, cause):
    with joined(Script(0)) as node, pytest.raises(InputError, match=cause):
        node.record(**values)


def test_a_closed_node_takes_nothing_more():
    node = joined(Script(0))
    node.close()
    node.close()
    for call in node.state_dict, lambda: node.record(loss=1), lambda: node.mean_model().__enter__():
        with pytest.raises(InputError, match="closed"):
            call()


def test_only_a_nodes_state_of_a_known_format_is_loaded():
    script = Script(0)
    with joined(script) as node:
        state = node.state_dict()
        for wrong, cause in (
            (script.module.state_dict(), "a node's state_dict"),
            (state | {"format_version": 99}, "upgrade"),
        ):
            with pytest.raises(InputError, match=cause):
                node.load_state_dict(wrong)


def test_a_state_is_refused_unless_the_frozen_parameters_are_as_they_were():
    with joined(first := Tied(0)) as node:
        state = node.state_dict()
    with joined(second := Tied(0, seed=1)) as node:
        with pytest.raises(InputError, match="frozen"):
            node.load_state_dict(state)
        second.module.frozen.load_state_dict(first.module.frozen.state_dict())
        node.load_state_dict(state)
    assert np.array_equal(flat(second.module.parameters()), flat(first.module.parameters()))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_module_gets_its_buffers_back():
    script = Normalised(0)
    script.module = torch.jit.script(script.module)
    with joined(script) as node:
        script.batch_loss().backward()
        script.optimizer.step()
        before = flat(script.module.buffers())
        with node.mean_model():
            script.batch_loss()
        assert np.array_equal(flat(script.module.buffers()), before) and node.rounds == 1


def test_a_script_that_has_failed_can_use_its_folder_again():
    with pytest.raises(KeyError), joined(script := Script(0), out="run"):
        script.train(2)
        raise KeyError
    with joined(script, out="run"):
        script.train(3)
    assert dog_mpi.load("run").summary["rounds"] == 3


def test_an_algorithm_that_evaluates_the_loss_is_refused():
    script = Script(0)
    with pytest.raises(InputError, match="evaluate"), joined(script, algorithm="plugins_for_tests:TwoChannels"):
        script.train(1)


@pytest.mark.parametrize(
    "parameters",
    [lambda module: module[0].parameters(), lambda module: [*module.parameters(), nn.Parameter(torch.ones(1))]],
    ids=["fewer", "more"],
)
def test_the_optimizer_must_have_just_the_modules_parameters(parameters):
    module = Script(0).module
    with pytest.raises(InputError, match="optimizer"):
        dog_mpi.decentralize(module, torch.optim.SGD(parameters(module)))


@pytest.mark.parametrize(
    "change",
    [
        lambda script: script.module.frozen.requires_grad_(True),
        lambda script: script.optimizer.add_param_group({"params": [nn.Parameter(torch.ones(1))]}),
    ],
    ids=["thawed", "added"],
)
def test_a_parameter_that_begins_to_learn_later_is_refused(change):
    script = Tied(0)
    with pytest.raises(InputError, match="parameter"), joined(script):
        change(script.train(2))
        script.train(1)


@pytest.mark.parametrize("algorithm", ["dog", "local"])
def test_a_module_that_outgrows_its_row_is_refused(algorithm):
    script = Script(0, torch.float32)
    with pytest.raises(InputError, match="wider type"), joined(script, algorithm=algorithm):
        script.module.double()
        script.optimizer.step()


class Wrapping(torch.optim.Optimizer):
    """As a sharpness-aware optimizer is written."""

    def __init__(self, inner):
        super().__init__(inner.param_groups, {})
        self.base_optimizer = inner

    def step(self):
        self.base_optimizer.step()


@pytest.mark.parametrize("given", ["inner", "outer"])
def test_an_optimizer_may_wrap_another_but_a_stranger_is_refused(given):
    script = Script(0)
    inner, script.optimizer = script.optimizer, Wrapping(script.optimizer)
    with dog_mpi.decentralize(script.module, inner if given == "inner" else script.optimizer) as node:
        script.train(3)
        assert node.rounds == 3
        script.optimizer = script.optimize()
        with pytest.raises(InputError, match="another optimizer"):
            script.train(1)


def test_a_state_is_loaded_only_before_the_first_step():
    script = Script(0)
    with pytest.raises(InputError, match="before"), joined(script) as node:
        state = node.state_dict()
        script.train(1)
        node.load_state_dict(state)


def test_a_step_on_the_mean_model_is_refused():
    script = Script(0)
    with pytest.raises(InputError, match="mean_model"), joined(script) as node, node.mean_model():
        script.train(1)


def test_a_module_is_decentralized_only_once_at_a_time():
    script = Script(0)
    with joined(script), pytest.raises(InputError, match="already"):
        joined(script)


def test_a_state_is_a_copy():
    script = Script(0)
    with joined(script, algorithm="tracking") as node:
        script.train(2)
        state = node.state_dict()
        kept = copy.deepcopy(state)
        script.train(2)
    results = []
    for one in state, kept:
        with joined(script := Script(0), algorithm="tracking") as node:
            node.load_state_dict(one)
            results.append(flat(script.train(2).module.parameters()))
    assert np.array_equal(*results)


@pytest.mark.parametrize("kind", [Tied, Normalised, ChannelsLast])
@pytest.mark.parametrize("ending", ["block", "close", "exception"])
def test_afterwards_the_module_is_ordinary(kind, ending):
    script, plain = kind(0, torch.float32), kind(0, torch.float32)
    before, parameters, node = hooks(script), list(script.module.parameters()), joined(script)
    script.train(3)
    if ending == "exception":
        with pytest.raises(KeyError), node:
            raise KeyError
    elif ending == "block":
        with node:
            pass
    else:
        node.close()
    assert hooks(script) == before and list(map(id, script.module.parameters())) == list(map(id, parameters))
    for one in [*script.module.parameters(), *script.module.buffers()]:
        assert one.untyped_storage().nbytes() == one.nbytes
    expected = flat(plain.train(3).module.parameters())
    for twin in copy.deepcopy(script.module), pickle.loads(pickle.dumps(script.module)):
        assert np.array_equal(flat(twin.parameters()), expected)
    assert np.array_equal(flat(script.train(2).module.parameters()), flat(plain.train(2).module.parameters()))
    assert node.rounds == 3


def test_a_copy_that_is_made_in_the_block_is_no_node():
    """As for a moving average of the weights, or the best model so far."""
    script, other = Script(0), Script(1)
    with joined(script) as node:
        other.module = copy.deepcopy(script.train(1).module)
        other.optimizer, before = other.optimize(), flat(script.module.parameters())
        other.step()
        assert np.array_equal(flat(script.module.parameters()), before)
    assert node.rounds == 1 and not np.array_equal(flat(other.module.parameters()), before)


def test_a_module_on_a_gpu(gpu):
    """A ball that binds makes every round's result travel back to the device."""
    script = Momentum(0, torch.float32, "cuda")
    with joined(script, algorithm="tracking", domain={"name": "ball", "radius": 0.5}) as node:
        script.train(6, node)
    expected = Recomputation([Momentum(0)], oracle.Wire([np.eye(1)]), "tracking", domain=0.5).play(6).models[0]
    np.testing.assert_allclose(flat(script.module.parameters()), expected, rtol=0, atol=1e-5)
    assert all(one.is_cuda for one in script.module.parameters())


@pytest.mark.parametrize("algorithm", ["dog", "cog"])
def test_a_tensor_that_shares_a_parameters_memory_follows_it(algorithm):
    """Moving averages keep such tensors."""
    script = Normalised(0)
    earlier = script.module[0].weight.data, script.module[1].running_mean.detach()
    with joined(script, algorithm=algorithm):
        later = script.train(2).module[3].weight.data
    script.train(1)
    own = script.module[0].weight, script.module[1].running_mean, script.module[3].weight
    assert all(map(torch.equal, (*earlier, later), own))


def test_memory_that_the_script_has_swapped_out_is_not_overwritten():
    script = Script(0)
    with pytest.raises(InputError, match="clone"), joined(script) as node:
        weight = script.train(2).module[0].weight
        expected, kept, weight.data = weight.detach().clone(), weight.data, torch.zeros_like(weight)
        node.state_dict()
    assert torch.equal(kept, expected)


def test_optimizers_that_take_turns_make_a_round_of_each_step():
    script = Script(0)
    first, second = script.optimizer, script.optimize()
    with dog_mpi.decentralize(script.module, [first, second]) as node:
        script.train(4)
        script.optimizer = second
        script.train(3)
    assert node.rounds == 6  # The second one's first step ends the round of the first one's last.


def test_a_new_layer_with_its_own_optimizer_is_refused():
    script = Script(0)
    with pytest.raises(InputError, match="another optimizer"), joined(script):
        script.train(1).module[2] = nn.Linear(5, 2, dtype=script.dtype)
        script.optimizer = torch.optim.SGD(script.module[2].parameters())
        script.train(1)


def test_a_cache_that_grows_while_the_mean_model_is_scored_stays_a_cache():
    script = Script(0)
    script.module.register_buffer("cache", torch.zeros(2), persistent=False)
    with joined(script, out="run") as node:
        script.train(1)
        with node.mean_model():
            script.module.cache = torch.zeros(5)
        state = node.state_dict()
    assert len(script.module.cache) == 5 and not dog_mpi.load("run").buffers.size
    script.module.cache = torch.zeros(2)
    with joined(script) as node:
        node.load_state_dict(state)
    assert len(script.module.cache) == 5 and "cache" not in script.module.state_dict()


def test_the_scripts_own_files_in_its_folder_are_never_lost(tmp_path):
    files = {tmp_path / "run" / name: name for name in ("config.yaml", "checkpoints/0.pt", "models/best.pt")}
    with pytest.raises(KeyError), joined(Script(0), out="run"):
        for path, text in files.items():
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        raise KeyError
    assert {path: path.read_text() for path in files} == files
    with pytest.warns(UserWarning, match="your-summary|your-config"), joined(script := Script(0), out="run"):
        script.train(2)
        (tmp_path / "run/summary.json").write_text("mine")
    files |= {tmp_path / "run/your-summary.json": "mine", tmp_path / "run/your-config.yaml": "config.yaml"}
    del files[tmp_path / "run/config.yaml"]
    assert {path: path.read_text() for path in files} == files and dog_mpi.load("run").summary["rounds"] == 2


def test_a_run_replaces_only_the_results_that_it_goes_on_from():
    def job(state, batches, out):
        with joined(script := Script(0), out=out) as node:
            if state:
                node.load_state_dict(state)
            script.train(batches)
            return node.state_dict()

    trunk = job(None, 2, "run")
    job(trunk, 0, "run")
    branch, other_branch = job(trunk, 2, "run"), job(trunk, 3, None)
    with pytest.raises(InputError, match="another run"):
        job(other_branch, 1, "run")
    job(branch, 1, "run")
    assert dog_mpi.load("run").summary["rounds"] == 5


def test_scoring_saving_and_plotting_are_no_time_of_learning():
    script, pause = Script(0).train(1), 0.25
    with joined(script, out="run") as node:
        script.train(2).backward()  # The epoch ends between two steps.
        with torch.no_grad():
            script.batch_loss()
        time.sleep(pause)
        node.record(test_loss=1, samples=torch.tensor(3))
        node.state_dict()
        time.sleep(pause)
        script.train(1)
        time.sleep(pause)
    summary = dog_mpi.load("run").summary
    parts = summary["timing"]["mean_seconds"]
    assert min(summary["seconds"]["test"], parts["checkpoint"], parts["bookkeeping"]) >= pause


def test_a_rounds_seconds_do_not_cover_later_rounds():
    script, pause = Script(0), 0.2
    with joined(script, out="run"):
        script.train(3)
        time.sleep(pause)
        script.train(2)
    seconds = dog_mpi.load("run").rounds["seconds"]
    assert seconds[3] - seconds[2] >= pause
