"""Link tables and matrices as people publish them: each gives the right times, or a message that names the cause."""

import re
from itertools import combinations, permutations

import numpy as np
import pytest

from dog_mpi import InputError
from helpers.launch import TESTS
from helpers.networks import read_network

CASES = TESTS / "inputs" / "networks"
QUICK = "nodes=3", "regret.static=false", "step.size=0.1"


def milliseconds(path, nodes=3, **keys):
    """The one-way latency for each pair of names, which are in lower case."""
    network = read_network(path, nodes, **keys)
    names, pairs = [name.lower() for name in network.names or map(str, range(nodes))], [*permutations(range(nodes), 2)]
    latency = network.paths(*np.transpose(pairs))[0]
    return {
        (names[i], names[j]): round(1000 * float(seconds), 9) for (i, j), seconds in zip(pairs, latency, strict=True)
    }


@pytest.mark.parametrize(
    ("name", "words", "seconds"),
    [
        ("no-unit", "network.unit=ms", 0.08),
        ("no-unit-matrix", "network.unit=ms", 0.08),
        ("no-unit-matrix", "network.unit=ms network.round_trip=true", 0.04),
        ("blank-diagonal", "", 0.08),
        ("capitals", "", 0.08),
        ("round-trip", "", 0.08),
        ("round-trip", "network.round_trip=false", 0.16),
        ("further-columns", "", 0.08),
        ("measured-pairs", "", 0.2),
    ],
)
def test_the_time_of_a_round(run, name, words, seconds):
    result = run(*QUICK, "rounds=10", f"network.path={CASES / name}.csv", *words.split())
    assert result.summary["seconds"]["simulated"] == pytest.approx(10 * seconds)


@pytest.mark.parametrize(
    ("name", "words", "message"),
    [
        ("no-unit", "", r"latency of 80 has no unit; set network\.unit"),
        ("no-unit", "network.unit=km", r"set network\.unit to ms"),
        ("no-unit-matrix", "", r"set network\.unit"),
        ("mistyped", "", "both 'Oslo' and 'oslo'"),
        ("mistyped", "nodes=4", "both 'Oslo' and 'oslo'"),
        ("further-columns", "nodes=4", "3 nodes in its columns src_region and dst_region.*set nodes=3"),
    ],
)
def test_what_is_in_doubt_is_refused(run, name, words, message):
    with pytest.raises(InputError, match=message):
        run(*QUICK, "rounds=10", f"network.path={CASES / name}.csv", *words.split())


def test_a_graph_too_does_not_take_a_further_column_for_nodes(run):
    with pytest.raises(InputError, match="set nodes=3"):
        run(*QUICK, "nodes=4", topology={"name": "file", "path": CASES / "further-columns.csv"})


def test_a_site_of_the_network_gets_its_own_rows(run, write):
    data = {"path": CASES / "rows-by-site.csv", "split": "column", "split_column": "site"}
    sites = [line.partition(",")[0] for line in data["path"].read_text().splitlines()]
    nodes = run(*QUICK, data=data, network={"path": CASES / "named.csv"}).nodes
    assert dict(zip(nodes["id"], nodes["samples"], strict=True)) == {site: sites.count(site) for site in sites[1:]}
    with pytest.raises(InputError, match=r"give network\.path and data\.split_column the same names"):
        run(*QUICK, data=data, network={"path": write("n.txt", "Oslo Lyon 1ms\nLyon Berne 1ms\n")})


