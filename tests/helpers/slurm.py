"""A real one-node Slurm on loopback, run from a private folder."""

import socket
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from helpers.launch import mpirun, started, wait_until

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 State=UNKNOWN
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def one_node_slurm():
    """Yields a function that runs one of Slurm's commands."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        host, ports = socket.gethostname().partition(".")[0], (free_port(), free_port())
        (folder / "slurm.conf").write_text(CONFIG.format(host=host, ports=ports, folder=folder))
        (folder / "spool").mkdir()
        environment = {"SLURM_CONF": str(folder / "slurm.conf")}

        def slurm(*words, env=None, **options):
            return mpirun(None, *words, env=environment | (env or {}), **options)

        slurm("/usr/sbin/mungekey", "--create", f"--keyfile={folder}/munge.key")
        files = (f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed"))
        cleanup.enter_context(
            started(None, "/usr/sbin/munged", "-F", "--force", f"--socket={folder}/munge.socket", *files)
        )
        wait_until((folder / "munge.socket").exists)
        for daemon in ("slurmctld", "slurmd"):
            quietly = f"exec /usr/sbin/{daemon} -D > {folder}/{daemon}.log 2>&1"
            cleanup.enter_context(started(None, "sh", "-c", quietly, env=environment))
        wait_until(lambda: "idle" in slurm("sinfo", "-h", "-o", "%T", status=None).stdout.split())
        try:
            yield slurm
        finally:
            slurm("scancel", "--partition=all")
            wait_until(lambda: not slurm("squeue", "-h").stdout)
