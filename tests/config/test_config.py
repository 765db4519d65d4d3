from pathlib import Path

import numpy as np
import pytest
import yaml
from msgspec.structs import asdict

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.config.load import load_config, to_yaml
from dog_mpi.config.resolve import resolve
from dog_mpi.experiments.sweep.grid import read_sweep
from helpers.launch import ROOT

CLEAN = (
    "nodes: 8\nstep: {size: 0.001}\ndata:\n  standardize: false\n  positive: 'no'\ntopology: {name: random-regular}\n"
)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("0.001", "1e-3"),
        CLEAN.replace("8", "'8'").replace("false", "No").replace("'no'", "no"),
        CLEAN.replace("8", "008").replace("nodes", "Nodes").replace("random-regular", "Random_Regular"),
        CLEAN.replace("step: {size: 0.001}", "step.size: .001").replace("{name: random-regular}", "random-regular"),
        ("\ufeff---\n# note\n" + CLEAN + "\nloss:\n").replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
    ],
)
def test_a_config_as_people_write_it(write, text):
    assert load_config(write("a.yaml", text)) == load_config(write("clean.yaml", CLEAN))


def test_overrides_win_and_are_typed(write):
    config = load_config(
        write("a.yaml", CLEAN), ["nodes=1e3", "regret.path_budget=[1, 10]", "data.path={node}/a #1.csv"]
    )
    assert (config.nodes, config.step.size, config.regret.budgets) == (1000, 0.001, [1.0, 10.0])
    assert config.data.path == "{node}/a #1.csv"
    assert load_config(None, ["data.options={a: 1e-3, b: '2', c: true}"]).data.options == {
        "a": 0.001,
        "b": "2",
        "c": True,
    }


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("step.sise=1", "did you mean 'step.size'"),
        ("data.epochs=2", "did you mean 'data.passes'"),
        ("momentum=0.9", "did you mean 'step.momentum'"),
        ("beta=0.3", "did you mean 'data.beta'"),
        ("nodes=2.5", "nodes must be a whole number"),
        ("nodes=true", "nodes must be a whole number"),
        ("nodes=10000001", "to 10,000,000"),
        ("step.size=0", "above 0"),
        ("step.size=nan", "above 0"),
        ("step.size=0,3", "with a point"),
        ("data.beta=1.5", "at most 1"),
        ("topology.name=rung", "one of .*ring"),
        ("step=3", "is a section"),
        ("data.drop=[a", "cannot read"),
        ("data.source=file", "needs data.path"),
        ("topology.name=file", "topology.path"),
        ("data.test=a.csv", "needs training data from files"),
    ],
)
def test_a_wrong_key_is_named(word, message):
    with pytest.raises(InputError, match=message):
        resolve(load_config(None, [word]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nodes: 1\nnodes: 2\n", "line 2.*twice"),
        ("step: {size: 1}\nstep.size: 2\n", "twice"),
        ("step:\n\tsize: 1\n", "line 2"),
        ("- nodes\n", "key: value"),
        ("nodes: !!python/object/apply:os.getpid []\n", "not valid YAML"),
        (b"seed: 1 # caf\xe9\n", "not UTF-8"),
    ],
)
def test_a_wrong_file_is_explained(write, text, message):
    with pytest.raises(InputError, match=message):
        load_config(write("a.yaml", text))


@pytest.mark.parametrize(
    ("words", "ranks", "message"),
    [
        ([], None, "needs a number of ranks"),  # As in `split`.
        (["nodes=6"], 3, "already has nodes=6"),
        (["data.path=site-{node}.csv", "data.sites=[a, b]"], 1, "data.sites fixes the nodes"),
        (["data.path=."], 1, "shards fixes the nodes"),
        (["nodes_per_rank=1e6"], 11, "makes 11,000,000 nodes"),
    ],
)
def test_nodes_per_rank_is_refused_where_it_has_no_meaning(words, ranks, message):
    with pytest.raises(InputError, match=message):
        resolve(load_config(None, ["nodes_per_rank=2", *words]), ranks=ranks)


def test_a_resolved_config_survives_yaml(write):
    words = [
        "data.path=a.csv",
        "data.classes=[no, '1e3', 'null']",
        "step.size=1e-7",
        "loss.options={a: 1e-9, b: '1e3'}",
    ]
    config = resolve(load_config(None, words))
    assert Path(config.data.path).is_absolute()
    assert asdict(load_config(write("a.yaml", to_yaml(config)))) == asdict(config)


@pytest.mark.parametrize("path", sorted((ROOT / "configs").rglob("*.yaml")), ids=lambda path: path.name)
def test_the_shipped_configs_load(path):
    if "grid:" in path.read_text():
        assert read_sweep(path, {}, quick=False).points and read_sweep(path, {}, quick=True).points
    else:
        assert resolve(load_config(path)).data.source


@pytest.mark.parametrize("says_what_it_chose", [True, False])  # Release 0.6.0 did not.
def test_a_stored_config_carries_no_intercept_or_codec_to_another_model(run, write, says_what_it_chose):
    words = "nodes=2", "step.size=0.1", f"data.path={write('a.csv', oracle.csv_text(*oracle.table()))}"
    fresh = {model: run(*words, f"model={model}") for model in ("mlp", "linear")}
    for model, other in (("mlp", "linear"), ("linear", "mlp"), ("mlp", "mlp")):
        stored = yaml.safe_load((fresh[model].folder / "config.yaml").read_text())
        if not says_what_it_chose:
            stored.pop("chosen", None)
        path = write("stored.yaml", yaml.safe_dump(stored))
        again = dog_mpi.run(path, f"model={other}", out=f"{model}-{other}", progress=False)
        assert np.array_equal(again.models, fresh[other].models)


def test_a_stored_config_carries_the_step_rounds_and_nodes_only_if_they_were_given(run, write):
    for name, sites, rows in (("monday", 2, 30), ("tuesday", 3, 50)):
        for node in range(sites):
            write(f"{name}-{node}.csv", oracle.csv_text(*oracle.table(rows=rows, seed=node)))
    tuesday, found = ("data.path=tuesday-{node}.csv", "loss=squared"), []
    for given in ((), ("nodes=2", "rounds=25", "step.size=0.05", "gossip.codec=float16")):
        first = run("data.path=monday-{node}.csv", "model=mlp", *given)
        again = dog_mpi.run(first.folder / "config.yaml", *tuesday, "model=linear", progress=False)
        assert np.array_equal(again.models, run(*tuesday, *given).models)
        found.append((again.summary["nodes"], again.summary["rounds"], again.config.step == first.config.step))
    assert found == [(3, 50, False), (2, 25, True)]