PINGS = """src_provider,src_region,dst_provider,dst_region,min_rtt,avg_rtt,max_rtt,mdev_rtt
one,a,one,a,,,,
one,a,one,b,1,20,99,
one,b,two,c,1,70,99,0.2
one,b,two,c,1,60,99,0.2
two,c,one,a,1,400,999,0.3
"""
TRIANGLES = {
    "pings": (PINGS, {"unit": "ms"}),
    "camel case": (
        "Date,ToSite,FromSite,time_ms,MinLatency(ms),AvgLatency(ms)\nx,b,a,7,1,10\nx,c,b,8,1,30\nx,c,a,9,1,200\n",
        {},
    ),
    "numbered titles": ("site1,tier1,site2,tier2,Ping [ms]\na,x,b,x,20\nb,x,c,x,60\na,x,c,x,400\n", {}),
    "least is no unit": ("from,to,latency_min,latency_mean\na,b,1,10\nb,c,1,30\na,c,1,200\n", {"unit": "ms"}),
    "one way first": ("from,to,rtt_ms,one-way delay in ms\na,b,99,10\nb,c,60,n/a\na,c,,200\n", {}),
    "corner": ("Round-trip time (ms),a,b,c\na,0.1,20,400\nb,20,0.1,60\nc,400,60,0.1\n", {}),
    "other order": ("Source,a,b,c\nC,400,60,\nA,,20,400\nB,20,,60\n", {"unit": "ms", "round_trip": True}),
    "a row is lacking": ("ms,a,b,c\na,,10,200\nb,10,,30\n", {}),
    "lower triangle": (",a,b,c\na\nb,10ms\nc,200ms,30ms\n", {}),
    "no corner": ("a b c\na 0 10 200\nb 10 0 30\nc 200 30 0\n", {"unit": "ms"}),
    "no header": ("a,0,10,200\nb,10,0,30\nc,200,30,0\n", {"unit": "ms"}),
}


@pytest.mark.parametrize("name", TRIANGLES)
def test_published_layouts(write, name):
    text, keys = TRIANGLES[name]
    expected = {("a", "b"): 10, ("b", "c"): 30, ("a", "c"): 200}
    assert milliseconds(write("n.csv", text), **keys) == expected | {(j, i): ms for (i, j), ms in expected.items()}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Round trips in March\n,a,b,c\na,,2,2\nb,2,,2\nc,2,2,\n", r"speaks of round trips; set network\.round_trip"),
        (",Oslo,b,c,d\nOlso,,2,2,2\nb,2,,2,2\nc,2,2,,2\nd,2,2,2,\n", "the row 'Olso' for the column 'Oslo'"),
        (",a,b,c\na,,2,2\nb,2,,timeout\nc,2,2,\n", "line 3: the matrix has 'timeout'"),
        ("a b c\na   1 2\nb 1   3\nc 2 3\n", "line 2: the matrix has 3 columns, and this row has 2"),
        (",a,b,c\na,,2,2\nb,2,,-1\nc,2,2,\n", "b - c: its latency must be a time of at least 0"),
        (",a,b,c\na,,2,2\nb,2,,2\nc,2,2,\nTotal,4,4,4\n", "'Total' sums the matrix up"),
        (";a;b;c\na;;2,5;1.200\nb;2,5;;2\nc;1.200;2;\n", "1.200 may be a decimal or thousands"),
        (";a;b;c\na;;2;1.200\nb;2;;2\nc;1.200;2;\n", "1.200 may be a decimal or thousands"),
        ("from to latency loss\na b 5 0\nb c   0\n", "line 3: spaces cannot show which cell is empty"),
        ("from,to,latency\n", "has no edges$"),
        ("0 80 70\n81 0 60\n71 61 0\n", r"may be a matrix or a list of edges; set network\.format"),
    ],
)
def test_a_table_in_doubt_is_refused(write, text, message):
    with pytest.raises(InputError, match=message):
        milliseconds(write("n.csv", text), unit="ms")


SITES = ["Oslo", "Lyon", "New York", "eu-west-1", "São Paulo", "NA", "East US 2", "Washington, DC"]
ENDS = [("source", "target"), ("from", "to"), ("src_region", "dst_region"), ("Origin", "Destination"), ("u", "v")]
TITLES = [
    "Latencies",
    "Measured in March 2024",
    "Survey 2024",
    "Times from Oslo to Bern and beyond",
    "Table 1, as of today",
]
GAPS = ["", "", "NA", "n/a", "-", "#N/A", "NaN"]


