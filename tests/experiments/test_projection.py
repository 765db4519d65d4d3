"""`project` against what real jobs sent, and against times worked out message by message."""

import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import dog_mpi
from dog_mpi.cli import main
from dog_mpi.experiments.projection.split_mean import SplitMean
from dog_mpi.simulated_time.fit import Link, described_link, fit_link
from dog_mpi.simulated_time.ranks import Cluster, seconds_of_exchanges
from dog_mpi.support.units import in_bytes
from helpers.launch import TESTS, cli

LATENCY, BANDWIDTH = 1e-3, 8e4
RING = "nodes=4", "rounds=60", "regret.static=false"
PLUGIN = """
import dog_mpi

class Further(dog_mpi.Algorithm):
    "Models in every round, and rows of three times their width, in float32, in every third."

    def __init__(self, models, gossip):
        super().__init__(models, gossip)
        self.wide = gossip.open(3 * models.shape[1], codec="float32")

    def learn(self, gradient, step):
        self.gossip.send(self.models)
        self.gossip.mix(self.models, gradient, step)
        if self.context.round % 3 == 0:
            self.wide.send(rows := self.models.repeat(3, axis=1))
            self.wide.mix(rows)
"""


@pytest.fixture
def project(capsys):
    """The seconds, and the line of bytes."""

    def printed(folder, *words, latency=LATENCY):
        assert not main(["project", *map(str, [folder, *words, "--latency", latency, "--bandwidth", BANDWIDTH])])
        text = capsys.readouterr().out
        return float(re.search(r"(\S+) s in all", text)[1]), re.search(r"between ranks +(.*)", text)[1]

    return printed


def about(seconds):
    return pytest.approx(seconds, rel=1e-3)


def on_a_ring(row_bytes):
    return LATENCY + 2 * row_bytes / BANDWIDTH


def test_further_channels_have_their_own_width_codec_and_schedule(run, write, project, capsys):
    further = f"algorithm={write('mine.py', PLUGIN)}:Further"
    ran, expected = run(*RING, further), 60 * on_a_ring(80) + 20 * on_a_ring(120)
    sent = ran.summary["communication"]["model_bytes"]
    assert project(ran.folder) == project(run(*RING).folder, further) == (about(expected), in_bytes(sent))
    wider = project(ran.folder, "nodes=50", "data.features=100", "gossip.codec=float16", "gossip.steps=2")
    assert wider[0] == about(120 * on_a_ring(200) + 40 * on_a_ring(1200))
    main(["graph", "nodes=4", further])
    assert f"{sent // 60} bytes in" in capsys.readouterr().out


@pytest.mark.parametrize(
    "words",
    [
        ["algorithm=released_plugins:Twice", "gossip.every=7", "gossip.steps=3"],
        ["algorithm=noloco", "algorithm.options.period=7", "gossip.steps=2"],
        ["algorithm=released_plugins:EveryTenth", "topology=one-peer-exponential"],
        ["algorithm=ad-ftgl", "algorithm.options.block=20"],
        ["algorithm=plugins_for_tests:TwoChannels"],
        ["faults.link_failure=0.5"],
    ],
    ids=lambda words: words[0],
)
def test_a_runs_own_setting_projects_to_what_it_sent(run, project, words):
    """With a rank for each node, every message is one between ranks."""
    ran = run(*RING, *words)
    size, unit = project(ran.folder)[1].partition(",")[0].split()
    assert (float(size), unit) == (pytest.approx(ran.summary["communication"]["model_bytes"] / 1e3, rel=0.01), "kB")


@pytest.mark.launcher
def test_event_sends_what_it_sent_and_always_waits_for_headers(project):
    cli(2, "nodes=2", "rounds=60", "regret.static=false", "algorithm=event", "gossip.every=2", "--out", "run")
    counted = dog_mpi.load("run").summary["communication"]
    sends = counted["mpi"]["models"]["messages"] / 2
    assert 0 < sends < 25
    headers, rows = 30 * (LATENCY + 1 / BANDWIDTH), 30 * LATENCY + sends * 80 / BANDWIDTH
    sizes = f"{in_bytes(counted['mpi_model_bytes'])}, and {in_bytes(counted['header_bytes'])} of headers"
    assert project("run") == (about(headers + rows), sizes)
    assert project("run", "gossip.delay=100")[0] == about(headers + LATENCY + sends * 80 / BANDWIDTH)


