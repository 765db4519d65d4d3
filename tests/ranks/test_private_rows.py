"""Under privacy, one row of one site changes nothing that a neighbour sees, but for the noisy models."""

import pickle
import re
import shutil
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI

import dog_mpi
from conftest import meet

pytestmark = pytest.mark.mpi(min_size=3)
WORLD = MPI.COMM_WORLD
ROWS = 70  # Enough for the losses to be told, and the held-out scores too.


class Listener:
    """Passes every call on to the real communicator, and keeps its buffers, which in the end hold what was received."""

    def __init__(self, real, calls):
        self._real, self._calls = real, calls

    def __getattr__(self, name):
        member = getattr(self._real, name)

        def call(*arguments, **options):
            self._calls.append((name, list(buffers_in(arguments))))
            result = member(*arguments, **options)
            if name == "Idup":
                return Listener(result[0], self._calls), result[1]
            return Listener(result, self._calls) if isinstance(result, MPI.Comm) else result

        return call if callable(member) else member


def buffers_in(value):
    if isinstance(value, list | tuple):
        for part in value:
            yield from buffers_in(part)
    elif isinstance(value, np.ndarray | bytes | bytearray):
        yield value


def without(message, model):
    """A pickle is opened, and this model in it is blanked."""

    def blanked(value):
        if isinstance(value, np.ndarray):
            return "model" if value.shape == model.shape and np.allclose(value, model) else value.tobytes()
        return tuple(map(blanked, value)) if isinstance(value, tuple) else pickle.dumps(value)

    return blanked(pickle.loads(message)) if message.startswith(b"\x80") and b"numpy" in message else message


def observed(sites, keys):
    """This rank's calls with their sizes, all that is broadcast or agreed, and what the run's folder tells."""
    if WORLD.rank == 0:
        shutil.rmtree("run", ignore_errors=True)
        for node, lines in enumerate(sites):
            Path(f"site-{node}").write_text("\n".join(lines))
    meet()
    calls, keys = [], keys | {"data.path": "site-{node}", "data.standardize": False, "gossip.persistent": False}
    result = dog_mpi.run(keys | {"privacy.epsilon": 2}, comm=Listener(WORLD, calls), out="run", progress=False)
    sizes = [(name, [len(bytes(buffer)) for buffer in buffers]) for name, buffers in calls if name != "Iprobe"]
    heard = [b"".join(map(bytes, own)) for name, own in calls if name.startswith(("Ibcast", "Iallreduce", "Iscatter"))]
    heard = [re.sub(rb"dog_mpi-\w{16}", b"", message) for message in heard]  # A random name for temporary files.
    if keys["privacy.report_losses"]:  # Each site scores the mean of the noisy models too, so that is broadcast.
        heard = [without(message, result.models.mean(axis=0)) for message in heard]
        assert heard.count("model") == ("data.validation" in keys)
    told = [result.feature_names, str(result.rounds["samples"].tolist()), result.summary["privacy"]]
    if not keys["privacy.report_losses"]:
        told += [result.summary["data"] | {"fingerprint": None}, result.summary["notes"]]
        told += [Path("run", name).read_text() for name in ("nodes.csv", "preparation.json")]
    meet()
    return sizes, heard, told


def table(random, labels):
    """`id` has distinct values, and `time` rises. Only one row at each site has the last label."""
    rows = [
        f"{row},{row},{random.normal():.2f},u,{labels[min(row, 1) if row < ROWS - 1 else -1]}" for row in range(ROWS)
    ]
    return ["id,time,x,kind,label", *rows]


def indexed(random, labels):
    return [f"{labels[row % 2]} {row % 3 + 1}:{random.normal():.2f}" for row in range(ROWS)]


TABLE = {"data.format": "csv", "data.missing": "zero", "data.categories": {"kind": ["u", "v"]}}
TABLE_ROWS = ["3,0,1,u,1", "0,-5,1e300,v,0", ",,,,1", "2024-01-01,noon,TRUE,NA,TRUE", "1,1,1,u,001"]
SETTINGS = {
    "two classes": (table, [1, 1, 0], TABLE, TABLE_ROWS),
    "more classes": (
        table,
        [0, 0, 1],
        TABLE | {"loss": "softmax", "data.classes": [0, 1, 2]},
        [*TABLE_ROWS, "1,1,1,u,2"],
    ),
    "numbers": (table, [0.5, 2], TABLE | {"loss": "squared"}, [*TABLE_ROWS, "1,1,1e200,u,-1e308"]),
    "passes and validation": (
        table,
        [1, 1, 0],
        TABLE | {"data.passes": 2, "data.validation": 0.3, "privacy.allow_repeats": True},
        TABLE_ROWS[:2],
    ),
    "indices": (
        indexed,
        [1, -1],
        {"data.format": "libsvm", "data.features": 9},
        ["1 0:1", "1 9:1", "-1 9999999:1", "1"],
    ),
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_one_row_changes_nothing_but_the_noisy_models(setting):
    random, (make_site, labels, keys, other_rows) = np.random.default_rng(0), SETTINGS[setting]
    sites = [make_site(random, labels) for _ in range(WORLD.size)]
    reports = [True] if "data.validation" in keys else [False, True]  # Held-out scores are losses.
    usual = {report: observed(sites, keys | {"privacy.report_losses": report}) for report in reports}
    assert any(b"label" in message for message in usual[reports[0]][1])  # The listener does hear the columns' names.
    for number, row in enumerate(other_rows):
        changed, report = [list(lines) for lines in sites], bool(random.random() < 0.3) or reports[0]
        report |= "1e308" in row  # Its loss is too large for a masked sum.
        changed[number % 2 * random.integers(1, WORLD.size)][-random.choice([1, 2, ROWS])] = row
        for seen, expected in zip(
            observed(changed, keys | {"privacy.report_losses": report}), usual[report], strict=True
        ):
            assert [pair for pair in zip_longest(seen, expected) if pair[0] != pair[1]][:3] == [], row
