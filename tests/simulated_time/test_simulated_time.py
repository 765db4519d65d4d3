"""The simulated time follows its rules, for any algorithm, and changes nothing else."""

import json
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dog_mpi
import oracle
import oracle.seconds
from dog_mpi import InputError, kernels
from dog_mpi.cli.printout import describe_run
from dog_mpi.comm.startup import world
from dog_mpi.config.load import load_config
from dog_mpi.kernels import definitions
from dog_mpi.results.bottlenecks import describe_bottleneck
from helpers.launch import TESTS
from oracle.methods import Wire
from oracle.seconds import Clocks

QUICK = "regret.static=false", "step.size=0.05", "output.block_rounds=4"
LINKS = "network={latency: 3ms, bandwidth: 2e4, compute: 2ms}"
ROW = 80  # The bytes of a synthetic model.
BUILT_IN = {"dog": "a | A", "dog-atc": "| a A", "cog": "| mean"}
SCRIPTS = ["a b | B A", "a A | b B a A", "b | a B A b B", "p | a P A", "a | p A b P B"]
FAULTS = {"link": "link_failure", "down": "node_downtime", "loss": "message_loss"}


def ring(nodes):
    return [oracle.metropolis(nx.cycle_graph(nodes))]


def random_network(random, nodes):
    """Connected, with links of all three kinds."""
    graph = nx.connected_watts_strogatz_graph(nodes, 2 + 2 * (nodes > 5), 0.5, seed=int(random.integers(1000)))
    for _, _, link in graph.edges(data=True):
        link |= (
            {"distance": random.uniform(10, 2000)} if random.random() < 0.6 else {"latency": random.uniform(0, 0.01)}
        )
        link |= {"bandwidth": random.uniform(2e3, 5e4)} if random.random() < 0.5 else {}
    nx.write_gml(graph, "network.gml")
    return graph


@pytest.mark.parametrize("seed", range(40))
def test_random_configs_agree_with_a_recomputation_message_by_message(run, seed):
    random, rounds = np.random.default_rng(seed), 14
    nodes, calls = int(random.integers(3, 9)), [*BUILT_IN.values(), *SCRIPTS][seed % 8]
    links = {"latency": random.uniform(0, 0.005), "bandwidth": random.uniform(5e3, 5e4)}
    own = {"compute": random.uniform(0, 0.01, nodes).tolist(), "server": int(random.integers(nodes))}
    own |= {"access": random.uniform(5e3, 1e5, nodes).tolist(), "jitter": float(random.choice([0, 0.5]))}
    physical = random_network(random, nodes) if random.random() < 0.5 else None
    paths = oracle.seconds.paths(physical or nodes, **links)
    graphs = {
        "ring": ring(nodes),
        "star": [oracle.metropolis(nx.star_graph(nodes - 1))],
        "one-peer-exponential": [np.roll(np.eye(nodes), 2**k, axis=0) for k in range((nodes - 1).bit_length())],
    }
    graphs |= {"spanning-tree": [oracle.metropolis(oracle.seconds.spanning_tree(paths, ROW))]} if physical else {}
    graphs |= {} if "p" in calls else {"random-matching": oracle.seconds.matchings(nodes, 6 * rounds)}
    graph, gossip, faults = str(random.choice(list(graphs))), {}, {}
    if "mean" not in calls:
        gossip = {"every": int(random.choice([1, 1, 3])), "delay": int(random.choice([0, 1, 4]))}
    if "mean" not in calls and "p" not in calls:
        gossip["steps"] = int(random.choice([1, 1, 3]))
        faults = {kind: 0.3 for kind in FAULTS if random.random() < 0.3}
    name = next((name for name in BUILT_IN if BUILT_IN[name] == calls), None)
    result = run(
        *QUICK,
        nodes=nodes,
        rounds=rounds,
        topology=graph,
        algorithm=name or {"name": "plugins_for_tests:Scripted", "options": {"calls": calls}},
        gossip=gossip,
        faults={FAULTS[kind]: chance for kind, chance in faults.items()},
        network=links | own | ({"path": "network.gml", "unit": "s"} if physical else {}),
    )
    clocks = Clocks(paths, graphs[graph], **own, delay=gossip.pop("delay", 0), faults=faults)
    clocks.play(calls, rounds, [ROW, 12, ROW], **gossip).assert_agrees_with(result)


