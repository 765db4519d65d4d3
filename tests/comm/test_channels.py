"""The algorithm's contract: what it may do is counted truly, and what it may not is named."""

import sys

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle
import plugins_for_tests
import released_plugins
from dog_mpi import InputError
from dog_mpi.config.schema.codecs import CODECS
from dog_mpi.errors import ContractError
from dog_mpi.kernels.threefry import Purpose, uniforms
from helpers.launch import cli, mpirun, only_message

launcher = pytest.mark.launcher
STOP_SOON = "checkpoint.wall_seconds=1e-9", "output.block_rounds=7"
BREAKS = "algorithm=plugins_for_tests:Breaks"
LATE, SCRIPTED = "algorithm=plugins_for_tests:MixesLate", "algorithm=plugins_for_tests:Scripted"


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("released_plugins:Silent", 0),
        ("released_plugins:Twice", 512_000),
        ("released_plugins:EveryTenth", 25_600),
        ("plugins_for_tests:ForgetsModels", 256_000),
        ("released_plugins:Weighs", 281_600),
        ("released_plugins:Centralized", 224_000),
    ],
)
def test_a_users_algorithm_is_charged_what_it_sends_and_resumes_exactly(run, name, size):
    words = "nodes=8", "rounds=200", f"algorithm={name}", "regret.static=false"
    whole, resumed = run(*words), dog_mpi.resume(run(*words, *STOP_SOON).folder, "checkpoint.wall_seconds=null")
    assert whole.summary["communication"]["model_bytes"] == resumed.summary["communication"]["model_bytes"] == size
    assert np.array_equal(whole.models, resumed.models) and resumed.summary["timing"]["from_round"] == 15
    assert np.array_equal(whole.rounds["model_bytes"], resumed.rounds["model_bytes"])
    if name.endswith("EveryTenth"):
        assert whole.rounds["model_bytes"].tolist() == [1280 * (round // 10) for round in range(1, 201)]


def test_gossip_every_goes_by_the_round_however_often_the_algorithm_mixes(run):
    result = run("nodes=6", "rounds=20", "algorithm=released_plugins:EveryTenth", "gossip.every=4")
    assert np.flatnonzero(np.diff(result.rounds["model_messages"], prepend=0)).tolist() == [19]


def test_a_mean_in_init_counts_as_set_up(run):
    result = run("nodes=6", "rounds=1", "step.size=0.3", "algorithm=plugins_for_tests:AgreesInInit")
    slopes = [oracle.logistic(np.full(10, 0.25), a[0], y[0])[1] for a, y in oracle.synthetic(6, 1)]
    np.testing.assert_allclose(result.models[0], 0.25 - 0.3 * (np.mean(slopes, axis=0) + oracle.L2 * 0.25))
    assert result.summary["communication"]["channels"][-1]["messages"] == 10


class Tenths:
    def __init__(self, keys, width, seed, nodes):
        self.row_bytes = width

    def encode(self, values, out, round, draw):
        out.view(np.int8)[:] = np.rint(10 * values)

    def decode(self, encoded, out):
        out[:] = encoded.view(np.int8) / 10


def test_a_codec_is_a_class_and_a_row(run, monkeypatch):
    monkeypatch.setitem(CODECS, "float16", f"{__name__}:Tenths")  # The schema has read the table's names by now.
    result = run("nodes=4", "rounds=20", "step.size=0.3", "gossip.codec=float16", "regret.static=false")
    models, ring, streams = np.zeros((4, 10)), oracle.metropolis(nx.cycle_graph(4)), oracle.synthetic(4, 20)
    for t in range(20):
        slopes = np.array([oracle.logistic(x, a[t], y[t])[1] for x, (a, y) in zip(models, streams, strict=True)])
        known = np.rint(10 * models) / 10
        models = models + ring @ known - known - 0.3 * (slopes + oracle.L2 * models)
    np.testing.assert_allclose(result.models, models, atol=1e-12)
    assert result.summary["communication"]["model_bytes"] == 20 * 8 * 10


def test_under_delay_an_occasional_second_send_is_not_taken_for_the_first(run):
    words = "nodes=6", "rounds=60", "gossip.delay=2", "algorithm=plugins_for_tests:SendsTwoThings"
    whole, resumed = run(*words), dog_mpi.resume(run(*words, *STOP_SOON).folder, "checkpoint.wall_seconds=null")
    assert np.abs(whole.models).max() < 10 and np.array_equal(whole.models, resumed.models)


def test_a_run_whose_sends_are_all_skipped_says_so(run):
    notes = run("nodes=4", "rounds=20", "gossip.every=30").summary["notes"]
    assert any(note.startswith("nothing travelled") for note in notes)


def test_two_channels_have_their_own_counts_and_keyed_random_numbers(run):
    result = run(
        "nodes=5", "rounds=30", "seed=3", "algorithm=plugins_for_tests:TwoChannels", "algorithm.options.share=0.3"
    )
    senders = (uniforms(3, Purpose.ALGORITHM, np.arange(5), np.arange(1, 31)[:, None], 0)[0] < 0.3).sum(axis=1)
    counts = [(one["messages"], one["bytes"]) for one in result.summary["communication"]["channels"]]
    assert counts == [(0, 0), (2 * senders.sum(), 160 * senders.sum()), (300, 1200)]
    assert np.array_equal(result.rounds["model_bytes"], (160 * senders + 40).cumsum())
    np.testing.assert_allclose(result.nodes["seen"], 30 * np.log(2))
    assert result.summary["algorithm_options"] == {"share": 0.3}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([BREAKS, "algorithm.options.rule=shape"], r"Breaks .* shape \(4, 10\) .* not \(4, 9\)"),
        ([BREAKS, "algorithm.options.rule=where"], "partial=True"),
        ([BREAKS, "algorithm.options.rule=late"], "opened in __init__"),
        ([BREAKS, "algorithm.options.rule=mean"], "talks_to = 'everyone'"),
        ([BREAKS, "algorithm.options.rule=peeks"], "only learn may call"),
        ([BREAKS, "algorithm.options.rule=evaluates", "privacy.epsilon=1"], "have no noise"),
        ([BREAKS, "algorithm.options.rule=absent"], "names 'nothing', which __init__ does not set"),
        ([BREAKS, "algorithm.options.rule=shared"], "one row for each of the 4 hosted nodes"),
        ([BREAKS, "algorithm.options.rule=text"], "not str"),
        ([BREAKS, "algorithm.options.rule=comma"], "must be a tuple"),
        (["algorithm=plugins_for_tests:TwoChannels", "faults.message_loss=0.1"], "partial channel, which is not sound"),
        (["algorithm=event", "algorithm.options.threshold=-1"], "options.threshold must be a number of at least 0"),
        (["algorithm=event", "algorithm.options.treshold=1"], "did you mean 'threshold'"),
        (["algorithm=ad-ftgl", "algorithm.options.block=2.5"], "must be a whole number from 1"),
        (["algorithm=ad-ftgl", "topology=disconnected"], "rho is known and below 1"),
        (
            ["loss=plugins_for_tests:ScaledLogistic", "loss.options.factor=0"],
            "loss.options.factor must be a number above 0",
        ),
        (
            ["algorithm=tracking", "faults.link_failure=0.1", "topology=one-peer-exponential"],
            "one-way links: it conserves",
        ),
    ],
)
def test_a_broken_rule_is_named(run, words, message):
    with pytest.raises(InputError, match=message):
        run("nodes=4", *words)


