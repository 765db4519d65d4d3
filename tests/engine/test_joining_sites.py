"""Sites that join, leave or change places between a run and the one that starts from it."""

import json
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dog_mpi
import oracle
from dog_mpi import InputError
from dog_mpi.cli import main
from dog_mpi.learning.algorithms import ALGORITHMS
from helpers import cases
from helpers.launch import mpirun

FILES, RAW, STILL = "data.path={node}.csv", "data.standardize=false", "step.size=1e-300"
ROWS, STEP = 24, 0.1


def table(site, day=0):
    random = np.random.default_rng([day, *str(site).encode()])
    features = random.normal(np.random.default_rng(list(str(site).encode())).normal(size=2), 1, (ROWS, 2))
    return pd.DataFrame(features, columns=["a", "b"]).assign(
        label=np.sign(features @ [1, -1] + random.normal(size=ROWS))
    )


def write_sites(sites, day=0):
    for path in Path().glob("*.csv"):
        path.unlink()
    for site in sites:
        table(site, day).to_csv(f"{site}.csv", index=False)


def write_column(sites, day=0):
    pd.concat(table(site, day).assign(site=site) for site in sites).to_csv("all.csv", index=False)
    return "data={path: all.csv, split: column, split_column: site}"


def named(sites):
    return f"data.sites={list(sites)}"


def in_order(sites):
    nx.write_gml(nx.path_graph(sites), f"{sites}.gml")
    return "topology.name=file", f"topology.path={sites}.gml"


def first_models(earlier, before, now, graph):
    """New sites take the mean of their neighbours that are one link nearer to an earlier site."""
    models = {node: earlier[before.index(site)] for node, site in enumerate(now) if site in before}
    for node, distance in sorted(
        nx.multi_source_dijkstra_path_length(graph, set(models)).items(), key=lambda at: at[1]
    ):
        if distance:
            depths = nx.multi_source_dijkstra_path_length(graph, {at for at, site in enumerate(now) if site in before})
            models[node] = np.mean([models[other] for other in graph[node] if depths[other] < distance], axis=0)
    return np.array([models.get(node, 0 * earlier[0]) for node in range(len(now))])


def after_a_day(models, sites, graph):
    rows = np.array([table(site, 1).assign(one=1.0)[["a", "b", "one", "label"]] for site in sites])
    for features, labels in zip(rows[..., :3].swapaxes(0, 1), rows[..., 3].T, strict=True):
        slopes = -labels / (1 + np.exp(labels * (models * features).sum(axis=1)))
        models = oracle.metropolis(graph) @ models - STEP * (slopes[:, None] * features + oracle.L2 * models)
    return models


@pytest.fixture
def monday(run):
    write_sites(range(4))
    return run(FILES, RAW, "algorithm=local")


def test_a_further_file_joins_without_a_key(run, monday):
    write_sites(range(5), 1)
    later, ring = run(FILES, f"step.size={STEP}", start_from=monday.folder), nx.cycle_graph(5)
    start = np.vstack([monday.models, monday.models[[0, 3]].mean(axis=0)])
    np.testing.assert_allclose(later.models, after_a_day(start, range(5), ring), atol=1e-12)
    assert any(note.endswith("these sites joined: 4") for note in later.summary["notes"])


def test_any_sites_on_any_graph_go_on_as_the_oracle_does(run, monday):
    @given(st.lists(st.integers(0, 9), min_size=2, max_size=8, unique=True).filter(lambda now: min(now) < 4), st.data())
    def check(now, data):
        graph = nx.gnp_random_graph(len(now), 0.3, data.draw(st.integers(0, 99)))
        write_sites(now, 1)
        later = run(FILES, named(now), f"step.size={STEP}", start_from=monday.folder, topology=graph)
        start = first_models(monday.models, [0, 1, 2, 3], now, graph)
        np.testing.assert_allclose(later.models, after_a_day(start, now, graph), atol=1e-12)

    check()


def test_a_site_in_the_middle_leaves_only_by_name(run, monday):
    write_sites([0, 2, 3], 1)
    with pytest.raises(InputError, match=r"1\.csv.*list the others in data\.sites"):
        run(FILES, start_from=monday.folder)
    words = FILES, named([0, 2, 3]), STILL, "algorithm=local"
    later = run(*words, "output.predictions=out/{node}.csv", "data.test={node}.csv", start_from=monday.folder)
    assert np.array_equal(later.models, monday.models[[0, 2, 3]]) and later.nodes["site"].tolist() == ["0", "2", "3"]
    assert sorted(path.name for path in Path("out").glob("*.csv")) == ["0.csv", "2.csv", "3.csv"]
    rows = table(2)[["a", "b"]]
    assert np.array_equal(later.scores(rows, node=2), monday.scores(rows, node=2))
    with pytest.raises(InputError, match="there is no site 1"):
        later.predict(rows, node=1)
    write_sites(range(3), 1)  # As if they had been numbered anew.
    for earlier in (monday, later):
        with pytest.raises(InputError, match=r"List this run's sites in data\.sites"):
            run(FILES, "nodes=3", start_from=earlier.folder)