@pytest.mark.parametrize(
    ("words", "size"),
    [
        (["algorithm=choco", "gossip={codec: top-k, keep: 2}"], None),
        (["algorithm=choco", "gossip.codec=quantize"], None),
        (["algorithm=dog-atc", "gossip.codec=float16"], 20),
        (["algorithm=cog", "gossip.codec=float32"], 40),
        (["algorithm=push-sum"], 88),
    ],
)
def test_a_message_has_the_size_that_is_counted(run, words, size):
    result = run(*QUICK, LINKS, "nodes=5", "rounds=9", *words)
    size, calls = size or result.summary["communication"]["bytes_per_message"], BUILT_IN.get(words[0][10:], "| a A")
    Clocks(oracle.seconds.paths(5, 0.003, 2e4), ring(5), 0.002).play(calls, 9, [size]).assert_agrees_with(result)


def test_an_event_trigger_sends_a_header_and_only_then_perhaps_a_row(run):
    clocks = Clocks(oracle.seconds.paths(6, 0.003, 2e4), ring(6), 0.002)

    class TimedWire(Wire):
        def spread(self, known, senders, rows):
            clocks.score(), clocks.send(ROW, senders=senders), clocks.mix(), clocks.end_round()
            return super().spread(known, senders)

    oracle.learn(oracle.synthetic(6, 30), ring(6), "event", 0.05, wire=(wire := TimedWire(ring(6))))
    assert 0 < wire.messages < 12 * 30 / 2
    clocks.assert_agrees_with(
        run(*QUICK, LINKS, "nodes=6", "rounds=30", "algorithm={name: event, options: {threshold: 0.2}}")
    )


@pytest.mark.parametrize(
    "words",
    [
        ["nodes=1"],
        ["algorithm=local"],
        ["algorithm=auto"],
        ["model=mlp", "algorithm=event"],
        ["model=fourier", "gossip.delay=2"],
        ["data={path: rows.svm, standardize: false}", "gossip.every=4"],  # Its models are kept with a scale.
    ],
)
def test_the_clock_changes_no_other_result(run, write, words):
    write("rows.svm", "".join(f"{row % 2} {row % 7 + 1}:1 {row % 90 + 10}:0.5\n" for row in range(100)))
    plain, timed = (run(*QUICK, "nodes=4", "rounds=20", *words, *more) for more in ([], [LINKS]))
    assert (
        np.array_equal(plain.models, timed.models) and plain.summary["communication"] == timed.summary["communication"]
    )
    for name in plain.rounds.keys() - {"seconds"}:
        np.testing.assert_array_equal(plain.rounds[name], timed.rounds[name])
    assert timed.rounds.keys() - plain.rounds.keys() == {"simulated_seconds"}
    assert "simulated" not in plain.summary["seconds"] and timed.summary["seconds"]["simulated"] >= 20 * 0.002


def test_a_run_that_starts_from_another_begins_at_no_time_and_has_what_was_in_flight(run):
    words = *QUICK, "nodes=4", "rounds=6", "gossip.delay=2", "network={latency: 1, compute: 1ms}"
    times = run(*words, start_from=run(*words).folder).rounds["simulated_seconds"]
    assert times == pytest.approx([0.001, 0.002, 1, 1.001, 1.002, 2])


def test_jitter_has_the_mean_and_the_deviation_that_the_keys_give(run):
    words = "algorithm=local", "nodes=1", "rounds=4000", "regret.static=false", "network={compute: 2, jitter: 50%}"
    first, second = (np.diff(run(*words, seed=seed).rounds["simulated_seconds"]) for seed in (0, 1))
    assert first.mean() == pytest.approx(2, rel=0.03) and first.std() == pytest.approx(1, rel=0.06)
    assert first.min() > 0 and abs(np.corrcoef(first, second)[0, 1]) < 0.06


def test_the_published_times_of_a_round(run, shared):
    published = json.loads((shared / "reference/models-time-liars.json").read_text())["published_time"]
    words = [word.rstrip(".") for word in published["protocol"].split() if "=" in word]
    for case in published["cases"]:
        nodes = len(nx.read_gml(shared / case["network"], label=None))
        result = run(
            *words, "rounds=200", "regret.static=false", nodes=nodes, network={"path": shared / case["network"]}
        )
        times = result.rounds["simulated_seconds"]
        assert (times[-1] - times[99]) / 100 == pytest.approx(case["seconds_per_round"], rel=1e-4)


