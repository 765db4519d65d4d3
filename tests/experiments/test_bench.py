"""The `bench` command, and the fit of a link. tests/ranks/test_bench.py has the graphs and the statistics."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dog_mpi import InputError
from dog_mpi.experiments.bench.sizes import read_sizes
from dog_mpi.simulated_time.fit import fit_link
from helpers.hosts import cluster
from helpers.launch import cli, only_message

SIZES = [8 * 4**power for power in range(10)]


def measured(seconds):
    return [{"message_bytes": size, "exchange_seconds": each} for size, each in zip(SIZES, seconds, strict=True)]


def test_sizes():
    assert read_sizes("8:4MB") == [2**power for power in range(3, 22)] + [4_000_000]
    assert read_sizes("1KiB:4KiB,80,1.5kB,1024") == [80, 1024, 1500, 2048, 4096]
    for text in ("", "8:", "64:8", "0", "-8", "1.5", "4mb", "3GB", "1e999", "8:16:32", "nan"):
        with pytest.raises(InputError, match="--sizes"):
            read_sizes(text)


@given(st.floats(-7, 0), st.floats(4, 11), st.integers(1, 50), st.integers(1, 10**8))
def test_a_straight_line_is_recovered(log_latency, log_rate, messages, message_bytes):
    rate = 10**log_rate
    latency = max(10**log_latency, 8 * messages / rate)  # No packet's header is shorter than the smallest message.
    points = measured([latency + messages * size / rate for size in SIZES])
    assert fit_link(points, messages, message_bytes) == pytest.approx((latency, rate), rel=1e-4)


@given(st.lists(st.floats(1e-7, 10), min_size=len(SIZES), max_size=len(SIZES)), st.sampled_from(range(len(SIZES))))
def test_any_curve_is_met_at_the_size_that_matters(seconds, place):
    latency, rate = fit_link(measured(seconds), 3, SIZES[place])
    assert latency > 0 and rate > 0 and latency + 3 * SIZES[place] / rate == pytest.approx(min(seconds[place:]))


@pytest.mark.launcher
@pytest.mark.slow
def test_the_command():
    printed = cli(2, "bench", "nodes_per_rank=3", "--sizes", "8:100", "--out", "new/folder").stdout
    table = pd.read_csv("new/folder/bench.csv")
    assert set(table["message_bytes"]) == {8, 16, 32, 64, 100} and "bench: 6 nodes on 2 ranks of 1 host" in printed
    shown = [line.replace(",", "").split() for line in re.findall(r"(?m)^ +\d.*(?=%$)", printed)]
    columns = "message_bytes", "min_seconds", "mean_seconds", "max_seconds", "p99_seconds", "overlap"
    expected = table[list(columns)].to_numpy() * [1, 1e6, 1e6, 1e6, 1e6, 100]
    assert (abs(np.array(shown, dtype=float) - expected) <= [0, 0.01, 0.01, 0.01, 0.01, 0.51]).all()
    assert json.loads(Path("new/folder/bench.json").read_text())["links"]["suggested"] in printed
    assert sorted(path.name for path in Path("new/folder").iterdir()) == [
        f"bench.{suffix}" for suffix in ("csv", "json", "pdf", "png")
    ]
    assert b"/Type3" not in Path("new/folder/bench.pdf").read_bytes()
    assert "two or more" in only_message(cli(None, "bench", status=2))
    assert "no size" in only_message(cli(2, "bench", "--sizes", "8:lots", status=2)) and not Path("runs").exists()


@pytest.mark.cluster
def test_the_cap_of_a_line_that_two_ranks_share_is_found(tmp_path):
    """Loosely, since the ranks may wait for cores as well. A rate for each rank would be half of the cap."""
    with cluster(2, tmp_path) as hosts:
        hosts.cap(500_000)
        cli(4, "bench", "--sizes", "8", "--out", "out", **hosts.options)
    links = json.loads(Path("out/bench.json").read_text())["links"]
    assert 0.7 * 500_000 < links["between_hosts"]["bytes_per_second"] < 1.1 * 500_000
    assert (
        links["within_hosts"]["measured"][-1]["message_bytes"] > links["between_hosts"]["measured"][-1]["message_bytes"]
    )
