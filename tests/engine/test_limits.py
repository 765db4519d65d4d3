"""Input that is too large, too deep or of the wrong shape gets a quick refusal, and what is within limits runs."""

import json
from functools import reduce

import numpy as np
import pytest
from mpi4py import MPI
from test_memory import allow  # noqa: F401 - It is a fixture.

import dog_mpi
from dog_mpi import InputError
from dog_mpi.config.load import load_config
from dog_mpi.graphs import overlay


def doubling(levels, first="x", pattern="[*a{0}, *a{0}]"):
    entries = [f"a{level + 1}: &a{level + 1} {pattern.format(level)}" for level in range(levels)]
    return "{" + ", ".join([f"a0: &a0 {first}", *entries]) + "}"


TOO_MUCH = {
    "aliases": (doubling(18), "aliases .* more than 200,000 values"),
    "aliases of a long text": (doubling(10, "x" * 50_000), "aliases .* more than 200,000 values"),
    "merged aliases": (doubling(18, "{k: 1}", "{{<<: [*a{0}, *a{0}]}}"), "aliases .* more than 200,000 values"),
    "a chain of aliases": (doubling(400, pattern="[*a{0}]"), "nested more than 50 deep"),
    "lists": ("{a: " + "[" * 600 + "]" * 600 + "}", "nested more than 50 deep"),
    "fewer lists": ("{a: " + "[" * 200 + "]" * 200 + "}", "nested more than 50 deep"),
    "mappings": ("{a: " * 600 + "1" + "}" * 600, "nested more than 50 deep"),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_yaml_that_would_grow_too_large(write, kind):
    text, message = TOO_MUCH[kind]
    with pytest.raises(InputError, match=message) as refusal:
        load_config(None, [f"loss.options={text}"])
    assert len(str(refusal.value)) < 200
    with pytest.raises(InputError, match=f"line 1: .*{message}"):
        load_config(write("run.yaml", f"loss.options: {text}"))
    with pytest.raises(InputError, match=message):
        dog_mpi.sweep(write("sweep.yaml", f"base: {{loss.options: {text}}}"), out="out")


def test_ordinary_anchors(write):
    rates = list(range(1, 2001))
    copies = ", ".join(f"copy{number}: *rates" for number in range(20))
    text = f"loss.options: {{base: &base {{a: 1}}, more: {{<<: *base, b: 2}}, rates: &rates {rates}, {copies}}}"
    options = load_config(write("run.yaml", text)).loss.options
    assert options["more"] == {"a": 1, "b": 2} and options["copy19"] == rates


def test_values_from_python_that_are_nested_too_deeply():
    endless = []
    endless.append(endless)
    for value in (endless, reduce(lambda inner, _: [inner], range(2000), 1)):
        with pytest.raises(InputError, match=r"loss\.options has .* nested more than 50 deep"):
            load_config({"loss.options": {"a": value}})
    deep = "[" * 40 + "1" + "]" * 40
    assert load_config(None, [f"loss.options.a={deep}"]).loss.options["a"] == json.loads(deep)


@pytest.mark.parametrize("text", ["", "# To do\n", "{}", "title: Later\ngrid:\nbase: {}"])
def test_an_empty_sweep(write, tmp_path, text):
    with pytest.raises(InputError, match=r"sweep\.yaml: the sweep is empty; .*grid"):
        dog_mpi.sweep(write("sweep.yaml", text), out="out")
    assert not (tmp_path / "out").exists()


def numbered(node):
    yield from (([1.0, label % 3], label) for label in range(4))


@pytest.mark.parametrize("model", ["linear", "fourier"])
def test_more_classes_than_a_convex_model_takes(run, model):
    keys = {"loss": "softmax", "model": model, "step.size": 0.1}
    message = r"data\.classes lists 1,001 classes.* at most 1,000.*model\.name=mlp"
    with pytest.raises(InputError, match=message):
        run(data={"stream": numbered, "classes": list(range(1001))}, **keys)
    with pytest.raises(InputError, match=message):
        dog_mpi.Learner(MPI.COMM_SELF, 2, **keys | {"data.classes": list(range(1001))})
    for more, count in (({}, 1000), ({"model": "mlp"}, 1001)):
        assert run(data={"stream": numbered, "classes": list(range(count))}, **keys | more).summary["rounds"] == 4


@pytest.mark.parametrize(("model", "key"), [("fourier", "features"), ("mlp", "hidden")])
def test_models_that_are_too_wide(run, allow, model, key):  # noqa: F811
    words = f"model={model}", "rounds=1", "data.features=1", "regret.static=false"
    with pytest.raises(InputError, match=rf"model\.{key} must be at most 1,000,000"):
        run(*words, f"model.{key}=1000001")
    allow(1e8)
    with pytest.raises(InputError, match=r"a round's samples .* would need .*data\.batch"):
        run(*words, f"model.{key}=100000", "data.batch=200")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["topology=complete", "model=mlp", "gossip.rule=trust"], "trust, .* 99,990,000 edges .* sparser topology"),
        (["topology=complete", "model=fourier", "gossip.rule=trust", "data.path=any.csv"], "trust, .* edges"),
        (["topology={name: erdos-renyi, probability: 0.1}", "model=mlp", "gossip.rule=trust"], "trust, .* edges"),
        (["topology={name: random-regular, degree: 500}", "model=mlp", "gossip.rule=trust"], "trust, .* edges"),
        (["topology=complete", "gossip.rule=nearest"], "the graph of 10,000 nodes .* sparser topology"),
        (["model=mlp", "model.hidden=[1000,1000]"], "10,000 nodes of at least 1,013,001 parameters would need"),
    ],
)
def test_a_dense_graph_is_refused_before_it_is_built(run, allow, monkeypatch, words, message):  # noqa: F811
    allow(4e9)
    monkeypatch.setattr(overlay, "build_mixing_graph", lambda *_: pytest.fail("the graph was built"))
    with pytest.raises(InputError, match=message):
        run("nodes=10000", *words)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.eye(400, 3), r"one label for each of the 400 rows, but has the shape \(400, 3\);.*argmax"),
        (np.eye(200, 2), r"has the shape \(200, 2\)$"),  # It has as many numbers as there are rows.
        (np.ones((400, 2, 2)), r"has the shape \(400, 2, 2\)$"),
        (np.ones(()), "400 rows of features, but 1 label$"),
        (np.ones(400) + 1j, "real numbers or words, not complex128"),
    ],
)
def test_labels_of_another_shape(run, labels, message):
    np.savez("table.npz", X=np.eye(400, 2), y=labels)
    with pytest.raises(InputError, match=message):
        run("data.path=table.npz", "loss=squared")


def test_labels_in_a_column_or_a_row(run):
    losses = set()
    for shape in [(-1,), (-1, 1), (1, -1)]:
        np.savez("table.npz", X=np.eye(40, 2), y=np.arange(40).reshape(shape) % 2)
        losses.add(run("data.path=table.npz").summary["average_loss"])
    assert len(losses) == 1


def test_a_stream_with_several_labels_for_a_sample(run):
    with pytest.raises(InputError, match=r"sample 1: expected one label, not an array of shape \(3,\)"):
        run(data=lambda node: [([1.0], np.ones(3))], loss="squared")