@launcher
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([LATE], "MixesLate breaks a rule: every send must have one mix in the same round"),
        ([BREAKS, "algorithm.options.rule=alone"], "in the same rounds, and equally often"),
        ([BREAKS, "algorithm.options.rule=other rounds"], "in the same rounds, and equally often"),
        ([BREAKS, "algorithm.options.rule=scalar"], "must be the same on all ranks"),
    ],
)
def test_a_broken_rule_ends_a_job_with_one_message(words, message):
    assert message in only_message(cli(2, "nodes=4", "rounds=20", *words, status=2, timeout=60))


@launcher
@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "word"),
    [
        ("alone", "gossip.transport=point-to-point"),
        ("more often", "gossip={transport: point-to-point, delay: 30}"),
        ("other rounds", "topology=random-matching"),
        ("more often", "topology=random-matching"),
    ],
)
def test_ranks_that_are_out_of_step_do_not_hang_point_to_point(rule, word):
    impatient = "import sys; from dog_mpi.comm import lockstep; lockstep.PATIENCE_SECONDS = 0.2"
    program = f"{impatient}; from dog_mpi.cli import main; sys.exit(main())"
    words = "nodes=5", "rounds=20", BREAKS, f"algorithm.options.rule={rule}", word
    job = mpirun(3, sys.executable, "-c", program, *words, status=2, timeout=60)
    assert "in the same rounds, and equally often" in job.stderr


UNPAIRED = [
    ([LATE], "a round ended before the mix"),
    ([LATE, "rounds=1", "gossip.delay=1"], "a round ended before the mix"),
    ([SCRIPTED, "algorithm.options.calls=a a | A", "gossip.every=2"], "it sent again before the mix"),
    ([SCRIPTED, "algorithm.options.calls=a | A A"], "it mixed without a send"),
    ([SCRIPTED, "algorithm.options.calls=a | A B"], "it mixed without a send"),
    (["algorithm=plugins_for_tests:SendsInInit"], "it sent outside share and learn"),
]


@pytest.mark.parametrize(("words", "breach"), UNPAIRED)
def test_every_send_has_one_mix_in_the_same_round(run, words, breach):
    with pytest.raises(ContractError, match=f"one mix in the same round, but {breach}.* share .*gossip.delay"):
        run("nodes=4", *words)