@pytest.mark.parametrize(
    ("words", "sentence"),
    [
        ("network.compute=[0,0,0,20ms,0] network.latency=1ms", "by the computing of node 3, which takes 0.60 s"),
        ("network.compute=[0,0,20ms,0,0] network.latency=50ms gossip.delay=4", "the computing of node 2"),
        ("network.access=[1e6,1e3,1e6,1e6,1e6]", "the access line of node 1, which takes 4.80 s, or 100%"),
        ("network.access=[1e6,1e6,1e3,1e6,1e6] topology=random-matching topology.path=null", "access line of node 2"),
        # The way to the server and the way back each take less than the slow node, but together more.
        (
            "algorithm=cog network.access=3200 network.compute=[0,0,0.15,0,0]",
            "line of node 0, which takes 6.00 s, or 57%",
        ),
        ("algorithm=cog network.path=far.csv", "the latency between node 0 (a) and node 4 (e)"),
        ("network.path=far.csv", "the latency between node 2 (c) and node 3 (d), which takes 30.00 s, or 100%"),
        # Latency hides behind a link that is always busy, and computing behind a message.
        ("network.path=thin.csv network.latency=2 gossip.delay=4", "the bandwidth between node 2 (c) and node 3 (d)"),
        ("algorithm=dog network.latency=20ms network.compute=[0,0,15ms,0,0]", "out; the time goes on latency (100%)."),
        ("algorithm=cog network.compute=1 network.jitter=2", "out; the time goes on computing (100%)."),
        (
            "network.latency=3 network.compute=1",
            "No single node or link stands out; the time goes on latency (75%), comp",
        ),
    ],
)
def test_what_holds_a_run_back_is_named(run, write, words, sentence):
    write("far.csv", "from,to,latency\na,b,1ms\nb,c,1ms\nc,d,1s\nd,e,1ms\n")
    write("thin.csv", "from,to,bandwidth\na,b,1e6\nb,c,1e6\nc,d,100\nd,e,1e6\n")
    graph = {"name": "file", "path": write("line.txt", "0 1\n1 2\n2 3\n3 4\n")}
    summary = run(*QUICK, *words.split(), nodes=5, rounds=30, algorithm="dog-atc", topology=graph).summary
    assert sentence in describe_bottleneck(summary) and sentence in describe_run(summary, Path())


def test_the_critical_paths_parts_are_what_each_cost_adds_to_the_time(run):
    """That holds exactly where no message has to wait for its link."""

    def summary(**factors):
        network = {
            "latency": 0.003,
            "compute": [0.02, 0.04, 0.03, 0.04],
            "bandwidth": 2e4,
            "access": [3e4] + [1e6] * 3,
        }
        network |= {key: np.multiply(network[key], factor) for key, factor in factors.items()}
        return run(*QUICK, "nodes=4", "rounds=20", "algorithm=dog-atc", "network.jitter=0.4", network=network).summary

    usual = summary()
    for kind, seconds in usual["network"]["critical_path_seconds"].items():
        slower = summary(**{kind: (1 + 1e-6) ** (1 if kind in ("latency", "compute") else -1)})
        assert seconds > 0
        assert slower["seconds"]["simulated"] - usual["seconds"]["simulated"] == pytest.approx(1e-6 * seconds, rel=1e-4)


@pytest.mark.parametrize("graph", ["ring", "one-peer-exponential", "random-matching"])
def test_an_access_line_never_carries_more_than_its_rate(run, graph):
    words = *QUICK, "nodes=16", "rounds=200", "gossip.delay=4", "network.access=1kB/s", f"topology={graph}"
    stopped = run(*words, "checkpoint.wall_seconds=1e-9")
    summary = dog_mpi.resume(stopped.folder, "checkpoint.wall_seconds=null", progress=False).summary
    mixed = (200 - 4) * ROW * (2 if graph == "ring" else 1)  # Nobody waits for the last four exchanges.
    assert summary["seconds"]["simulated"] == pytest.approx(mixed / 1000)


def test_the_time_for_which_a_line_holds_a_message_up_counts_for_that_line(run):
    network = {"access": [1e6] * 7 + [1e3], "bandwidth": 900}  # Each link alone is slower, but seldom used.
    summary = run(
        *QUICK, "nodes=8", "rounds=90", "topology=one-peer-exponential", "gossip.delay=9", network=network
    ).summary
    assert "the access line of node 7" in describe_bottleneck(summary)


def test_any_key_turns_the_clock_on_and_one_without_effect_gets_a_note(run):
    summary = run(*QUICK, "nodes=3", "rounds=2", "network={jitter: 0.1, server: 2}").summary
    assert summary["seconds"]["simulated"] == 0 and describe_bottleneck(summary) == "Nothing takes any simulated time."
    assert [note.split()[0] for note in summary["notes"]] == ["network.jitter", "network.server"]
    assert run(*QUICK, "nodes=3", "rounds=2", "network.latency=0").summary["seconds"]["simulated"] == 0


