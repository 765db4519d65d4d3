"""Per-site files, masked sums, and what reaches the wire."""

import io
import struct
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from sklearn.datasets import dump_svmlight_file
from tap import Tap

import dog_mpi
import oracle
from dog_mpi.comm.sums.masked import COMPACT, WIDE, MaskedSum, Tally
from dog_mpi.comm.team import Team

pytestmark = pytest.mark.mpi(min_size=3)
WORLD = MPI.COMM_WORLD
WORDS, WORD_BITS = WIDE.words(WORLD.size)


def deal(write, features, labels, nodes):
    for node in range(nodes):
        write(f"site-{node}.csv", oracle.csv_text(features[node::nodes], labels[node::nodes]))


@pytest.mark.parametrize("ranks", [1, 3])
def test_per_site_files_give_the_single_files_result(run_on, write, ranks):
    features, signs = oracle.table(rows=83)
    signs[::4] = -1  # Node 0 sees only the label 1, which is the negative one here.
    labels = np.where(signs > 0, 2, 1)
    deal(write, features, labels, 4)
    single = run_on(1, "nodes=4", f"data.path={write('all.csv', oracle.csv_text(features, labels))}")
    per_site = run_on(ranks, "nodes=4", "data.path=site-{node}.csv", "regret.allow_disclosure=true")
    np.testing.assert_allclose(per_site.rounds["average_loss"], single.rounds["average_loss"], rtol=1e-12)
    assert np.array_equal(per_site.models, single.models) and per_site.nodes["samples"].tolist() == [21, 21, 21, 20]
    assert per_site.summary["regret"]["static"] == pytest.approx(single.summary["regret"]["static"], rel=1e-12)


def test_sites_that_see_only_some_libsvm_indices(run_on, write):
    features, labels = oracle.table(rows=30, features=6)
    features[0::3, 3:], features[1::3, 0] = 0, 0
    for name, rows in {"all": slice(None), **{node: slice(node, None, 3) for node in range(3)}}.items():
        dump_svmlight_file(features[rows], labels[rows], text := io.BytesIO(), zero_based=True)
        write(f"{name}.svm", text.getvalue().decode())
    assert np.array_equal(run_on(3, "data.path={node}.svm").models, run_on(1, "nodes=3", "data.path=all.svm").models)


def test_a_rank_opens_only_its_own_file(run_on, write):
    deal(write, *oracle.table(), WORLD.size)
    opened = set()
    sys.addaudithook(
        lambda event, details: event == "open" and "site-" in str(details[0]) and opened.add(Path(details[0]).name)
    )
    run_on(WORLD.size, "data.path=site-{node}.csv")
    assert opened == {f"site-{WORLD.rank}.csv"}


@pytest.mark.parametrize(("standardize", "discloses"), [(True, True), (False, True), (True, False)])
def test_no_planted_value_reaches_mpi(write, standardize, discloses):
    features, labels = oracle.table(rows=20 * WORLD.size)
    features /= 100
    deal(write, features, labels, WORLD.size)
    log, regret = [], {"path_budget": 1, "allow_disclosure": True} if discloses else {}
    config = {
        "data": {"path": "site-{node}.csv", "standardize": standardize},
        "regret": regret,
        "output.models_every": 1,
    }
    result = dog_mpi.run(config, comm=Tap(WORLD, log), out="run", progress=False)
    wire = b"".join(log)
    assert result.history[3][WORLD.rank].tobytes() in wire  # The tap does see the models.
    own = features[WORLD.rank :: WORLD.size]
    scaled = (features - features.mean(axis=0)) / features.std(axis=0, ddof=1)
    for value in np.concatenate([features.ravel(), scaled.ravel(), own.sum(axis=0), own.max(axis=0)]).tolist():
        assert struct.pack("d", value)[2:] not in wire and repr(value)[:10].encode() not in wire
    for value in own.sum(axis=0).tolist():  # As an unmasked fixed-point word.
        word = (int(Fraction(value) / Fraction(WIDE.precision)) >> WORD_BITS) % 2**WORD_BITS
        assert struct.pack("q", word)[2:] not in wire