def test_tables_and_streams_need_names_where_their_order_may_have_changed(run):
    first = run(RAW, "algorithm=local", data=[table(site) for site in range(3)])
    tables = [table(site, 1) for site in (0, 7, 1, 2)]
    with pytest.raises(InputError, match=r"a list of tables.*data\.sites"):
        run(data=tables, start_from=first.folder)
    later = run(named([0, 7, 1, 2]), STILL, "algorithm=local", data=tables, start_from=first.folder)
    np.testing.assert_allclose(later.models, np.insert(first.models, 1, 0, axis=0), atol=1e-200)

    def stream(site):
        return [([float(site)], 1)] * ROWS

    first = run("nodes=3", "algorithm=local", "step.size=0.1", data=stream)
    assert np.array_equal(
        run(named([2, 1]), "algorithm=local", "step.size=0.1", data=stream).models, first.models[:0:-1]
    )
    with pytest.raises(InputError, match="which have left"):
        run("nodes=2", data=stream, start_from=first.folder)


@pytest.mark.parametrize(
    ("now", "key"), [("ACD", "nodes=3"), ("ABCDE", "nodes=5"), ("ABCE", "data.sites=[E,C,B,A]"), ("ABD", "nodes=3")]
)
def test_the_values_of_a_split_column_are_the_names(run, now, key):
    before, now = list("ACDE"), list("ECBA" if "sites" in key else now)
    first = run(write_column(before), "nodes=4", RAW, "algorithm=local")
    later = run(write_column(now, 1), key, f"step.size={STEP}", start_from=first.folder)
    ring = nx.cycle_graph(len(now))
    assert later.nodes["site"].tolist() == now
    np.testing.assert_allclose(later.models, after_a_day(first_models(first.models, before, now, ring), now, ring))


def test_a_site_keeps_its_model_when_the_graph_lists_the_names_in_another_order(run):
    words = write_column("ABC"), "nodes=3", STILL, "gossip.every=1000"
    first = run(*words[:2], "gossip.every=1000", *in_order("BCA"))
    later = run(*words, *in_order("ABC"), start_from=first.folder)
    np.testing.assert_allclose(later.models, first.models[[2, 0, 1]])


@pytest.mark.slow
def test_a_report_calls_the_sites_by_their_names(run):
    folder = run(write_column(["Bern", "Oslo"]), "nodes=2").folder
    assert not main(["report", str(folder)])
    assert "Oslo" in (folder / "report/report.html").read_text()


def test_what_is_ambiguous_is_refused(run):
    two_each = run(write_column("ABCD"), "nodes=2")
    with pytest.raises(InputError, match="in other groups"):
        run(write_column("ABCD"), "nodes=3", start_from=two_each.folder)
    write_sites(range(4))
    with pytest.raises(InputError, match=r"by data\.split_column, and this run does by number"):
        run(FILES, start_from=two_each.folder)
    first = run(FILES, topology=nx.path_graph("ABCD"))
    with pytest.raises(InputError, match="had other numbers"):
        run(FILES, start_from=first.folder, topology=nx.path_graph("ACDE"))
    write_sites("xy")
    with pytest.raises(InputError, match="none of this run's sites"):
        run(FILES, named("xy"), start_from=first.folder)
    with pytest.raises(InputError, match="order of the nodes, which are y, x"):
        run(FILES, named("xy"), *in_order("yx"))
    for words in ([FILES, named("xx")], [FILES, named("xy"), "nodes=3"], [named("xy")]):
        with pytest.raises(InputError, match=r"^data\.sites"):
            run(*words)


