"""The epsilon that a run reports counts every look that neighbours have had at a sample."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.cli import main
from dog_mpi.experiments.report.answer import disclosures
from dog_mpi.experiments.report.reading import read_studies
from helpers.launch import STRUCK, TESTS, mpirun

PRIVATE = "nodes=2", "data.standardize=false", "privacy.epsilon=1", "regret.static=false"
FEATURES, LABELS = oracle.table(rows=80)


def epsilon_of(*epsilons):
    """Of one Gaussian look for each epsilon, at delta 1e-5, by the composition of Dong, Roth and Su."""

    def excess(epsilon, mu):
        return stats.norm.cdf(mu / 2 - epsilon / mu) - np.exp(epsilon) * stats.norm.cdf(-mu / 2 - epsilon / mu) - 1e-5

    mu = np.linalg.norm([optimize.brentq(lambda mu, own=own: excess(own, mu), 0.01, 9) for own in epsilons])
    return pytest.approx(optimize.brentq(excess, 0.01, 30, args=(mu,)), rel=1e-6)


def day(name, *rows):
    """Each site's rows, as a range of the table's."""
    for node, own in enumerate(rows):
        Path(f"{name}-{node}.csv").write_text(oracle.csv_text(FEATURES[own], LABELS[own]))
    return f"data.path={name}-{{node}}.csv"


def epsilon(result):
    return result.summary["privacy"]["epsilon"]


def test_the_same_files_again_are_refused_or_counted(run):
    first = run(*PRIVATE, words := day("monday", range(10), range(10, 20)))
    again = *PRIVATE, f"start_from={first.folder}"
    for same in (words, day("copy", range(10), range(10, 20))):
        with pytest.raises(InputError, match=r"had the same data.*epsilon would be 1.465"):
            run(*again, same)
    second = run(*again, words, "privacy.allow_repeats=true")
    assert epsilon(second) == epsilon_of(1, 1) and second.summary["privacy"]["looks"] == 2
    shutil.rmtree(first.folder)
    third = run(*PRIVATE, words, f"start_from={second.folder}", "privacy={allow_repeats: true, epsilon: 3, clip: 7}")
    assert epsilon(third) == epsilon_of(1, 1, 3)


def test_only_rows_that_are_shown_to_be_new_cost_nothing_more(run):
    first = run(*PRIVATE, day("monday", range(10), range(10, 20)))
    again = *PRIVATE, f"start_from={first.folder}"
    second = run(*again, tuesday := day("tuesday", range(20, 30), range(30, 40)))
    assert epsilon(second) == 1
    overlapping = run(*again, day("window", range(20, 30), range(19, 29)))
    assert epsilon(overlapping) == epsilon_of(1, 1) and "had some equal rows" in overlapping.summary["notes"][-1]
    stale = run(*PRIVATE, f"start_from={second.folder}", day("wednesday", range(9, -1, -1), range(40, 50)))
    assert epsilon(stale) == epsilon_of(1, 1)
    day("monday", range(50, 60), range(60, 70))
    assert epsilon(run(*again, tuesday)) == epsilon_of(1, 1)
    Path("monday-1.csv").unlink()
    assert "cannot be compared" in run(*again, tuesday).summary["notes"][-1]


def test_other_sources_of_samples(run, write):
    def second_epsilon(*words, then=()):
        return epsilon(run(*PRIVATE, *words, *then, f"start_from={run(*PRIVATE, *words).folder}"))

    assert second_epsilon("rounds=5") == 1
    assert second_epsilon("rounds=5", "data.batch=2", then=["data.batch=1"]) == epsilon_of(1, 1)
    assert second_epsilon("data.stream=plugins_for_tests:paper_stream") == epsilon_of(1, 1)
    paths = [write(f"{at}.csv", oracle.csv_text(FEATURES[at : at + 40], LABELS[at : at + 40])) for at in (0, 40)]
    assert second_epsilon(f"data.path={paths[0]}", then=[f"data.path={paths[1]}"]) == 1
    assert second_epsilon(f"data.path={paths[0]}", then=["data.split=random"]) == epsilon_of(1, 1)


def test_later_times_show_new_samples_without_the_earlier_files(run):
    shutil.copytree(TESTS / "inputs/sites/clean", "clean")
    words = *PRIVATE, "data.time=time", "data.tick=1h", "data.missing=zero"
    first = run(*words, "data.path=clean/{node}.csv")
    shutil.rmtree("clean")
    assert (
        epsilon(run(*words, f"data.path={TESTS}/inputs/sites/next-day/{{node}}.csv", f"start_from={first.folder}")) == 1
    )


@pytest.mark.launcher
def test_a_killed_sweep_cannot_replay_private_rounds_unnoticed(write):
    path = write("sweep.yaml", "base: {nodes: 2, rounds: 20, privacy.epsilon: 1, checkpoint.every_seconds: 0}\n")
    mpirun(None, *STRUCK, 0, 1, "checkpoints/round", "SIGKILL", "sweep", path, "--out", "killed", status=None)
    shutil.copytree("killed/.part-0", "in-parts/.part-1")
    for out in ("killed", "killed", "in-parts"):
        with pytest.raises(InputError, match=r"another noisy look.*1.465"):
            dog_mpi.sweep(path, out=out, progress=False)
    for out in ("killed", "in-parts"):
        results = dog_mpi.sweep(path, "privacy.allow_repeats=true", out=out, progress=False).results
        assert results["epsilon_spent"].tolist() == [epsilon_of(1, 1)]


def test_a_refused_resume_keeps_the_predictions(run):
    words = "rounds=20", "output.predictions={node}.csv", "checkpoint.wall_seconds=1e-9", "output.block_rounds=3"
    shutil.rmtree((folder := run(*PRIVATE, *words).folder) / "checkpoints")
    written = Path("1.csv").read_text()
    with pytest.raises(InputError, match="another noisy look"):
        dog_mpi.resume(folder)
    assert Path("1.csv").read_text() == written != ""


def test_warm_up_runs_and_failed_runs_are_looks_too():
    base = {"nodes": 2, "rounds": 5, "privacy.epsilon": 1, "regret.static": False}
    (result,) = dog_mpi.sweep(
        {"base": base | {"output.predictions": "{node}.csv"}, "exclusive": True, "repeats": 1},
        out="timed",
        progress=False,
    ).runs()
    assert epsilon(result) == epsilon_of(1, 1)
    failing = {
        "nodes": 2,
        "privacy.epsilon": 1,
        "data": {"stream": "plugins_for_tests:goes_wrong", "options": {"how": "wide"}},
    }
    for message in ("not stored", "another noisy look"):
        with pytest.raises(InputError, match=message):
            dog_mpi.sweep({"base": failing}, out="failing", progress=False)


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("x,label\n1,0\n2,1\n", ["data.split=dirichlet"], "data.split=dirichlet"),
        ("x,label\n1,0\n2,1\n", ["data.split=cluster"], "data.split=cluster"),
        ("x,label\n1,0\n2,1\n", ["data.split=column", "data.split_column=label"], "label decides a row's node"),
        ("x,label\n1,0\n2,1\n", ["data.missing=drop"], "data.missing=drop"),
        ("x,label\n1,0\n2,\n3,1\n", ["data.missing=zero"], "row without a label"),
        ("x,label\n1,1\n2,2\n", [], "data.classes"),
        ("x,label\n1,0\n2,1\n", ["loss=softmax"], "data.classes"),
        ("x,label\nu,0\nv,1\n", [], "data.categories"),
        ("4,5,other\n1,2,0\n", ["data.label=-1"], "set data.header"),
        ("x;label\n1,25;0\n2;1\n", [], "data.decimal"),
        ("1 1:1\n0 2:1\n", ["data.format=libsvm"], "need data.features"),
    ],
)
def test_what_a_row_could_decide_must_be_stated(run, write, text, words, message):
    with pytest.raises(InputError, match=message):
        run(*PRIVATE, f"data.path={write('a.csv', text)}", *words)


def test_private_files_are_read_as_others_are(run, write):
    write("0.svm", "1 0:1 2:3\n1 1:2\n"), write("1.svm", "-1 0:1\n1 2:-1\n")
    words = "nodes=2", "data.standardize=false", "data.path={node}.svm", "data.features=3", "data.first_index=0"
    plain, private = run(*words), run(*words, "privacy={epsilon: 1e16, clip: 9}", "loss.class_weights={-1: 1}")
    np.testing.assert_allclose(private.models, plain.models, atol=1e-5)
    assert private.predict([[1, 0, 3], [9, 0, -9]]).tolist() == [1, -1]
    notes = run(*words, "privacy.epsilon=1", "data.first_index=null").summary["notes"]
    assert "only the indices 1 to 3" in notes[0] and "2 values" in notes[1]


def test_no_row_decides_the_width_or_ends_a_later_day(run, write):
    words = *PRIVATE, "data.header=false", "data.label=0", "data.missing=zero"
    write("a.csv", "1,2,\n0,3,\n"), write("test.csv", "x,label\n1,-1\n")
    assert run(*words, "data.path=a.csv").summary["features"] == 3
    write("0.csv", "x,label\n1,1\n2,1\n"), write("1.csv", "x,label\n1,1\n2,1\n")
    first = run(*PRIVATE, "data.path={node}.csv", "data.test=test.csv")
    write("0.csv", "id,x,label\n7,3,-1\n7,4,1\n"), write("1.csv", "x,label\n5,0\n6,1\n")
    assert run(*PRIVATE, "data.path={node}.csv", f"start_from={first.folder}").summary["samples"] == 4


def test_a_huge_private_loss_spoils_no_count(run, write):
    write("a.csv", "x,label\n" + 3 * "1,1e40\n2,1\n")
    result = run(*PRIVATE, "data.path=a.csv", "loss=squared")
    assert result.rounds["samples"].tolist() == [2, 4, 6] and result.summary["average_loss"] is None


def test_a_stored_run_whose_rows_decided_its_shape_goes_on_and_says_so():
    shutil.unpack_archive(TESTS / "stored/checkpoints/2-private.zip")
    result = dog_mpi.resume(
        "stopped", "data={path: table.csv, cache: null}", "checkpoint.wall_seconds=null", progress=False
    )
    assert (result.summary["samples"], epsilon(result)) == (59, 1) and result.summary["timing"]["from_round"] > 1
    assert "the columns and classes that were found in the rows" in result.summary["privacy"]["leaves_out"]


def test_a_sweep_states_the_epsilon_of_all_its_runs_on_the_same_rows(write):
    for node in range(2):
        write(f"{node}.csv", "x,label\n" + "1,1\n-1,0\n" * 10)
    base = {"nodes": 2, "data": {"path": "{node}.csv", "standardize": False}, "privacy.epsilon": 1}

    def swept(**other):
        methods = {"private": {"algorithm": "dog"}, "other": other}
        content = {"base": base, "grid": {"method": methods}, "tune": {"steps": [0.1], "seeds": 1}}
        table = dog_mpi.sweep(content, out="sweep", progress=False).results
        return table["epsilon_spent"][0], " ".join(disclosures(*read_studies([Path("sweep")])))

    spent, report = swept(algorithm="local", privacy={"epsilon": None})
    assert spent == epsilon_of(1, 1) and "epsilon = 1.465" in report
    assert swept(privacy={"epsilon": 2})[0] == epsilon_of(1, 1, 2, 2)
    spent, report = swept(privacy={"epsilon": None})
    assert spent == np.inf and "no differential privacy holds" in report and "epsilon = " not in report


@pytest.mark.parametrize("word", ["data.split=cluster", "data.missing=drop"])
def test_shards_whose_split_let_one_row_move_others_are_refused(run, write, word):
    write("rows.csv", oracle.csv_text(*oracle.table()))
    assert main(["split", "nodes=2", "data.path=rows.csv", word, "--out", "shards"]) == 0
    with pytest.raises(InputError, match=f"cannot hold with {word}, .* `split` again"):
        run("data.path=shards", "data.standardize=false", "privacy.epsilon=1")