def test_no_value_of_a_site_reaches_mpi_through_its_own_scaling_the_site_check_or_trust(write):
    features, _ = oracle.table(rows=20 * WORLD.size)
    labels = features.sum(axis=1) / 100
    features[1, 0] = -9999.123456789
    deal(write, features, labels, WORLD.size)
    log, keys = [], {"loss": "squared", "algorithm": "auto", "gossip.rule": "trust", "liars.nodes": [0]}
    data = {"path": "site-{node}.csv", "standardize": "node"}
    result = dog_mpi.run({"data": data} | keys, comm=Tap(WORLD, log), out="run", progress=False)
    assert "node 1 has a wild value in 'x0'" in result.summary["notes"][0] and result.summary["trust"]
    own, wire = np.column_stack([features, labels])[WORLD.rank :: WORLD.size], b"".join(log)
    mean, deviation = own.mean(axis=0), own.std(axis=0, ddof=1)
    assert b"wild" in wire or WORLD.rank != 1  # The tap does see what the check tells rank 0.
    for value in np.vstack([own, (own - mean) / deviation, mean, deviation]).ravel().tolist():
        assert struct.pack("d", value)[2:] not in wire and repr(value)[:10].encode() not in wire


def test_a_refusal_that_quotes_a_row_stays_on_its_rank(write):
    for node in range(WORLD.size):
        write(f"site-{node}.csv", "x,label\n1,0\n" + ("secret,1\n" if node == 2 else "2,1\n"))
    log = []
    with pytest.raises(dog_mpi.InputError, match="node 2.*secret" if WORLD.rank == 2 else "rank 2"):
        dog_mpi.run({"data.path": "site-{node}.csv"}, comm=Tap(WORLD, log), out="run")
    assert b"secret" not in b"".join(log)


@pytest.mark.parametrize("format", [WIDE, COMPACT])
def test_masked_sums_are_exact(format):
    random = np.random.default_rng(0)
    exponents = random.uniform(np.log10(format.precision) - 1, np.log10(format.limit) - 3, size=300)
    terms = random.normal(size=(40, 300)) * 10**exponents
    terms[1, :50] = -terms[0, :50]
    terms[2:, :50] = 0
    unit = Fraction(format.precision)
    expected = [float(sum(round(Fraction(term) / unit) for term in column) * unit) for column in terms.T.tolist()]
    with Team(WORLD) as team:
        masked, own = MaskedSum(team), terms[WORLD.rank :: WORLD.size]
        np.testing.assert_allclose(masked.on_all(Tally(300, format).add(own), "terms"), expected, rtol=5e-16)
        for wrong in (2 * format.limit, np.nan):
            own[0, 0] = wrong if WORLD.rank == 1 else 0
            with pytest.raises(dog_mpi.InputError, match="range of a masked sum"):
                masked.on_all(Tally(300, format).add(own), "terms")


@pytest.mark.parametrize("format", [WIDE, COMPACT])
@pytest.mark.parametrize("ranks", [2, 9, 32, 33, 128, 129, 4096, 2**19])
def test_the_words_of_a_masked_sum_have_room_for_the_total_of_any_ranks(format, ranks, monkeypatch):
    """Three ranks use the words of so many, and their terms are as large as one rank's may be."""
    words, bits = format.words(ranks)
    assert ranks << bits <= 2**63 and ranks * format.limit / format.precision < 2 ** (63 + (words - 1) * bits)
    assert words <= format.digits
    monkeypatch.setattr(type(format), "words", lambda *_: (words, bits))
    terms = np.array([[0.99 * format.limit, -0.99 * format.limit, -format.precision, -1.5]])
    with Team(WORLD) as team:
        total = MaskedSum(team).on_all(Tally(4, format).add(terms * (WORLD.rank < min(ranks, 3))), "terms")
    np.testing.assert_allclose(total, min(ranks, 3) * terms[0], rtol=5e-16)