def test_each_site_keeps_its_own_scaling_and_a_new_one_fits_its_own(run):
    write_sites(range(3))
    first = run(FILES, "data.standardize=node")
    write_sites([2, 5, 0], 1)
    later, rows = run(FILES, named([2, 5, 0]), start_from=first.folder), table(9)[["a", "b"]]
    for site, day in {2: 0, 5: 1, 0: 0}.items():
        own = table(site, day)[["a", "b"]]
        np.testing.assert_allclose(later.scaled(rows, node=site)[:, :2], (rows - own.mean()) / own.std())
    with pytest.raises(InputError, match=r"node 1 has joined, but under privacy\.epsilon"):
        run(FILES, named([2, 5, 0]), "privacy.epsilon=1", start_from=first.folder)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_no_algorithm_carries_its_state_to_other_nodes(run, algorithm):
    """The run is as one that another algorithm has handed the same models."""
    words = FILES, "step.size=0.05", *cases.named(algorithm)
    write_sites(range(4))
    first = run(*words)
    copy = run(
        FILES,
        STILL,
        "algorithm=" + ("dog" if algorithm == "local" else "local"),
        "topology=disconnected",
        start_from=first.folder,
    )
    (copy.folder / "summary.json").write_text(json.dumps(copy.summary | {"earlier_rounds": 0}))  # The same clock.
    write_sites([0, 4, 2, 3], 1)
    later, expected = (run(*words, named([0, 4, 2, 3]), start_from=one.folder) for one in (first, copy))
    np.testing.assert_allclose(later.models, expected.models, atol=1e-12)
    assert algorithm != "cog" or (later.models == later.models[0]).all()


@pytest.mark.parametrize(("key", "givers"), [("topology=ring", [3]), ("topology=random-matching", [2, 3])])
def test_a_liar_is_followed_by_name_and_gives_no_model(run, key, givers):
    write_sites(range(4))
    first = run(FILES, "gossip.every=1000", "liars.nodes=[1]", "liars.attack=labels")
    write_sites([2, 1, 4, 3], 1)
    later = run(FILES, named([2, 1, 4, 3]), key, STILL, "gossip.every=1000", start_from=first.folder)
    np.testing.assert_allclose(later.models[2], first.models[givers].mean(axis=0))


def test_under_privacy_a_site_that_moves_is_not_taken_to_have_new_rows(run):
    write_sites(range(3))
    words = FILES, RAW, "privacy.epsilon=1"
    first = run(*words)
    for sites in ([1, 2, 0], [0, 2]):
        later = run(*words, named(sites), start_from=first.folder)
        assert later.summary["privacy"]["epsilon"] == pytest.approx(1.465, abs=0.05)


def test_module_buffers_stay_with_their_sites(run):
    pytest.importorskip("torch")
    write_sites(range(3))
    words = FILES, "model=modules_for_tests:regularised", "data.batch=8", "algorithm=local"
    first = run(*words)
    write_sites([2, 0, 5], 1)
    later, same = (run(*words, named(sites), STILL, start_from=first.folder) for sites in ([2, 0, 5], [2, 0]))
    assert np.array_equal(later.buffers[:2], same.buffers) and np.allclose(later.models[:2], first.models[[2, 0]])
    assert later.buffers.max(axis=1).tolist() == [6, 6, 3]  # The batches that each has counted.


ON_RANKS = """
import sys, dog_mpi
for number, keys in enumerate(sys.argv[1:]):
    dog_mpi.run(None, *keys.split(), out=f"spread-{number}", progress=False)
"""


@pytest.mark.launcher
def test_three_ranks_give_the_same_bits(run):
    """One rank hosts only new sites, and the earlier run is read from files of other ranks."""
    write_sites(range(9))
    first = f"{FILES} nodes=4 data.standardize=node model=mlp model.hidden=[3] loss=softmax"
    later = first.replace("nodes=4", "data.sites=[3,4,5,6,7,8,0,1] start_from=spread-0 data.classes=[-1,5,1]")
    others = "seed=0", "algorithm=cog", "topology=one-peer-exponential", "topology=random-matching", "algorithm=local"
    cases = [first, *(f"{later} {key}" for key in others)]
    mpirun(3, sys.executable, "-c", ON_RANKS, *cases)
    for number, keys in enumerate(cases):
        assert np.array_equal(run(*keys.split()).models, dog_mpi.load(f"spread-{number}").models)


def test_a_split_column_of_other_numbers_than_the_files_had_is_not_matched_by_its_order(run):
    write_sites(range(4))
    first, words = run(FILES, RAW), ("data.path=all.csv", "data.split=column", "data.split_column=site", RAW, STILL)
    pd.concat(table(site, 1).assign(site=site) for site in (0, 2, 3, 4)).to_csv("all.csv", index=False)
    with pytest.raises(InputError, match=r"data\.sites"):
        run(*words, f"start_from={first.folder}")
    second = run(*words, f"start_from={first.folder}", "data.sites=[0,2,3,4]", "algorithm=local")
    np.testing.assert_allclose(second.models[:3], first.models[[0, 2, 3]])
