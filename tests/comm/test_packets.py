"""What the wire carries, by the counters of 8 hosts' network devices. This needs root: see .ci/run."""

import json
import sys

import pytest

from helpers.hosts import cluster
from helpers.launch import TESTS, mpirun

pytestmark = pytest.mark.cluster


def test_random_matchings_take_about_the_packets_of_one_fixed_partner(tmp_path):
    matching = "topology=random-matching"
    cases = [["topology=one-peer-exponential"], [matching], [matching, "gossip.transport=neighbourhood"]]
    with cluster(8, tmp_path) as hosts:
        job = mpirun(8, sys.executable, TESTS / "helpers/packets.py", json.dumps(cases), **hosts.options)
    fixed, matched, by_collectives = json.loads(job.stdout)
    print(f"packets in a round: {fixed:.1f}, {matched:.1f} and {by_collectives:.1f}")
    assert min(fixed, matched) >= 8 and matched <= 1.5 * fixed < by_collectives
