"""Neither the ranks nor a resume matter to the simulated time, or to random matchings."""

import numpy as np
import pytest

pytestmark = pytest.mark.mpi(min_size=3)
SHORT = "nodes=7", "rounds=14", "output.block_rounds=3", "regret.static=false"
NETWORK = "network={path: n.csv, bandwidth: 1e4, access: 2e4, compute: 4ms, jitter: 0.5}"


@pytest.mark.parametrize(
    "words",
    [
        ["topology=spanning-tree"],
        ["algorithm=cog", "gossip.codec=float32", "network.server=5"],
        ["algorithm={name: event, options: {threshold: 0.2}}", "gossip.delay=2", "topology=watts-strogatz"],
        [
            "algorithm={name: 'plugins_for_tests:Scripted', options: {calls: a | p A b P B}}",
            "topology=one-peer-exponential",
        ],
        [
            "topology=random-matching",
            "gossip={delay: 4, codec: float16}",
            "faults={link_failure: 0.2, message_loss: 0.2}",
        ],
        ["topology=random-matching", "gossip.steps=2", "nodes=3", "network.path=null"],
    ],
    ids=lambda words: words[0][:24],
)
def test_the_same_on_changing_ranks(run_on, write, words):
    write("n.csv", "source,target,distance\n" + "".join(f"{i},{(3 * i + 1) % 7},{i}00\n{i},6,900\n" for i in range(7)))
    whole, result = (
        run_on(1, *SHORT, NETWORK, *words),
        run_on(3, *SHORT, NETWORK, *words, "checkpoint.wall_seconds=1e-9"),
    )
    result = run_on(2, resume=result.folder)
    assert result.summary["status"] == "stopped"
    result = run_on(3, "checkpoint.wall_seconds=null", resume=result.folder)
    assert np.array_equal(result.models, whole.models) and result.summary["network"] == whole.summary["network"]
    for column in ("simulated_seconds", "model_bytes"):
        assert np.array_equal(result.rounds[column], whole.rounds[column])
    assert np.array_equal(result.nodes["simulated_waiting_seconds"], whole.nodes["simulated_waiting_seconds"])


def test_only_a_partial_channel_makes_the_clock_send_anything(run_on):
    for algorithm in ("dog", "event"):
        plain, timed = (run_on(3, *SHORT, *more, algorithm=algorithm) for more in ([], ["network.latency=1"]))
        ledgers = [result.summary["communication"]["mpi"] for result in (plain, timed)]
        assert all(ledgers[0][purpose] == ledgers[1][purpose] for purpose in ("models", "headers", "reports"))
        assert ledgers[0]["simulation"]["bytes"] == 0 and (ledgers[1]["simulation"]["bytes"] > 0) == (
            algorithm == "event"
        )
