"""A key gets a note exactly if it changes nothing. The runs' own files are the oracle."""

import pytest

import oracle
from dog_mpi.cli import main

SMALL = "nodes=6", "rounds=12", "step.size=0.1"
# A value other than the default for each key that can stand alone.
WORDS = """
data.batch=2 data.beta=0.5 data.variance=2 data.path_length=1 data.jumps=2 data.heterogeneity=0.5 data.first_index=0
data.format=csv data.encoding=latin-1 data.delimiter=, data.decimal=point data.header=true data.skip_rows=1
data.label=0 data.positive=-1 data.classes=[-1,1] data.columns=[0] data.drop=[0] data.missing=mean
data.missing_values=[x] data.keep_unlabelled=false data.time_format=%H data.label_delay=1 data.standardize=false
data.check_sites=false data.intercept=false data.split=random data.stochastic_share=0.1 data.alpha=3
data.split_column=0 data.replayable=true data.options.a=1 model.hidden=[3] model.features=5 model.width=2
model.options.a=1 model.mix_statistics=false loss.l2=0.1 topology.name=star topology.degree=2 topology.rewire=0.1
topology.probability=0.5 topology.rows=2 topology.format=gml topology.header=true topology.seed=3
algorithm.consensus=0.5 domain.radius=0.1 step.schedule=inverse-sqrt step.G=1 step.sigma=1 step.R=1 step.M=1
regret.tolerance=0.1 regret.max_passes=1 regret.allow_disclosure=true gossip.every=2 gossip.steps=2 gossip.delay=1
gossip.codec=float16 gossip.keep=1 gossip.bits=2 gossip.tolerate=2 gossip.options.a=1 faults.message_loss=0.5
faults.link_failure=0.5 faults.node_downtime=0.5 faults.outage_rounds=2 liars.attack=noise liars.scale=2
topology.weights=metropolis liars.options.a=1 privacy.delta=0.1 privacy.clip=0.01 privacy.allow_repeats=true
""".split()  # noqa: SIM905


def outcome(result):
    return result.models.tobytes(), result.summary["total_loss"], result.summary["regret"]["static"]


def is_noted(result, word):
    key = ".".join(word.partition("=")[0].split(".")[:2])
    return any(note.startswith(f"{key} has no effect") for note in result.summary["notes"])


@pytest.mark.parametrize("algorithm", ["dog", "local"])
def test_a_key_is_noted_exactly_if_it_changes_nothing(run, algorithm):
    plain = run(*SMALL, f"algorithm={algorithm}")
    assert not any("no effect" in note for note in plain.summary["notes"])
    for word in WORDS:
        result = run(*SMALL, f"algorithm={algorithm}", word)
        assert is_noted(result, word) == (outcome(result) == outcome(plain)), word


@pytest.mark.parametrize(
    "words",
    [
        "step.schedule=theory step.G=1 step.sigma=1 step.R=1 step.M=1",
        "privacy.epsilon=1 privacy.clip=2 privacy.delta=0.1 privacy.allow_repeats=true",
        "regret.path_budget=1 regret.tolerance=0.1 regret.max_passes=9",
        "topology=random-regular topology.seed=3 faults.node_downtime=0.1 faults.outage_rounds=2",
        "algorithm=cog gossip.codec=float32 network.server=1 network.compute=1 network.jitter=0.1",
        "algorithm=local data.path=site-{node}.csv data.check_sites=false regret.allow_disclosure=true",
    ],
)
def test_keys_that_are_switched_on_get_no_note(run, write, words):
    for node in range(6):
        write(f"site-{node}.csv", oracle.csv_text(*oracle.table(rows=25, seed=node)))
    notes = run("nodes=6", "rounds=12", *words.split()).summary["notes"]
    assert not any("no effect" in note for note in notes)


@pytest.mark.parametrize(
    ("words", "idle"),
    [
        ("data.source=drift", "data.variance=3"),
        ("data.path=shards", "data.classes=[1,-1]"),
        ("data.path=shards", "data.keep_unlabelled=false"),
        ("data.path=site-{node}.csv privacy.report_losses=false", "data.check_sites=false"),
    ],
)
def test_a_key_that_its_data_leaves_idle(run, write, words, idle):
    for node in range(6):
        write(f"site-{node}.csv", oracle.csv_text(*oracle.table(rows=80, seed=node)))
    assert main(["split", "nodes=6", "data.path=site-0.csv", "--out", "shards"]) == 0
    plain, changed = run(*SMALL, *words.split()), run(*SMALL, *words.split(), idle)
    assert is_noted(changed, idle) and outcome(changed) == outcome(plain)


def test_a_graph_file_that_numbers_the_networks_nodes_is_not_idle_under_cog(run, write):
    write("links.csv", "source,target,latency (ms)\nc,a,10\na,b,100\n")
    words = "nodes=3", "rounds=5", "algorithm=cog", "network.path=links.csv"
    write("graph.txt", "a b\nb c\n")
    plain, numbered = run(*words), run(*words, "topology=file", "topology.path=graph.txt")
    assert plain.summary["seconds"]["simulated"] != numbered.summary["seconds"]["simulated"]
    assert not is_noted(numbered, "topology.path")