def test_what_leaves_a_rank_is_fresh_noise():
    log = []
    with Team(Tap(WORLD, log)) as team:
        masked = MaskedSum(team)
        for _ in range(2):
            assert not masked(np.zeros((1, 2000)), "zeros").any()
    first, second = (np.frombuffer(message, dtype=np.int64) for message in log if len(message) == 8 * WORDS * 2001)
    ones = (first.reshape(WORDS, -1, 1) >> np.arange(64) & 1).mean(axis=1)
    assert np.abs(ones[0] - 0.5).max() < 0.08 and np.abs(ones[1:, :WORD_BITS] - 0.5).max() < 0.08
    assert not ones[1:, WORD_BITS:].any() and not (first == second).any()  # A carry would tell of the term.


def test_a_single_files_targets_and_a_first_rounds_labels_are_not_sent(write):
    features, labels = oracle.table(rows=4 * WORLD.size)
    log, path = [], write("a.csv", oracle.csv_text(features, 7775.125 + labels))
    dog_mpi.run({"data.path": path, "loss": "squared"}, comm=Tap(WORLD, log), out="run", progress=False)
    assert not any(struct.pack(order, 7776.125) in b"".join(log) for order in ("<d", ">d"))
    logs = [], []
    for log, sign in zip(logs, (1, -1), strict=True):
        # The reports of a single file are not masked.
        config = {"data.path": write(f"{sign}.csv", oracle.csv_text(features, sign * labels)), "algorithm": "local"}
        dog_mpi.run(config, comm=Tap(WORLD, log), out=f"run{sign}", progress=False)
    first_reports = [
        next(sent for sent in log if len(sent) == 64 and sent.endswith(np.ones(4).tobytes())) for log in logs
    ]
    assert first_reports[0] == first_reports[1]  # Losses and counts cannot tell the labels from their opposites.


def test_no_prediction_or_test_row_reaches_mpi(write):
    features, labels = oracle.table(rows=20 * WORLD.size)
    deal(write, features / 100, labels, WORLD.size)
    log, keys = [], {"data.path": "site-{node}.csv", "output.predictions": "out/{node}.csv"}
    opened = set()
    sys.addaudithook(
        lambda event, details: event == "open" and "/out/" in str(details[0]) and opened.add(Path(details[0]).name)
    )
    dog_mpi.run(keys | {"data.test": "site-{node}.csv"}, comm=Tap(WORLD, log), out="run", progress=False)
    probabilities, wire = np.loadtxt(f"out/{WORLD.rank}.csv", delimiter=",", skiprows=2)[:, 3], b"".join(log)
    assert len(probabilities) == 19 and opened == {f"{WORLD.rank}.csv"}
    for value in [*probabilities, *np.log(probabilities / (1 - probabilities)), *(features / 100).ravel()]:
        assert struct.pack("d", value)[2:] not in wire and repr(float(value))[:10].encode() not in wire


@pytest.mark.parametrize(("report", "discloses"), [(True, True), (True, False), (False, False)])
def test_under_privacy_no_loss_leaves_its_rank_in_the_clear(write, report, discloses):
    deal(write, *oracle.table(rows=20 * WORLD.size), WORLD.size)
    log, privacy = [], {"epsilon": 4, "report_losses": report}
    keys = {"data": {"path": "site-{node}.csv", "standardize": False}, "privacy": privacy, "loss.l2": 0}
    keys["regret.allow_disclosure"] = discloses
    result = dog_mpi.run(keys, comm=Tap(WORLD, log), out="run", progress=False)
    assert struct.pack("d", np.log(2))[1:] not in b"".join(sent for sent in log if len(sent) == 2 * 20 * 8)
    assert (result.summary["regret"]["static"] is None) == (not discloses)
    assert (result.summary["average_loss"] is None) == (not report)
    assert np.isnan(result.nodes["average_loss"]).all() == (not report) and ("auc" in result.nodes) == report
