"""Links were once fitted with a latency for each message. The archive comes from stored/links/make.sh."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import dog_mpi
from dog_mpi.cli import main
from helpers.launch import TESTS


@pytest.mark.parametrize(("folder", "kind"), [("one-host", "within_hosts"), ("three-hosts", "between_hosts")])
def test_a_projection_gives_back_the_exchange_that_was_measured(capsys, folder, kind):
    shutil.unpack_archive(TESTS / "stored/links/0.6.0.zip")
    stored = json.loads(Path(folder, "summary.json").read_text())["communication"]["links"]
    links = dog_mpi.load(folder).summary["communication"]["links"]
    assert links[kind]["measured"] == stored["measured"] and links["suggested"] == stored["suggested"]
    sizes, seconds = np.array([list(one.values()) for one in stored["measured"]]).T
    assert not main(["project", folder, "rounds=1000000", f"data.features={sizes[-1] // 8:.0f}"])
    assert float(re.search(r"(\S+) s in all", capsys.readouterr().out)[1]) == pytest.approx(1e6 * seconds[-1], rel=1e-3)
