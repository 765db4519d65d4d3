"""Default runs on sites' files, one of which has a fault. The archives come from stored/sites/make.sh."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dog_mpi
from dog_mpi import InputError
from dog_mpi.support.files import read_versioned
from helpers.launch import TESTS


def unpack(release):
    shutil.unpack_archive(TESTS / f"stored/sites/{release}.zip")


@pytest.mark.parametrize("fault", ["wild", "unit"])
@pytest.mark.parametrize(("release", "version"), [("0.6.0", 3), ("0.7.0", 4)])
def test_a_stopped_run_leads_to_the_stored_result(release, version, fault):
    """Release 0.6.0 took the fault as it was, had a step of 0.3, and told every round."""
    unpack(release)
    (manifest,) = Path(fault).glob("stopped/checkpoints/*/manifest.json")
    assert json.loads(manifest.read_text())["format_version"] == version
    words = f"data.path={fault}/{{node}}.csv", "checkpoint.wall_seconds=null"
    resumed, whole = dog_mpi.resume(f"{fault}/stopped", *words, progress=False), dog_mpi.load(f"{fault}/finished")
    assert resumed.summary["timing"]["from_round"] == 45
    np.testing.assert_allclose(resumed.models, whole.models, atol=1e-12)
    np.testing.assert_allclose(resumed.nodes["average_loss"], whole.nodes["average_loss"], equal_nan=False)
    found, stored = (result.frame().set_index("round").average_loss.dropna() for result in (resumed, whole))
    assert found.index[-1] == 70 and np.diff(found.index, prepend=0).min() >= 20
    assert release == "0.6.0" or found.index.tolist() == stored.index.tolist() == [20, 40, 70]
    np.testing.assert_allclose(found, stored[found.index])


def test_a_run_of_0_6_0_that_may_disclose_keeps_every_round_and_its_regret():
    unpack("0.6.0")
    words = "data.path=wild/{node}.csv", "checkpoint.wall_seconds=null", "regret.allow_disclosure=true"
    resumed, whole = dog_mpi.resume("wild/stopped", *words, progress=False), dog_mpi.load("wild/finished")
    for column in ("loss", "samples", "static_regret"):
        np.testing.assert_allclose(resumed.rounds[column], whole.rounds[column], atol=1e-6, equal_nan=False)


def test_a_site_with_its_own_unit_keeps_its_scaling_in_predictions_and_on_the_next_day(run):
    unpack("0.7.0")
    with pytest.raises(InputError, match="upgrade"):  # As in a release that would give that site the others' scaling.
        read_versioned(Path("unit/finished/preparation.json"), newest=2)
    sites = [pd.read_csv(f"unit/{node}.csv").drop(columns="label") for node in range(4)]
    pooled, others = pd.concat(sites), pd.concat(sites[:2] + sites[3:])
    next_day = run("data.path=unit/{node}.csv", "start_from=unit/finished")
    for node, site in [*enumerate(sites), (None, sites[0])]:
        x1 = (site if node == 2 else others).x1
        expected = ((site - pooled.mean()) / pooled.std()).assign(x1=(site.x1 - x1.mean()) / x1.std(), intercept=1)
        for result in (dog_mpi.load("unit/finished"), next_day):
            np.testing.assert_allclose(result.scaled(site, node), expected, atol=1e-12)
