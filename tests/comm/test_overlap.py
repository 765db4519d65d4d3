"""Algorithms that do not pair each send with one mix in the same round, as release 0.1.0 allowed."""

import shutil
import sys

import networkx as nx
import numpy as np
import pytest

import dog_mpi
import oracle
import released_plugins
from dog_mpi import InputError
from helpers.launch import TESTS, mpirun
from oracle.methods import L2, compress

NODES, ROUNDS = 6, 20
SHORT = f"nodes={NODES}", f"rounds={ROUNDS}", "step.size=0.3", "regret.static=false"
RING = [oracle.metropolis(nx.cycle_graph(NODES))]
CHANGING = [(np.eye(NODES) + np.roll(np.eye(NODES), -hop, axis=1)) / 2 for hop in (1, 2, 4)]
ROW_BYTES = {"none": 80, "float16": 20, "quantize": 9}


class DenseGossip:
    """The rules of release 0.1.0 on dense matrices: the number of the next mix decides all about an exchange."""

    def __init__(self, matrices, every, codec):
        self.matrices, self.every, self.codec, self.mixes, self.messages = matrices, every, codec, 0, 0
        self.mixed = lambda: 0

    @property
    def talks(self):
        return (self.mixes + 1) % self.every == 0

    def send(self, values):
        self.mixed = lambda: values
        if self.talks:
            matrix = self.matrices[((self.mixes + 1) // self.every - 1) % len(self.matrices)]
            known = compress(self.codec, values, self.mixes)
            result = values + matrix @ known - known
            self.mixed = lambda: result
            self.messages += np.count_nonzero(matrix) - NODES

    def mix(self, out, gradient=0, step=0):
        out[:] = self.mixed() - step * gradient
        self.mixes += 1


def densely(kind, options, matrices=RING, every=1, codec="none"):
    """The final models, the average loss and the messages of the rounds."""
    gossip, streams, total = DenseGossip(matrices, every, codec), oracle.synthetic(NODES, ROUNDS), 0
    algorithm, gossip.messages = kind(np.zeros((NODES, 10)), gossip, **options), 0
    for t in range(ROUNDS):
        x = algorithm.models
        losses, slopes = zip(*(oracle.logistic(x[i], a[t], y[t]) for i, (a, y) in enumerate(streams)), strict=True)
        total += sum(losses) + L2 / 2 * (x * x).sum()
        algorithm.learn(np.array(slopes) + L2 * x, 0.3)
    return algorithm.models, total / (NODES * ROUNDS), gossip.messages


def stopped_twice(run, *words):
    """The run with stops after rounds 2 and 4."""
    result = run(*words, "checkpoint.wall_seconds=1e-9", "output.block_rounds=1")
    assert dog_mpi.resume(result.folder, progress=False).summary["rounds"] == 4
    return dog_mpi.resume(result.folder, "checkpoint.wall_seconds=null", progress=False)


class Declares(released_plugins.Scheduled):
    every_counts = "mixes"


@pytest.mark.parametrize(
    ("name", "options", "wire"),
    [
        ("MixesLate", {}, {}),
        ("MixesLate", {}, {"every": 2, "codec": "quantize", "matrices": CHANGING}),
        ("MixesFirst", {}, {"matrices": CHANGING}),
        ("SendsInInit", {}, {"every": 3, "codec": "float16"}),
        ("Scheduled", {"calls": "s-m"}, {"every": 2}),
        ("Scheduled", {"calls": "s-o-m", "view": True}, {"every": 3}),
        ("Scheduled", {"calls": "o-o-s-o-m"}, {"every": 2, "matrices": CHANGING}),
        ("Scheduled", {"calls": "s-s-sm"}, {"every": 2}),
        ("Scheduled", {"calls": "sm-sm-m-m-m"}, {"codec": "quantize"}),
        ("Declares", {"calls": "o-s-m"}, {"every": 2, "codec": "quantize"}),
        ("Declares", {"calls": "smsm"}, {"every": 3}),
    ],
)
def test_overlapping_exchanges_meet_the_dense_oracle_and_resume_exactly(run, name, options, wire):
    kind, codec = getattr(released_plugins, name, Declares), wire.get("codec", "none")
    words = (
        *SHORT,
        f"algorithm={{name: '{kind.__module__}:{name}', options: {options}}}",
        f"gossip={{every: {wire.get('every', 1)}, codec: {codec}}}",
        f"topology={'one-peer-exponential' if 'matrices' in wire else 'ring'}",
    )
    (models, loss, messages), whole, resumed = densely(kind, options, **wire), run(*words), stopped_twice(run, *words)
    np.testing.assert_allclose(whole.models, models, atol=1e-12)
    assert whole.summary["average_loss"] == pytest.approx(loss, rel=1e-12) and np.array_equal(
        resumed.models, whole.models
    )
    for counts in (whole.summary["communication"], resumed.summary["communication"]):
        assert (counts["model_messages"], counts["model_bytes"]) == (messages, messages * ROW_BYTES[codec])
        assert counts["channels"][0]["messages"] == messages


def test_a_first_send_that_went_out_by_its_round_is_charged_and_not_mixed(run):
    result = run(*SHORT, "algorithm=released_plugins:Scheduled", "algorithm.options.calls=o-s-m", "gossip.every=2")
    models, _, messages = densely(released_plugins.Scheduled, {"calls": "o-s-m"}, every=2)
    np.testing.assert_allclose(result.models, models, atol=1e-12)
    assert result.summary["communication"]["model_messages"] == messages + 2 * NODES


def test_a_mean_in_init_counts_as_set_up(run):
    result = run(*SHORT, "rounds=1", "algorithm=released_plugins:AgreesInInit")
    slopes = [oracle.logistic(np.full(10, 0.25), a[0], y[0])[1] for a, y in oracle.synthetic(NODES, 1)]
    np.testing.assert_allclose(result.models[0], 0.25 - 0.3 * (np.mean(slopes, axis=0) + L2 * 0.25))
    assert result.summary["communication"]["channels"][-1]["messages"] == 2 * (NODES - 1)


def test_a_class_that_mixes_in_the_round_of_its_send_still_goes_by_rounds(run):
    result = run(*SHORT, "algorithm=released_plugins:EveryTenth", "gossip.every=4")
    assert np.flatnonzero(np.diff(result.rounds["model_messages"], prepend=0)).tolist() == [19]


@pytest.mark.parametrize("name", ["MixesLate", "MixesFirst", "SendsInInit"])
def test_a_new_run_takes_over_the_last_send(run, name):
    words = *SHORT, f"algorithm=released_plugins:{name}"
    later = run(*words, "rounds=13", f"start_from={run(*words, 'rounds=7').folder}")
    assert np.array_equal(later.models, run(*words).models)


@pytest.mark.parametrize("change", ["topology=complete", "gossip.codec=float32", "gossip.every=2"])
def test_a_new_run_that_cannot_use_the_last_send_takes_only_the_models(run, change):
    words = *SHORT, "algorithm=released_plugins:MixesLate"
    earlier = run(*words, "rounds=8")
    later = run(*words, "rounds=1", f"start_from={earlier.folder}", change)
    alone = run(*SHORT, "algorithm=released_plugins:Silent", "rounds=1", f"start_from={earlier.folder}")
    assert np.array_equal(later.models, alone.models)  # Its first round has nothing to mix.
    assert "only its models were taken" in " ".join(later.summary["notes"])


def test_a_checkpoint_of_the_first_release_lacks_the_last_send_so_the_run_begins_again(run, monkeypatch):
    shutil.unpack_archive(TESTS / "stored/checkpoints/1-algorithms.zip")
    monkeypatch.setattr(released_plugins, "Twice", released_plugins.MixesFirst)
    resumed = dog_mpi.resume("Twice", "checkpoint.wall_seconds=null", progress=False)
    assert np.array_equal(resumed.models, run("nodes=6", "rounds=60", "algorithm=released_plugins:Twice").models)
    assert any("last send, so the run began again" in note for note in resumed.summary["notes"])


class Adopts(released_plugins.MixesLate):
    def __init__(self, models, gossip):
        super().__init__(gossip.adopt(models), gossip)


class LateOnSecondChannel(released_plugins.MixesLate):
    def __init__(self, models, gossip):
        super().__init__(models, gossip.open(models.shape[1]))


LATE, SCHEDULED = "algorithm=released_plugins:MixesLate", "algorithm=released_plugins:Scheduled"


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ([LATE, "gossip.delay=1"], "in the same round, since it runs with gossip.delay or faults"),
        ([LATE, "faults.node_downtime=0.1", "rounds=1"], "since it runs with gossip.delay or faults"),
        (["algorithm=released_plugins:SendsInInit", "gossip.steps=2"], "since it runs with gossip.steps"),
        (["algorithm=test_overlap:Adopts"], "since it runs with gossip.adopt"),
        (["algorithm=test_overlap:LateOnSecondChannel"], "followed by a mix on its channel in the same round$"),
        (["algorithm=released_plugins:MixesFirst", "domain=simplex"], "does not begin with models of 0"),
        ([SCHEDULED, "algorithm.options.calls=smm", "gossip.every=2"], "each mix has its own exchange"),
        ([SCHEDULED, "algorithm.options.calls=o-s-m", "gossip.codec=quantize"], "declares every_counts = 'mixes'"),
    ],
)
def test_an_overlap_that_has_no_right_answer_is_refused_with_the_reason(run, words, reason):
    with pytest.raises(InputError, match=reason):
        run(*SHORT, *words)


