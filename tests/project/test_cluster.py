"""Real Slurm and several hosts. These need root and system packages: see .ci/run."""

import platform
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dog_mpi
import oracle
from helpers.hosts import SUBNET, cluster
from helpers.launch import DOG_MPI, ENVIRONMENT, ROOT, cli, has, mpirun, only_message, wait_until
from helpers.slurm import one_node_slurm

pytestmark = pytest.mark.cluster
SCRIPT = ROOT / "launch/slurm.sh"


@pytest.fixture(scope="module")
def slurm():
    with one_node_slurm() as command:
        yield command


def submit(slurm, *words):
    """Submits a job, waits until it has left the queue for good, and returns its output."""
    job = slurm("sbatch", "--parsable", *words).stdout.strip()
    wait_until(lambda: not slurm("squeue", "-h").stdout, timeout=150)
    return "".join(path.read_text() for path in Path().glob(f"slurm-{job}*.out"))


def test_a_job_stops_at_the_time_limit_requeues_and_finishes(slurm, run):
    # With this margin, each leg is at its time limit as soon as it begins.
    words = "nodes=6", "rounds=300", "output.block_rounds=100", "checkpoint.margin_seconds=600"
    output = submit(slurm, "-n", 3, "-t", 5, SCRIPT, "my results; $(x)", *words)
    result = dog_mpi.load("my results; $(x)")
    assert "requeueing" in output and result.summary["status"] == "done", output
    assert result.summary["ranks"] == 3 and result.summary["timing"]["from_round"] > 1
    assert np.array_equal(result.models, run("nodes=6", "rounds=300").models)


def test_the_wrong_mpi_flag_is_refused(slurm):
    job = slurm("srun", "--mpi=none", "-n", 3, *DOG_MPI, status=2)
    assert "srun started 3 processes" in only_message(job) and not Path("runs").exists()


def test_a_sweep_as_an_array(slurm, write):
    write("sweep.yaml", "base: {nodes: 4, rounds: 20}\ngrid: {data.beta: [0.1, 0.2, 0.3]}\nseeds: 2")
    output = submit(slurm, "-n", 2, "--array=1-2", SCRIPT, "out", "sweep", "sweep.yaml")
    assert pd.read_csv("out/results.csv").status.tolist() == ["done"] * 6, output


def test_the_tutorial_from_doctor_to_a_papers_figures(slurm):
    """Its commands, on 2 ranks, with the sweeps' quick forms and fewer message sizes."""
    for folder in ("launch", "configs"):
        Path(folder).symlink_to(ROOT / folder)
    text = (ROOT / "docs/tutorial-cluster.md").read_text()
    smaller = text.replace("-n 64", "-n 2").replace("--report", "--report --quick")
    smaller = smaller.replace("exchange bench", "exchange bench --sizes 8,32kB")
    first, *others = re.findall(r"(?s)```sh\n(.*?)```", smaller)
    for block in others:
        slurm("bash", "-euc", first + block)
        wait_until(lambda: not slurm("squeue", "-h").stdout, timeout=150)
    outputs = sorted(Path().glob("slurm-*.out"), key=lambda path: int(path.stem.removeprefix("slurm-")))
    doctor, bench, weak, strong, _ = (path.read_text() for path in outputs)
    assert re.search("ok +launcher .* 2 ranks", doctor) and "FAIL" not in doctor, doctor
    assert "network.latency=" in bench and set(pd.read_csv("runs/exchange/bench.csv").message_bytes) == {8, 32000}
    for kind, printed, nodes in (("weak", weak, [256, 512]), ("strong", strong, [1024, 1024])):
        assert f"{kind.capitalize()} scaling: against 1 rank" in printed and "makes no runs on 4, 8" in printed, printed
        seconds = pd.read_csv(f"runs/{kind}/results.csv").query("method == 'torus'").groupby("ranks").seconds_learning
        table = pd.read_csv(f"runs/{kind}/report/tables/scaling.csv").query("method == 'torus'")
        ratio = seconds.mean()[1] / seconds.mean()[2]
        assert table.nodes.tolist() == nodes
        assert table["efficiency (%)"].tolist() == pytest.approx([100, 100 * ratio / (2 if kind == "strong" else 1)])
        assert all(
            Path(f"runs/{kind}/report", name).exists() for name in re.findall(r"`((?:figures|tables)/.*?)`", text)
        )
    assert all(Path(name).exists() for name in re.findall(r"{(runs/.*?)}", text))
    assert (pd.read_csv("runs/traced/report/figures/timeline.csv").what == "message").sum() >= 2 * 5


def test_four_hosts_that_see_only_their_own_file(run, write, tmp_path):
    random = np.random.default_rng(0)
    features, labels = random.normal(size=(2400, 500)).round(2), random.integers(2, size=2400)
    words = "nodes=4", "step.size=0.01", "regret.static=false"
    with cluster(4, tmp_path) as hosts:
        for node in range(4):
            write(f"host{node + 1}/site-{node}.csv", oracle.csv_text(features[node::4], labels[node::4]))
        cli(4, *words, "data.path=site/site-{node}.csv", "--out", "spread", **hosts.options)
        links = hosts.sent()
    spread, together = (
        dog_mpi.load("spread"),
        run(*words, f"data.path={write('all.csv', oracle.csv_text(features, labels))}"),
    )
    assert np.array_equal(spread.models, together.models)
    assert spread.average_loss == pytest.approx(together.average_loss, rel=1e-12)
    assert (
        spread.ranks["host"].tolist() == ["host1", "host2", "host3", "host4"]
        and not spread.traffic["within_host"].any()
    )
    for rank, link in enumerate(links):
        own = spread.traffic["sender"] == rank
        models = spread.traffic["bytes"][own & (spread.traffic["purpose"] == "models")].sum()
        # Headers and acknowledgements come on top, and a collective may be relayed by another rank than counted.
        assert (
            models
            == 600 * 2 * 501 * 8
            < link["bytes"]
            < 1.15 * spread.traffic["bytes"][own].sum() + 66 * link["packets"]
        )