def random_table(random):
    """Its names, the times that it lists, its rows, in which None is an empty cell, and the keys that it needs."""

    def pick(*choices):
        return choices[random.integers(len(choices))]

    count = int(random.integers(3, 7))
    names = [str(name) for name in random.choice(SITES, count, replace=False)]
    layout = pick("links", "links", "bare links", "matrix", "matrix", "bare matrix")
    names = list(map(str, range(count))) if layout == "bare matrix" or random.random() < 0.15 else names
    pairs = [(i, j) for i, j in combinations(range(count), 2) if j == i + 1 or random.random() < 0.7]
    times = {(names[i], names[j]): pick(1, 0.5) * int(random.integers(21, 400)) for i, j in pairs}
    has_title, factor = not layout.startswith("bare"), pick(1, 2)
    place = pick("cells", "key", *["title"] * has_title)
    title = pick("latency", "avg delay") if factor == 1 else pick("rtt", "round trip")
    title += pick("_ms", " (ms)") * (place == "title")
    keys = ({"unit": "ms"} if place == "key" else {}) | ({"round_trip": True} if factor == 2 and not has_title else {})
    cells = {pair: f"{factor * time:g}{'ms' * (place == 'cells')}" for pair, time in times.items()}
    if layout.endswith("matrix"):
        diagonal = pick(None, "0")
        rows = [[diagonal if i == j else cells.get((i, j), cells.get((j, i))) for j in names] for i in names]
        rows = [[title, *names], *([name, *row] for name, row in zip(names, rows, strict=True))] if has_title else rows
    else:
        rows = [[*pair, cell] for pair, cell in cells.items()]
        rows = [[*pick(*ENDS), title, "loss"], *([*row, pick(None, "0")] for row in rows)] if has_title else rows
    return names, times, rows, keys


def as_saved(random, rows):
    """With some delimiter, decimal mark, letter case, title and way to leave a cell empty."""
    delimiter, gap = random.choice([*",,;\t| "]), random.choice(GAPS)
    case, mark = random.choice([str, str.upper, str.lower, str.title]), random.choice([".", ".", ","])

    def cell(text):
        text = gap if text is None else case(text).replace(".", mark if delimiter != "," else ".")
        return f'"{text}"' if delimiter in text or ("," in text and " " in text) else text

    top = [[str(random.choice(TITLES))] + [""] * (len(rows[0]) - 1) * random.integers(2)] * random.integers(2)
    top += [[""] * len(rows[0])] * random.integers(2)
    lines = [*map(delimiter.join, top), *(delimiter.join(map(cell, row)) for row in rows)]
    # Spaces cannot show where an empty cell is.
    causes = ["empty", "for an adjacency list or a matrix"] * (delimiter == " " and not gap)
    return random.choice(["\n", "\r\n"]).join(lines) + "\n", causes


def misreading(seed, write):
    random = np.random.default_rng(seed)
    names, times, rows, keys = random_table(random)
    text, causes = as_saved(random, rows)
    try:
        found = milliseconds(write("n.csv", text), len(names), **keys)
    except InputError as error:
        return None if any(re.search(cause, str(error)) for cause in causes) else f"{text}{error}"
    listed = {pair: time for (i, j), time in times.items() for pair in permutations((i.lower(), j.lower()))}
    routed = dict.fromkeys(permutations(map(str.lower, names), 2), np.inf) | listed
    for k, i, j in permutations(map(str.lower, names), 3):
        routed[i, j] = min(routed[i, j], routed[i, k] + routed[k, j])
    return None if found == routed | listed else f"{text}{found}"


def test_no_table_is_misread_for_its_delimiter_letter_case_title_or_empty_cells(write):
    assert [found for seed in range(600) if (found := misreading(seed, write))] == []


@pytest.mark.parametrize(
    ("header", "row", "refusal"),
    [
        ("date,region,peer,rtt_ms", "2024-01-01,{},160", None),
        ("probe,region,peer,rtt_ms", "first,{},160", None),
        ("src,dst,pings,latency_ms", "{},10,80", None),
        ("src,dst,pings,min,avg,max", "{},10,150,160,170", "cannot tell what 'pings' holds"),
        ("src,dst,avg_ms,distance_km", "{},160,900", "cannot tell what 'avg_ms' holds"),
        ("src,dst,avg,distance_km", "{},160,900", "no column .* was read as times"),
        ("src,dst,rtt_ms", "{0},160\n{0},0", "a time of 0 beside others"),
    ],
)
def test_further_columns_and_rows_of_a_log_of_pings(write, header, row, refusal):
    path = write("n.csv", "\n".join([header, *map(row.format, ("Oslo,Bern", "Bern,Rome", "Oslo,Rome"))]))
    if refusal:
        with pytest.raises(InputError, match=refusal):
            milliseconds(path, unit="ms", round_trip=True)
    else:
        assert milliseconds(path) == dict.fromkeys(permutations(["oslo", "bern", "rome"], 2), 80)