@launcher
def test_every_rank_raises_the_breach():
    program = (
        "import dog_mpi, dog_mpi.errors\nfrom mpi4py import MPI\n"
        f"try: dog_mpi.run(None, 'nodes=3', 'data.features=5000', {LATE!r})\n"
        "except dog_mpi.errors.ContractError as error: print(error, flush=True)\n"
        "MPI.COMM_WORLD.Barrier()"
    )
    assert mpirun(2, sys.executable, "-c", program, status=None, timeout=60).stdout.count("one mix in the same") == 2


@launcher
def test_learners_that_play_unequal_rounds_do_not_hang():
    program = (
        "import dog_mpi, dog_mpi.comm.lockstep\nfrom mpi4py import MPI\ndog_mpi.comm.lockstep.PATIENCE_SECONDS = 0.2\n"
        "with dog_mpi.Learner(MPI.COMM_WORLD, 1) as learner:\n"
        "    for _ in range(3 + MPI.COMM_WORLD.rank): learner.skip()"
    )
    job = mpirun(2, sys.executable, "-c", program, status=None, timeout=60)
    assert job.returncode and "equally often" in job.stderr


@pytest.mark.slow
def test_users_get_the_checks_of_the_built_in_algorithms():
    assert dog_mpi.check_algorithm(released_plugins.Twice, model_bytes=2 * 45 * 18 * 80)["rounds"] == 45
    with pytest.raises(AssertionError, match="models are different after a resume"):
        dog_mpi.check_algorithm(plugins_for_tests.Forgetful, "nodes=3", "topology=ring")


def test_the_theory_takes_account_of_repeated_gossip_and_says_where_it_does_not_apply(run):
    words, rho = (
        ("nodes=5", "rounds=40", "step={schedule: theory, G: 2, sigma: 3, R: 4}"),
        (1 + 2 * np.cos(0.4 * np.pi)) / 3,
    )
    summary = run(*words, "gossip.steps=3").summary
    eta, (G, sigma, R, L) = (
        summary["step_size"],
        (summary["regret"]["bound"][name] for name in ("G", "sigma", "R", "L")),
    )
    assert eta == pytest.approx(np.sqrt((1 - rho**3) * 20 / (5 * 40 * 4 + 40 * 9)))
    C = (L + 6 * eta * L**2) / (1 - rho**3) ** 2 + 2 * L
    expected = 4000 * eta * G**2 + 40 * eta * sigma**2 + C * 200 * eta**2 * G**2 + 5 * R / (2 * eta)
    assert summary["regret"]["bound"]["value"] == pytest.approx(expected)
    summary = run(*words, "gossip.every=2").summary
    assert "gossip.every=2" in summary["regret"]["bound"]["why_none"] and "does not apply" in summary["notes"][0]


def test_faults_come_at_the_rates_that_were_asked(run):
    words, full = ("nodes=40", "rounds=600", "regret.static=false"), 80 * 600
    lossy, failing, down = (
        run(*words, f"faults.{key}=0.3").summary["communication"]
        for key in ("message_loss", "link_failure", "node_downtime")
    )
    assert (lossy["model_messages"], lossy["lost_messages"] / full) == (full, pytest.approx(0.3, abs=0.01))
    assert (failing["model_messages"] / full, failing["lost_messages"]) == (pytest.approx(0.7, abs=0.01), 0)
    assert down["model_messages"] / full == pytest.approx(0.49, abs=0.015)
    sent = np.diff(run(*words, "faults={link_failure: 0.5, outage_rounds: 20}").rounds["model_messages"], prepend=0)
    assert np.ptp(sent.reshape(-1, 20), axis=1).max() == 0 < np.ptp(sent)


def test_auto_does_not_depend_on_the_losss_scale_and_finds_out_whether_to_talk(run, write):
    words = (
        "nodes=4",
        "rounds=60",
        "algorithm=auto",
        "loss={name: 'plugins_for_tests:ScaledLogistic', l2: 0}",
        "regret.static=false",
    )
    small, large = (run(*words, f"loss.options.factor={factor}") for factor in (1e-4, 1e4))
    np.testing.assert_allclose(small.models, large.models, rtol=1e-7)
    features, labels = oracle.table(rows=2000)
    for signs, talks in ((1, True), (np.resize([1, -1], 2000), False)):
        result = run(
            "nodes=4", "algorithm=auto", f"data.path={write('a.csv', oracle.csv_text(features, signs * labels))}"
        )
        assert (result.nodes["talking_weight"].mean() > 0.3) == talks
    assert result.summary["communication"]["model_bytes"] == 500 * 8 * 32 and result.summary["step_size"] is None


def test_a_run_stores_as_few_arrays_for_many_exchanges_in_flight_as_for_one(run):
    words = "nodes=5", "rounds=30", "topology=one-peer-exponential", "regret.static=false"
    one, many = run(*words, "gossip.delay=1"), run(*words, "gossip={delay: 9, steps: 20}")
    assert len(np.load(many.folder / "models/rank-0.npz")) == len(np.load(one.folder / "models/rank-0.npz"))
    stopped = run(*words, "gossip={delay: 9, steps: 20}", *STOP_SOON)
    assert np.array_equal(dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null").models, many.models)
