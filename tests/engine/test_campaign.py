"""One trial of each kind of fault. `campaign.trial` checks where the resume began, what was kept, and the result."""

import pytest

import campaign

pytestmark = pytest.mark.launcher
# To keep the default tests short, the others run with those that need root.
IN_EVERY_RUN = "killed_in_a_checkpoint", "frozen", "signalled", "truncated_checkpoint", "killed_split"


@pytest.mark.parametrize(
    "fault",
    [
        pytest.param(fault, marks=[pytest.mark.cluster] * (fault.__name__ not in IN_EVERY_RUN))
        for fault in campaign.FAULTS
    ],
)
def test_a_fault_and_its_resume(tmp_path, fault):
    campaign.trial(fault, seed=1000, folder=tmp_path)