def simulated(rounds, every, steps, delay, latency, on_the_wire):
    """When the last exchange arrives, on a link that carries one at a time."""
    now, link_free, flights = 0.0, 0.0, [[] for _ in range(steps)]
    for round in range(every, rounds + 1, every):
        for own in flights:
            link_free = max(now, link_free) + on_the_wire
            own.append((round, link_free + latency))
            if own[0][0] <= round - delay:
                now = max(now, own.pop(0)[1])
    return link_free + latency


@pytest.mark.parametrize(("every", "steps", "delay"), [(1, 1, 0), (1, 1, 3), (1, 1, 100), (4, 1, 5), (2, 3, 2)])
def test_delay_hides_latency_but_not_bandwidth(run, project, every, steps, delay):
    keys = f"gossip.every={every}", f"gossip.steps={steps}", f"gossip.delay={delay}"
    seconds, _ = project(run("nodes=2", "rounds=2", "regret.static=false").folder, "rounds=8000", *keys, latency=0.02)
    assert seconds == pytest.approx(simulated(8000, every, steps, delay, 0.02, 80 / BANDWIDTH), rel=0.005)


@pytest.mark.parametrize("algorithm", ["diloco", "noloco"])
def test_an_algorithms_own_period(run, project, algorithm):
    words = f"algorithm={algorithm}", "algorithm.options.period=16"
    seconds = about(62 * (2 * LATENCY + 6 * 80 / BANDWIDTH if algorithm == "diloco" else on_a_ring(80)))
    expected = seconds, in_bytes(62 * 80 * (6 if algorithm == "diloco" else 8))
    assert project(run(*RING, *words).folder, "rounds=1000") == expected
    assert project(run(*RING).folder, *words, "rounds=1000") == expected


def test_the_mean_with_and_without_a_codec(run, project):
    folder, message = run(*RING, "algorithm=cog").folder, LATENCY + 40 / BANDWIDTH
    assert project(folder, "nodes=8") == (about(60 * 3 * (LATENCY + 80 / BANDWIDTH)), in_bytes(60 * 14 * 80))
    halves_and_back = 2 * sum(LATENCY + 8000 / parts / BANDWIDTH for parts in (2, 4, 8))
    assert project(folder, "nodes=8", "data.features=1000")[0] == about(60 * halves_and_back)
    assert project(folder, "--ranks", 1)[0] == project(folder, "--ranks", 1, "gossip.codec=float32")[0] == 0
    assert project(folder, "nodes=8", "gossip.codec=float32")[0] == about(
        60 * (LATENCY + 7 * 40 / BANDWIDTH + 3 * message)
    )