OVERLAPPING = """
import time, torch, dog_mpi
from pathlib import Path
def received():
    return int(Path("/proc/self/net/dev").read_text().partition("eth0:")[2].split()[0])
module = torch.nn.Linear(4000, 2000)  # 32 MB, which no socket's buffer holds.
optimizer = torch.optim.SGD(module.parameters(), 0.1)
with dog_mpi.decentralize(module, optimizer):
    before, loss, deadline = received(), module(torch.rand(1, 4000)).sum(), time.monotonic() + 30
    while received() - before < 31_000_000:
        assert time.monotonic() < deadline, "the neighbour's model has not come before the step"
        time.sleep(0.01)
    loss.backward()
    optimizer.step()
"""


def test_a_model_crosses_the_link_while_an_own_loop_computes(write, tmp_path):
    pytest.importorskip("torch")
    with cluster(2, tmp_path) as hosts:
        mpirun(2, sys.executable, write("train.py", OVERLAPPING), **hosts.options)


def test_the_host_file_script_and_a_folder_that_is_not_shared(write, tmp_path):
    write("hosts", f"# two hosts\r\n{SUBNET}.1:2\r\n{SUBNET}.2 slots=1")
    with cluster(2, tmp_path) as hosts:
        flags = " ".join(map(str, hosts.options["flags"][:-2]))
        options = {"before": hosts.options["before"], "env": hosts.options["env"] | {"MPIRUN_FLAGS": flags}}
        script = ROOT / "launch/hostfile.sh", "hosts"
        mpirun(None, *script, "rounds=10", "--out", "a run", **options)
        assert "all ranks share" in only_message(mpirun(None, *script, "--out", "site/run", status=2, **options))
    assert dog_mpi.load("a run").summary["provenance"]["hosts"] == {"host1": 2, "host2": 1}
    assert "has 3 slots" in mpirun(None, *script, env={"RANKS": "4"}, status=2).stderr


def launcher_on_path(mpirun_program):
    """A PATH on which this is `mpirun`, before the one that the other tests use."""
    Path("bin").mkdir()
    Path("bin/mpirun").write_text(f'#!/bin/sh\nexec {mpirun_program} "$@"\n')
    Path("bin/mpirun").chmod(0o755)
    return f"{Path('bin').absolute()}:{ENVIRONMENT['PATH']}"


@pytest.mark.skipif(not has("mpirun.openmpi"), reason="needs Debian's Open MPI")
def test_the_host_file_script_passes_the_environment_through_open_mpi(write, tmp_path):
    write("hosts", f"{SUBNET}.1\n{SUBNET}.2\n")
    write("own.py", "import os\ndef rows(node):\n    yield [1.0], float(os.environ['MY_LABEL'])\n")
    with cluster(2, tmp_path) as hosts:
        enter = (
            f'env -i PATH=/usr/sbin:/usr/bin ip netns exec {hosts.prefix}-$n unshare --uts sh -c "hostname host$n; $*"'
        )
        write("agent", f"#!/bin/sh\nn=${{1##*.}}; shift\nexec {enter}\n").chmod(0o755)
        environment = {
            "PATH": launcher_on_path("/usr/bin/mpirun.openmpi"),
            "MPIRUN_FLAGS": f"--mca plm_rsh_agent {tmp_path}/agent --mca plm_rsh_no_tree_spawn 1 --mca btl self,tcp",
            "MPI4PY_LIBMPI": "libmpi.so.40",
            "MY_LABEL": "4",
        }
        keys = "data.stream=own.py:rows", "loss=squared", "regret.allow_disclosure=true"  # Of a single sample.
        words = ROOT / "launch/hostfile.sh", "hosts", *keys, "--out", "run"
        mpirun(None, *words, env=environment, before=hosts.options["before"])
    summary = dog_mpi.load("run").summary
    assert summary["average_loss"] == 4**2 / 2 and summary["provenance"]["hosts"] == {"host1": 1, "host2": 1}
    assert "Open MPI" in summary["provenance"]["mpi_library"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Intel MPI runs only there")
def test_the_scripts_on_intel_mpi(run, write, tmp_path):
    intel, flags = tmp_path / "intel", ("-q", "--no-deps", "--ignore-installed")
    mpirun(None, sys.executable, "-m", "pip", "install", *flags, "--prefix", intel, "impi-rt", timeout=200)
    environment = {
        "PATH": launcher_on_path(intel / "bin/mpirun"),
        "I_MPI_ROOT": str(intel),
        "I_MPI_FABRICS": "shm",
        "LD_LIBRARY_PATH": f"{intel}/lib:{intel}/lib/libfabric",
        "MPI4PY_LIBMPI": f"{intel}/lib/libmpi.so.12",
        "MPI": "site",
        "VENV": str(tmp_path),
        "RANKS": "3",
    }
    write("bin/pip", "").chmod(0o755)  # With this and the next file, local.sh finds nothing to install.
    write(".installed-site-plain", "")
    mpirun(None, ROOT / "launch/local.sh", "rounds=50", "--out", "local", env=environment)
    mpirun(
        None, ROOT / "launch/hostfile.sh", write("hosts", "localhost:3"), "rounds=50", "--out", "ssh", env=environment
    )
    for result in map(dog_mpi.load, ("local", "ssh")):
        assert "Intel" in result.summary["provenance"]["mpi_library"]
        assert np.array_equal(result.models, run("nodes=3", "rounds=50").models)
