"""The models that need no PyTorch, with all that a run can do."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_learning import assert_matches

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.comm.startup import world
from dog_mpi.config.load import load_config
from dog_mpi.data.samples import Samples
from dog_mpi.kernels import Clock
from dog_mpi.learning.algorithms import ALGORITHMS
from dog_mpi.learning.losses import LOSSES
from dog_mpi.learning.models import make_family
from dog_mpi.learning.models.base import HostedNodes
from helpers.cases import codecs, named, variants
from models_for_tests import Tanh, loss_through, mlp_scores, sines, tanh_scores

RING = [oracle.metropolis(nx.cycle_graph(4))]
SMALL = "nodes=4", "rounds=9", "data.features=3", "step.size=0.1"
MLP = "model.name=mlp", "model.hidden=[3]", "model.start=start.npy"
STOP_SOON = "checkpoint.wall_seconds=1e-9", "output.block_rounds=2"


def family_of(features, outputs, *words, intercept=False):
    config = load_config(None, words)
    return make_family(config.model, config.seed, features, outputs, intercept)


@pytest.fixture
def start():
    np.save("start.npy", sines(16))
    return sines(16)


@pytest.fixture
def table(write):
    features, labels = oracle.table()
    return write("a.csv", oracle.csv_text(features, labels)), features, labels


@pytest.mark.parametrize("algorithm", sorted(ALGORITHMS.keys() - {"auto"}))
def test_every_algorithm_matches_its_equation_on_a_neural_model(run, start, algorithm):
    loss, shapes = loss_through(mlp_scores(3, 3, 1)), [(3, 3), (3,), (1, 3), (1,)]
    for options, word in [
        *(({"codec": codec}, f"gossip.codec={codec}") for codec in codecs(algorithm)),
        *variants(algorithm),
    ]:
        keep = ["gossip.keep=1"] * ("top-k" in word)
        result, options = run(*SMALL, *MLP, *named(algorithm), "gossip.codec=none", word, *keep), dict(options)
        domain, wire = options.pop("domain", None), oracle.Wire(RING, **options)
        streams = oracle.synthetic(4, 9, features=3)
        assert_matches(
            result,
            *oracle.learn(streams, RING, algorithm, 0.1, loss, domain=domain, start=start, wire=wire, shapes=shapes),
        )
        assert result.summary["communication"]["model_messages"] == wire.messages, word


@pytest.mark.parametrize("algorithm", ["choco", "event", "dual-averaging", "ad-ftgl", "exact-diffusion", "push-sum"])
def test_nodes_with_nothing_to_learn_keep_their_start_and_event_sends_nothing(run, algorithm):
    np.save("start.npy", start := 5 * sines(3))
    silence = {"stream": lambda node: iter([(np.zeros(3), 1)] * 9)}
    codec = ["gossip={codec: top-k, keep: 1}"] * (algorithm == "choco")
    result = run(
        "nodes=4", "topology=star", "loss.l2=0", "model.start=start.npy", *named(algorithm), *codec, data=silence
    )
    np.testing.assert_allclose(result.models, np.tile(start, (4, 1)), rtol=1e-14)
    assert (result.summary["communication"]["model_bytes"] == 0) == (algorithm == "event")


@given(st.integers(0, 2**32), st.sampled_from(list(LOSSES)), st.integers(1, 4), st.sampled_from([None, 0.2]))
def test_a_neural_model_gets_the_mean_of_its_samples_own_clipped_gradients(seed, name, batch, clip):
    random, outputs, nodes = np.random.default_rng(seed), 3 if name == "softmax" else 1, 3
    hidden = random.integers(1, 5, size=random.integers(3)).tolist()
    family, oracle_loss = family_of(2, outputs, "model=mlp", f"model.hidden={hidden}"), mlp_scores(2, *hidden, outputs)
    rows, features = random.normal(size=(nodes, family.parameters)), random.normal(size=(nodes, batch, 2))
    labels = random.choice([0.0, 1, 2] if name == "softmax" else [-1.0, 1], (nodes, batch))
    counts, hosted = random.integers(batch + 1, size=nodes), HostedNodes(np.arange(3), np.empty((3, 0)), 0, Clock())
    scorer, losses = family.scorer(rows, LOSSES[name](), 0.1, batch, clip, hosted), np.zeros((1, nodes))
    scorer.load(Samples(features, labels, counts), losses, np.zeros((1, nodes)), np.zeros((nodes, batch, outputs)))
    scorer.score(0)
    for x, a, y, count, suffered, found in zip(rows, features, labels, counts, losses[0], scorer.gradient, strict=True):
        pairs = [loss_through(oracle_loss, name)(x, *sample) for sample in zip(a[:count], y[:count], strict=True)]
        clipped = sum(g * min(1, (clip or np.inf) / (np.linalg.norm(g) or 1)) + 0.1 * x for _, g in pairs)
        np.testing.assert_allclose(found, clipped / max(count, 1), atol=1e-12)
        assert suffered == pytest.approx(sum(value + 0.05 * x @ x for value, _ in pairs))


class AsksAgain(dog_mpi.Algorithm):
    def learn(self, gradient, step):
        _, twice = self.context.evaluate(np.stack([2 * self.models, self.models], axis=1))
        self.models -= step * twice[:, 1]


class Hinged(dog_mpi.Loss):
    def value(self, scores, labels):
        return np.logaddexp(0, -labels * scores[..., 0])

    def slope(self, scores, labels):
        return -labels[..., None] / (1 + np.exp(labels[..., None] * scores))


def test_a_users_algorithm_and_loss_and_class_weights_work_with_a_neural_model(run, start):
    words = *SMALL, *MLP, "data.batch=2", "loss.class_weights={1: 3}"
    plain = loss_through(mlp_scores(3, 3, 1))

    def weighted(x, a, y):
        return tuple(part * (3 if y > 0 else 1) for part in plain(x, a, y))

    expected = oracle.learn(oracle.synthetic(4, 9, 3, batch=2), RING, "local", 0.1, weighted, batch=2, start=start)
    assert_matches(run(*words, algorithm=AsksAgain), *expected, samples=72)
    assert_matches(run(*words, "algorithm=local", loss=Hinged), *expected, samples=72)


def test_an_mlp_starts_as_in_pytorch_and_by_the_seed():
    first, again, other = (family_of(400, 4, "model=mlp", f"seed={seed}").start() for seed in (0, 0, 1))
    assert len(first) == 401 * 100 + 101 * 4 and np.array_equal(first, again) and not np.isin(first, other).any()
    for layer, bound in ((first[:40100], 0.05), (first[40100:], 0.1)):
        assert 0.98 * bound < np.abs(layer).max() < bound and layer.std() == pytest.approx(bound / 3**0.5, rel=0.1)


def test_a_neural_model_has_no_intercept_and_sends_float32_unless_told_otherwise(run, table):
    def facts(*words):
        summary = run("nodes=2", f"data.path={table[0]}", "model.hidden=[2]", *words).summary
        return summary["parameters"], summary["communication"]["bytes_per_message"]

    assert facts("model=mlp") == (11, 44) and facts("model=mlp", "gossip.codec=none", "data.intercept=true") == (
        13,
        104,
    )
    assert facts() == (4, 32) and facts("model=fourier") == (201, 1608)
    summary = run(*SMALL, "model=mlp").summary
    assert summary["regret"]["static"] is None and summary["regret"]["bound"]["value"] is None
    assert [note for note in summary["notes"] if "zero model" not in note] == [
        "there is no regret: the model is not convex, so no comparator can be proved to be the best"
    ]


def test_a_high_loss_is_blamed_on_the_penalty_only_if_the_start_explains_it(run, tmp_path):
    words = "nodes=2", "rounds=5", "data.features=3", "model.name=mlp", "model.hidden=[2]"

    def advice(*more):
        return next(note for note in run(*words, *more).summary["notes"] if "zero model" in note).split("; ")[1]

    np.save(tmp_path / "start.npy", np.r_[np.full(8, -1.0), np.zeros(3)])  # Its scores are 0.
    start = f"model.start={tmp_path / 'start.npy'}"
    assert (
        advice(start, "loss.l2=1", "step.size=0.01")
        == "the penalty of the first parameters is 4, so lower loss.l2 from 1"
    )
    assert advice(start, "step.size=30") == "lower step.size from 30"
    assert advice(start, "loss.l2=1e-4", "step.size=1e-9").startswith("the model did not start at 0")


def test_the_default_width_gets_a_note_on_features_that_are_not_standardised_and_is_refused_on_large_ones(run, write):
    features, labels = oracle.table()
    words = "nodes=2", "model=fourier", f"data.path={write('a.csv', oracle.csv_text(features / 20, labels))}"
    runs = run(*words), run(*words, "data.standardize=false"), run(*words, "data.standardize=false", "model.width=9")
    assert ["model.width" in str(one.summary["notes"]) for one in runs] == [False, True, False]
    write("a.csv", oracle.csv_text(features, labels))
    with pytest.raises(InputError, match=r"default model\.width .* of the size 5\d; standardise them"):
        run(*words, "data.standardize=false")


def test_a_builder_is_told_what_it_must_take_and_where_its_imports_are_looked_for(run, tmp_path):
    with pytest.raises(InputError, match=r"\(features, outputs, ...\) must take 2 arguments, not \(\)"):
        run(model=lambda: None)
    (folder := tmp_path / "project").mkdir()
    (folder / "net.py").write_text("import own_layers")
    with pytest.raises(InputError, match=r"No module named 'own_layers'$"):
        run("model=project/net.py:build")
    (folder / "own_layers.py").touch()
    with pytest.raises(InputError, match=r"add .*project to PYTHONPATH"):
        run("model=project/net.py:build")


@pytest.mark.parametrize("model", [Tanh, Tanh(3, 1), "models_for_tests:Tanh"], ids=["class", "object", "name"])
def test_a_users_model_serves_a_run_its_result_and_a_learner(run, write, model):
    features, labels = oracle.table()
    features, path = features / 100, write("a.csv", oracle.csv_text(features / 100, labels))
    first = np.random.default_rng(0).normal(size=8)
    losses, played = oracle.learn(
        [(features, labels)], [np.eye(1)], "local", loss=loss_through(tanh_scores), start=first
    )
    x, data = played[-1, 0], {"path": path, "test": path, "standardize": False}
    last = np.ravel([tanh_scores(x[None], row) for row in features])
    result = run(
        "nodes=1", "step.size=0.3", "gossip.codec=none", "output.predictions=said-{node}.csv", data=data, model=model
    )
    assert_matches(result, losses, played)
    np.testing.assert_allclose(result.scores(features)[:, 0], last)
    said = np.loadtxt("said-0.csv", delimiter=",", skiprows=1)[:, 3]
    np.testing.assert_allclose(said, 1 / (1 + np.exp(-np.ravel(list(map(tanh_scores, played, features))))))
    held_out = np.logaddexp(0, -labels * last).mean() + oracle.L2 / 2 * x @ x
    assert result.summary["test"]["mean_model"]["loss"] == pytest.approx(held_out)
    with dog_mpi.Learner(world(), 3, model=model, gossip={"codec": "none"}, step={"size": 0.3}) as learner:
        np.testing.assert_allclose(list(map(learner.learn_one, features, labels)), losses[:, 0])
        assert learner.predict_proba_one(features[0])[1] == pytest.approx(1 / (1 + np.exp(-last[0])))


def test_fourier_features_stand_for_the_gaussian_kernel():
    rows = np.random.default_rng(0).normal(size=(20, 4))
    for words, width in (([], 2**0.5), (["model.width=3"], 3)):
        inputs = family_of(4, 1, "model=fourier", "model.features=40000", *words).inputs_of(rows)
        kernel = np.exp(-((rows[:, None] - rows) ** 2).sum(axis=2) / (2 * width**2))
        np.testing.assert_allclose(inputs @ inputs.T, kernel, atol=0.025)


def fourier_inputs(result, rows):
    """From the stored numbers alone."""
    phases, *frequencies = np.load(result.folder / "initial_values.npz")["frozen"].reshape(rows.shape[1] + 1, -1)
    return np.column_stack([(2 / len(phases)) ** 0.5 * np.cos(rows @ frequencies + phases), np.ones(len(rows))])


def test_fourier_is_a_linear_model_on_its_features_with_the_same_regret(run, write, table):
    path, features, labels = table
    words = (
        "nodes=4",
        "data.batch=2",
        "regret={path_budget: 1, global_loss: true}",
        "algorithm=dog-atc",
        "step.size=0.3",
    )
    result = run(*words, "model={name: fourier, features: 6}", f"data={{path: {path}, test: {path}}}")
    inputs = fourier_inputs(result, (features - features.mean(axis=0)) / features.std(axis=0, ddof=1))
    streams = oracle.dealt(inputs, labels, 4, standardize=False, intercept=False)
    assert_matches(result, *oracle.learn(streams, RING, "dog-atc", batch=2), samples=60)
    assert result.summary["regret"]["static_comparator_loss"] == pytest.approx(oracle.static_comparator(streams)[0])
    np.testing.assert_allclose(result.scores(features, node=1)[:, 0], inputs @ result.models[1])
    mapped = write("mapped.csv", oracle.csv_text(inputs[:, :-1], labels))
    linear = run(*words, f"data={{path: {mapped}, test: {mapped}, standardize: false}}")
    for name in ("dynamic", "global_worst"):
        assert result.summary["regret"][name] == pytest.approx(linear.summary["regret"][name], rel=1e-4)
    assert result.summary["regret"]["bound"]["L"] == pytest.approx(linear.summary["regret"]["bound"]["L"])
    np.testing.assert_allclose(result.nodes["test_loss"], linear.nodes["test_loss"])


def test_fourier_with_auto_finds_a_disc_with_no_other_setting(run):
    points = np.random.default_rng(0).normal(size=(12_000, 2))
    np.savez("disc.npz", X=points, y=(points**2).sum(axis=1) < 2 * np.log(2))
    summary = run("nodes=8", "data.path=disc.npz", "model.name=fourier", "algorithm=auto").summary
    assert summary["accuracy"] > 0.92 and summary["regret"]["static_converged"]


@pytest.mark.parametrize("model", ["fourier", "mlp", "models_for_tests:Tanh"])
def test_two_days_and_a_resume_give_the_models_of_one_run(run, write, model):
    features, labels = oracle.table()
    days = [
        write(f"{day}.csv", oracle.csv_text(features[rows], labels[rows]))
        for day, rows in enumerate(np.s_[:32, 32:, :])
    ]
    words = "nodes=4", f"model.name={model}", "data.standardize=false", "step.size=0.001", "algorithm=choco"
    words += ("model.width=50",) * (model == "fourier")
    whole = run(*words, f"data.path={days[2]}")
    stopped = run(*words, f"data.path={days[2]}", *STOP_SOON)
    assert stopped.summary["status"] == "stopped"
    assert np.array_equal(dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null").models, whole.models)
    first = run(*words, f"data.path={days[0]}")
    second = run(*words, f"data.path={days[1]}", f"start_from={first.folder}", "seed=5")
    assert np.array_equal(second.models, whole.models) and np.array_equal(
        second.scores(features), whole.scores(features)
    )


def test_start_from_refuses_another_model_of_the_same_size(run):
    sizes = {"model={name: mlp, hidden: [2]}": "mlp 3-2-1", "model={name: fourier, features: 11}": "fourier 3-11-1"}
    for word, layout in sizes.items():
        earlier = run(*SMALL, word)
        for other in ["data.features=11", *sizes.keys() - {word}]:
            with pytest.raises(InputError, match=f"the model of .* is {layout}.*given now"):
                run(*SMALL, other, f"start_from={earlier.folder}")
    (earlier.folder / "initial_values.npz").unlink()
    with pytest.raises(InputError, match=r"initial_values\.npz.* is missing"):
        dog_mpi.load(earlier.folder).predict(np.zeros((1, 3)))


@pytest.mark.parametrize("model", ["fourier", "mlp"])
def test_sparse_rows_give_the_models_of_dense_ones(run, model):
    from scipy import sparse
    from sklearn.datasets import dump_svmlight_file

    rows = sparse.random(40, 200, density=0.05, format="csr", random_state=0).toarray().round(3)
    labels, rows[0, -1] = np.resize([1, -1, -1], 40), 1
    dump_svmlight_file(rows, labels, "a.libsvm", zero_based=False)
    np.savez("a.npz", X=rows, y=labels)
    words = "nodes=2", f"model={model}", "data.standardize=false", "gossip.every=3"
    dense, thin = (run(*words, f"data={{path: {path}, test: {path}}}") for path in ("a.npz", "a.libsvm"))
    assert np.array_equal(dense.models, thin.models)
    assert dense.summary["test"]["mean_of_nodes"] == thin.summary["test"]["mean_of_nodes"]
    assert dense.summary["regret"]["static"] == thin.summary["regret"]["static"]
    np.testing.assert_allclose(thin.scores(sparse.csr_array(rows)), dense.scores(rows))


@pytest.mark.parametrize("model", ["fourier", "mlp"])
def test_a_saved_learner_goes_on_as_if_it_had_not_stopped(model):
    features, labels = oracle.table()
    with dog_mpi.Learner(world(), 3, model=model) as first:
        list(map(first.learn_one, features[:30] / 100, labels))
        first.save("a.npz")
        with dog_mpi.Learner(world(), 3, model=model).load("a.npz") as second:
            for sample in zip(features[30:] / 100, labels[30:], strict=True):
                assert first.learn_one(*sample) == second.learn_one(*sample)
    with dog_mpi.Learner(world(), 3) as linear, pytest.raises(InputError, match="saved with another"):
        linear.load("a.npz")


def test_a_sweep_compares_models_and_knows_a_start_by_its_content(start):
    content = {"base": dict(word.split("=") for word in SMALL), "grid": {"model": ["linear", "fourier", "mlp", Tanh]}}
    found = dog_mpi.sweep(content, out="models", progress=False).results
    assert (found["model_bytes"] / found["model_messages"]).tolist() == [8 * 3, 8 * 200, 4 * 501, 4 * 8]
    content = {"base": content["base"] | {"model": {"name": "mlp", "hidden": 3, "start": "start.npy"}}}
    before = dog_mpi.sweep(content, out="starts", progress=False).results["average_loss"]
    np.save("start.npy", 2 * start)
    assert dog_mpi.sweep(content, out="starts", progress=False).results["average_loss"] != before


def test_a_sweep_knows_a_file_that_a_models_option_names_by_its_content():
    model = {"name": "models_for_tests:Pretrained", "options": {"weights": "weights.npy"}}
    content, losses = {"base": dict(word.split("=") for word in SMALL) | {"model": model}}, []
    for factor in (1, 2):
        np.save("weights.npy", factor * sines(8))
        losses += dog_mpi.sweep(content, out="sweep", progress=False).results["average_loss"].tolist()
    assert losses[0] != losses[1]


def test_a_resume_needs_the_runs_initial_values_but_not_their_source(run, start):
    words = *SMALL, "model={name: mlp, hidden: 3, start: start.npy}"
    whole, (first, second) = run(*words), (run(*words, *STOP_SOON).folder for _ in range(2))
    Path("start.npy").unlink()
    assert np.array_equal(dog_mpi.resume(first, "checkpoint.wall_seconds=null").models, whole.models)
    np.save("start.npy", start)
    (second / "initial_values.npz").unlink()
    with pytest.raises(InputError, match=r"initial_values\.npz, which holds the model's start, is missing"):
        dog_mpi.resume(second, "checkpoint.wall_seconds=null")
    assert "model.start has no effect with start_from" in run(*words, f"start_from={whole.folder}").summary["notes"][0]


def test_a_resume_refuses_a_model_in_memory_whose_settings_have_changed(run):
    model = Tanh(3, 1)
    folder = run(*SMALL, *STOP_SOON, model=model).folder
    model.gain = 2
    with pytest.raises(InputError, match="the model's code has changed"):
        dog_mpi.resume(folder, "checkpoint.wall_seconds=null", model=model)


class Picky(Tanh):
    def scores(self, parameters, rows):
        assert np.isin(rows, (0, 1)).all()
        return super().scores(parameters, rows)


def test_a_model_may_refuse_rows_that_its_data_never_has(run, write):
    path = write("a.csv", oracle.csv_text(np.eye(3)[[0, 1, 2] * 4], [1, -1] * 6))
    assert run(f"data={{path: {path}, standardize: false}}", model=Picky).scores(np.eye(3)).shape == (3, 1)


class Flat(Tanh):
    def scores(self, parameters, rows):
        return super().scores(parameters, rows)[:, 0]


class Writes(Tanh):
    def scores(self, parameters, rows):
        parameters *= 2


class Unfinished(dog_mpi.Model):
    pass


def fails(features, outputs):
    return {}["size"]


@pytest.mark.parametrize(
    ("words", "model", "message"),
    [
        (["algorithm=auto"], "mlp", "auto needs a convex model, such as linear or fourier: it plays the mean"),
        (["regret.global_loss=true"], "mlp", "global_loss needs the best fixed model, but the model is not convex"),
        (["regret.path_budget=1"], Tanh, "path_budget needs model.name=linear or fourier"),
        ([], "mpl", "must be linear, fourier, mlp or file.py:build, not 'mpl'; did you mean 'mlp'"),
        (["model.hidden=[4,0]"], "mlp", "model.hidden must be a .list., with each entry a whole number from 1"),
        (["model.hidden=[1e9,1e9]"], "mlp", "parameters would need .* of memory"),
        (["model.features=1e9"], "fourier", "would need .* of memory"),
        (["model.options.unit=2"], Tanh, "model.options do not fit Tanh.*did you mean 'units'"),
        (["model.options.units=2"], Tanh(3, 1), "Tanh.* is already built"),
        ([], Tanh(4, 1), r"Tanh, on 3 rows of zeros, failed at .*models_for_tests.py, line \d+: ValueError"),
        ([], Flat, r"Flat.scores must give the shape \(3, 1\) here, not \(3,\)"),
        ([], Writes, "read-only"),
        ([], Unfinished, "Unfinished must define start, scores and pullback"),
        ([], fails, r"fails\(3, 1\) failed at .*test_models.py, line \d+: KeyError: 'size'"),
        ([], "math:pi", "pi must give a torch.nn.Module or a dog_mpi.Model, not float"),
        ([], "broken.py:build", r"importing .*broken.py failed at .*broken.py, line 1: ZeroDivisionError"),
        (
            ["model.start=start.npy"],
            "mlp",
            r"501 numbers for this model \(mlp 3-100-1\).* float64 of the shape \(16,\)",
        ),
        (["model.start=no.npy"], "mlp", "model.start: cannot read .*no.npy"),
        (["model.start=broken.py"], "mlp", "broken.py is not a plain array"),
        (["model.start=pickled.npy"], "linear", "pickled.npy is not a plain array"),
        (["model.start=nan.npy"], "linear", "nan.npy has a value that is not finite in float64, at place 1"),
    ],
    ids=lambda value: "".join(value) if isinstance(value, list) else getattr(value, "__name__", "-"),
)
def test_what_cannot_work_is_refused_with_its_reason_and_leaves_no_folder(run, write, start, words, model, message):
    write("broken.py", "1 / 0")
    np.save("nan.npy", [0, np.nan, 0]), np.save("pickled.npy", np.array([0, None, 0]))
    with pytest.raises(InputError, match=message):
        run(*SMALL, *words, model=model)
    assert not Path("run-0").exists()