@pytest.mark.parametrize("width", [100, 3 * 4096 + 5, 50_000])
def test_a_split_mean_against_its_listed_messages(width):
    hosted, hosts, links = [2, 1, 3, 1, 1], np.array([0, 0, 0, 1, 1]), (Link(1e-5, 1e8), Link(1e-3, 1e6))
    count = max(1, min(5, width // 4096))
    shares = [4 * (width * (rank + 1) // count - width * rank // count) for rank in range(count)]
    up = [(a, b, hosted[a] * share) for a in range(5) for b, share in enumerate(shares) if a != b]
    down = [(b, a, shares[b]) for a, b, _ in up]
    mean = SplitMean(SimpleNamespace(hosts=hosts, owners=np.repeat(range(5), hosted)), 4 * width, 4)
    kinds = [[size for a, b, size in up + down if hosts[a] ^ hosts[b] == crosses] for crosses in (0, 1)]
    assert mean.between_ranks().tolist() == [list(map(len, kinds)), list(map(sum, kinds))]
    for cluster in (Cluster(hosts, *links), Cluster(hosts, *links[::-1])):
        each_step = (seconds_of_exchanges(cluster, [np.array(step)], 1, 1) for step in (up, down))
        assert mean.seconds(cluster) == about(sum(each_step))


def on_line(graph, rank, hosts, within, between):
    """The seconds for all that a rank sends, with rows of one byte."""
    own = sum(rows for a, b, rows in graph if a == rank and hosts[a] == hosts[b])
    outward = [(a, rows) for a, b, rows in graph if hosts[a] == hosts[rank] != hosts[b]]
    shared = sum(rows for _, rows in outward) if rank in dict(outward) else 0
    return max(own / within.bytes_per_second, shared / between.bytes_per_second)


def one_by_one(hosts, within, between, graphs, row_bytes, exchanges):
    """Every exchange, message by message, by the rules of docs/simulated-time.md. The graphs are symmetric."""
    ranks, links = range(len(hosts)), {}
    times, sending, receiving = ([0.0] * len(hosts) for _ in range(3))
    lines = [[row_bytes * on_line(graph, rank, hosts, within, between) for rank in ranks] for graph in graphs]
    for number in range(exchanges):
        graph, line, arrivals = graphs[number % len(graphs)], lines[number % len(graphs)], list(times)
        for rank in {a for a, _, _ in graph}:
            sending[rank] = max(sending[rank], times[rank]) + line[rank]
            receiving[rank] = max(receiving[rank], min(times[a] for a, b, _ in graph if b == rank)) + line[rank]
        for a, b, _ in graph:
            links[a, b] = max(max(times[a], links.get((a, b), 0)) + max(line[a], line[b]), sending[a], receiving[b])
            arrivals[b] = max(arrivals[b], links[a, b] + (within if hosts[a] == hosts[b] else between).latency_seconds)
        times = arrivals
    return max(times)


@pytest.mark.parametrize("seed", range(6))
def test_the_pace_of_the_first_exchanges_holds_for_all(seed):
    random, ranks, graphs = np.random.default_rng(seed), 7, []
    hosts, within, between = (
        np.sort(random.integers(3, size=ranks)),
        Link(1e-6, 1e9),
        Link(5e-6, 10 ** random.uniform(7, 10)),
    )
    for _ in range(1 + seed % 3):
        rows = np.triu(random.integers(1, 5, (ranks, ranks)) * (random.random((ranks, ranks)) < 0.3), 1)
        graphs.append([(a, b, count) for (a, b), count in np.ndenumerate(rows + rows.T) if count])
    found = seconds_of_exchanges(Cluster(hosts, within, between), list(map(np.array, graphs)), 800, 301)
    assert found == pytest.approx(one_by_one(hosts, within, between, graphs, 800, 301), rel=0.002)


def test_a_hosts_ranks_share_its_line(run, capsys):
    """On a complete graph, each of a host's 4 ranks sends 3 messages within it, and 8 to the two other hosts."""
    folder = run(*RING, "topology=complete").folder
    summary = json.loads((folder / "summary.json").read_text())

    def measured(latency, rate):
        points = [{"message_bytes": size, "exchange_seconds": latency + 2 * size / rate} for size in (8, 800, 80_000)]
        return described_link(points, 2, 80)

    def printed(*words, **kinds):
        summary["communication"]["links"] = {"within_hosts": None, "between_hosts": None, "ranks_per_host": 4} | kinds
        (folder / "summary.json").write_text(json.dumps(summary))
        assert not main(["project", str(folder), "nodes=12", "rounds=10000000", *words])
        return capsys.readouterr().out

    fast, slow = measured(1e-6, 1e9), measured(1e-5, 1e7)
    text = printed(within_hosts=fast, between_hosts=slow)
    assert f"{1e7 * (1e-5 + 32 * 80 / 1e7):.4g} s in all" in text and "12 ranks of 3 hosts" in text
    assert re.search(f"between hosts +{in_bytes(1e7 * 96 * 80)}", text) and "measured only" not in text
    text = printed("--ranks-per-host", "12", within_hosts=fast, between_hosts=slow)
    assert f"{1e7 * (1e-6 + 11 * 80 / 1e9):.4g} s in all" in text and "between hosts:" not in text
    text = printed("--ranks-per-host", "4", "--latency", "1ms", within_hosts=fast, between_hosts=slow)
    assert f"{1e7 * (1e-3 + 32 * 80 / 1e7):.4g} s in all" in text and "within hosts: a latency of 1 us" in text
    text = printed(within_hosts=fast)
    assert f"{1e7 * (1e-6 + 11 * 80 / 1e9):.4g} s in all" in text and "measured only within hosts" in text
    assert "24 nodes on 12 ranks" in printed("nodes=null", "nodes_per_rank=2", "--ranks", "12", within_hosts=fast)


def test_graph_gives_the_bytes_between_hosts(capsys):
    assert not main(["graph", "nodes_per_rank=2", "--ranks", "6", "--ranks-per-host", "2"])
    text = capsys.readouterr().out
    assert (
        "12 nodes" in text and "960 bytes each round, on 6 ranks" in text and "480 bytes each round, on 3 hosts" in text
    )
    for words in (["nodes_per_rank=2"], ["--ranks", "0"], ["--ranks-per-host", "0"]):
        assert main(["graph", *words]) == 2 and "--ranks" in capsys.readouterr().err


def test_flags_take_units_and_network_keys_are_said_to_be_ignored(run, write, capsys):
    folder = str(run(*RING, "network.compute=[1,1,1,2]").folder)  # The list would not fit the 9 nodes below.
    units = "--latency", "1ms", "--bandwidth", "640kbit/s"
    assert not main(["project", folder, "nodes=9", "network.latency=1s", *units])
    text = capsys.readouterr().out
    assert f"{60 * on_a_ring(80):.4g} s in all" in text and "ignores network.latency, network.compute;" in text
    path = write("network.csv", "source,target,latency\n0,1,1ms\n1,2,1ms\n2,3,1ms\n")
    assert not main(["project", folder, "topology=spanning-tree", f"network.path={path}", *units[:3], "inf"])
    assert "only to build the spanning tree" in capsys.readouterr().out
    for flags, cause in [
        (["--latency", "5MB/s", "--bandwidth", "5MB/s"], "--latency must be a number"),
        (["--latency=-1ms", "--bandwidth", "5MB/s"], "--latency must be at least 0"),
        ([], "project ignores network.compute"),
    ]:
        assert main(["project", folder, *flags]) and cause in capsys.readouterr().err


@pytest.mark.parametrize("features", [8, 1000])
def test_the_suggested_values_give_back_the_measured_exchanges(run, features):
    """On lines of 2 MB/s, with a latency of 20 ms that a handshake doubles for all but the smallest messages."""

    def exchange(size):
        return 0.02 * (1 + (size > 128)) + 3 * size / 2e6

    measured = [{"message_bytes": 8**power, "exchange_seconds": exchange(8**power)} for power in range(1, 7)]
    latency, rate = fit_link(measured, 3, 8 * features)
    words = f"network.latency={latency}", f"network.access={rate}", "network.compute=5ms"
    ran = run(*RING, "topology=complete", "algorithm=dog-atc", f"data.features={features}", *words)
    assert ran.summary["seconds"]["simulated"] == pytest.approx(60 * (0.005 + exchange(8 * features)), rel=0.002)


@pytest.mark.parametrize("archive", sorted(TESTS.glob("stored/*.zip")), ids=lambda path: path.name)
def test_runs_of_earlier_releases(project, capsys, archive):
    shutil.unpack_archive(archive)
    sent = dog_mpi.load("finished").summary["communication"]["mpi_model_bytes"]
    assert project("finished", "--ranks", 2) == (about(15 * (LATENCY + 2 * 32 / BANDWIDTH)), in_bytes(sent))
    assert project("finished", "gossip.delay=1")[0] == about(simulated(15, 1, 1, 1, LATENCY, 2 * 32 / BANDWIDTH))
    main(["project", "finished", "--latency", "1e-3", "--bandwidth", "8e4"])
    assert ("as in the run" in capsys.readouterr().out) == (archive.name != "1.zip")  # 0.1.0 did not count sends.