@pytest.mark.parametrize(
    ("key", "spellings", "value"),
    [
        ("latency", "25.4ms|25.4 ms|0.0254|2.54e-2s|25400us|25400\u00b5s", 0.0254),
        ("bandwidth", "100Mbit/s|100 Mbps|100Mb/s|100mbit|0.1Gbit/s|12.5MB/s|12500kB/s|1.25e7|12_500_000", 1.25e7),
        ("access", "2MiB/s|16Mibit/s", 2**21),
        ("compute", "[1min, 5ms]", [60, 0.005]),
        ("jitter", "0.2|20%", 0.2),
    ],
)
def test_values_may_carry_units(key, spellings, value):
    for text in spellings.split("|"):
        assert getattr(load_config(None, [f"network.{key}={text}"]).network, key) == value


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("network.latency=-1ms", "network.latency must be a time of at least 0"),
        ("network.latency=5MB/s", "network.latency must be a time"),
        ("network.latency=2,5ms", "write decimals with a point"),
        ("network.latency=nan", "network.latency must be a time"),
        ("network.compute=[1, -1, 1]", "network.compute must be a time of at least 0"),
        ("network.compute=[1, 1]", "network.compute lists 2 values, and the run has 3 nodes"),
        ("network.access=[]", "network.access lists 0 values"),
        ("network.bandwidth=0", "network.bandwidth must be a rate above 0"),
        ("network.bandwidth=100mb/s", "such as 100Mbit/s, 5MB/s"),
        ("network.bandwidth=1e999", "network.bandwidth must be a rate"),
        ("network.jitter=5ms", "a share of network.compute"),
        ("network.server=3", "numbered from 0 to 2"),
        ("network.format=gml", "needs network.path"),
        ("network.unit=ms", "needs network.path"),
        ("network.unit=miles", "network.unit must be"),
        ("topology=spanning-tree", "needs network.path"),
    ],
)
def test_bad_keys_are_refused(run, word, message):
    with pytest.raises(InputError, match=message):
        run("nodes=3", word)


def test_a_learner_refuses_the_clock():
    with pytest.raises(InputError, match=r"no use for network\.latency"):
        dog_mpi.Learner(world(), 3, network={"latency": "1ms"})


@pytest.mark.parametrize("archive", sorted(TESTS.glob("stored/simulated_time/*.zip")), ids=lambda path: path.stem)
@pytest.mark.parametrize("name", ["tree", "matching"])
def test_a_stored_checkpoint_leads_to_the_stored_times(archive, name):
    shutil.unpack_archive(archive)
    resumed = dog_mpi.resume(
        f"{name}/stopped", "network.path=network.csv", "checkpoint.wall_seconds=null", progress=False
    )
    whole = dog_mpi.load(f"{name}/finished")
    assert resumed.summary["timing"]["from_round"] > 1
    np.testing.assert_allclose(resumed.models, whole.models, atol=1e-12)
    np.testing.assert_allclose(resumed.rounds["simulated_seconds"], whole.rounds["simulated_seconds"], rtol=1e-12)


@given(st.integers(0, 2**32), st.integers(1, 12), st.floats(0, 1))
def test_the_kernels_equal_their_definitions(seed, nodes, share):
    random, found = np.random.default_rng(seed), []
    receivers, senders = (np.array(ends, dtype=np.int32) for ends in np.nonzero(random.random((nodes, nodes)) < share))
    count, starts = len(senders), np.searchsorted(receivers, np.arange(nodes + 1))
    # Whole numbers make ties and zeros.
    times, latency, per_byte, busy = (1.0 * random.integers(3, size=size) for size in (nodes, count, count, count))
    paths, columns = random.random((nodes, 8)), random.integers(8, size=(2, count), dtype=np.uint8)
    lines = times + 1, 1.0 * random.integers(1, 9, nodes), random.integers(8, size=nodes, dtype=np.uint8)
    is_sent, free = random.random(count) < 0.8, 1.0 * random.integers(5, size=(2, nodes))
    lines[1][random.random(nodes) < 0.2] = np.inf
    for module in (kernels, definitions):
        state, own_busy, own_free = (times.copy(), paths.copy()), busy.copy(), free.copy()
        timed = module.time_messages(*lines, senders, receivers, per_byte, columns, is_sent)
        arrivals = module.deliver(*state, starts, senders, latency, *timed, own_busy, lines[2], own_free)
        module.wait_for_arrivals(*state, *arrivals)
        found.append(np.concatenate([*timed, *arrivals, *state, own_busy, own_free], axis=None))
    assert np.array_equal(*found)
