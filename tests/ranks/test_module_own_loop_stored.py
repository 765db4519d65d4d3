"""Nodes go on from what each version of their format stored. The archives come from stored/node_states/make.sh."""

import shutil

import numpy as np
import pytest
import torch
from own_loops import RANK, RING, N, everything_of, joined, loaded, model_of, of_all, recomputation

import oracle
from conftest import meet
from helpers.launch import TESTS
from helpers.stored_node_states import BATCHES, CASES
from oracle.own_loop import flat, trainable

pytestmark = pytest.mark.mpi(min_size=N)
WIRES = {"in-flight": {"delay": 2, "faults": {"loss": 0.3}}, "choco": {"codec": "quantize"}}


@pytest.mark.parametrize("version", [1])
@pytest.mark.parametrize("name", CASES)
def test_a_stored_run_opens_and_its_nodes_go_on(version, name):
    if RANK == 0:
        shutil.unpack_archive(TESTS / f"stored/node_states/{version}.zip")
    kind, dtype, algorithm, keys = CASES[name]
    stored, saved = loaded(name), torch.load(f"{name}-{RANK}.pt", weights_only=True)
    first_models, first_losses, first_bytes = stored.models, stored.rounds["loss"], stored.rounds["model_bytes"]
    assert saved["node"]["format_version"] == version
    (then := kind(RANK, dtype)).module.load_state_dict(saved["module"])
    meet()

    script = kind(RANK, dtype)
    with joined(script, algorithm=algorithm, **keys, out=name) as node:
        node.load_state_dict(saved["node"])
        script.load_state_dict(saved["script"])
        assert node.rounds == 5 and np.array_equal(everything_of(script), everything_of(then))
        script.train(5, node)

    models, result = of_all(model_of(script)), loaded(name)
    assert np.array_equal(first_models, of_all(flat(trainable(then.module))))
    assert np.array_equal(result.rounds["loss"][:5], first_losses) and result.summary["samples"] == 4 * (17 + 20)
    assert result.rounds["model_bytes"].tolist() == (first_bytes[0] * np.arange(1, 11)).tolist()
    assert (result.rounds["test_loss"][4], result.rounds["mean_model_test_loss"][4]) == (1.5, 0.25)
    if RANK == 0:
        wire, mix = (
            oracle.Wire(RING, **WIRES.get(name, {})),
            (lambda rows: RING[0] @ rows) if name == "statistics" else None,
        )
        expected = recomputation(kind, algorithm, wire, mix_statistics=mix).play(BATCHES).play(5)
        within = 1e-9 if dtype == torch.float64 else 1e-5
        np.testing.assert_allclose(models, expected.models, rtol=0, atol=within)
        np.testing.assert_allclose(flat(script.module.buffers()), expected.buffers[0], rtol=0, atol=within)