@pytest.mark.parametrize(("name", "note"), [("NeverMixes", "never mixed"), ("NeverSends", "never sent")])
def test_a_class_that_forgets_one_of_the_calls_is_told_so(run, name, note):
    assert note in " ".join(run(*SHORT, f"algorithm=released_plugins:{name}").summary["notes"])


ON_RANKS = """
import dog_mpi, dog_mpi.comm.lockstep, numpy as np, sys
from mpi4py import MPI
world, short = MPI.COMM_WORLD, sys.argv[1:]
for number, words in enumerate({cases}):
    dog_mpi.run({{}}, *short, *words, "checkpoint.wall_seconds=1e-9", "output.block_rounds=2", out=str(number))
    dog_mpi.resume(str(number), "checkpoint.wall_seconds=null")

def play(learner, rounds):
    for t in rounds:
        learner.learn_one([np.sin(t + world.rank), 1], (-1) ** t)
    return learner.model

keys = {{"algorithm": "released_plugins:SendsInInit"}}
with dog_mpi.Learner(world, 2, **keys) as first, dog_mpi.Learner(world, 2, **keys) as second:
    play(first, range(3))
    first.save("{{node}}.npz")
    print("resumes:", np.array_equal(play(first, range(3, 6)), play(second.load("{{node}}.npz"), range(3, 6))))
dog_mpi.comm.lockstep.PATIENCE_SECONDS = 0.2
with dog_mpi.Learner(world, 2, **keys) as uneven:
    play(uneven, range(3 + (world.rank == 0)))
"""


@pytest.mark.launcher
def test_on_ranks_overlaps_give_the_same_bits_and_never_hang(run):
    cases = [
        [LATE, "gossip.codec=quantize", "topology=one-peer-exponential"],
        ["algorithm=released_plugins:SendsInInit", "nodes=3"],
        [SCHEDULED, "algorithm.options.calls=m-o-s-s-m-m", "gossip.persistent=false"],
    ]
    job = mpirun(3, sys.executable, "-c", ON_RANKS.format(cases=cases), *SHORT, status=None, timeout=60)
    assert job.returncode and "equally often" in job.stderr and job.stdout.count("True") == 3, job.stderr
    for number, words in enumerate(cases):
        theirs, ours = dog_mpi.load(str(number)), run(*SHORT, *words)
        assert np.array_equal(theirs.models, ours.models)
        assert np.array_equal(theirs.rounds["model_bytes"], ours.rounds["model_bytes"])
        assert theirs.summary["communication"]["mpi_model_bytes"] == theirs.rounds["mpi_model_bytes"][-1]
