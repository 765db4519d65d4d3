"""Several hosts on one machine: network namespaces on a bridge of their own, which MPICH launches into."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

SUBNET = "10.231.0"
FRAME_BYTES = 1514
RELAY = Path(__file__).with_name("relay.py")

# Stands in for ssh. Each host gets its own name, and its own folder mounted at site/.
ENTER = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
number=${{1##*.}}; shift
exec ip netns exec {prefix}-$number unshare --uts --mount sh -c \\
    "hostname host$number; mount --bind '{folder}/host$number' '{folder}/site'; mount -t tmpfs tmpfs /dev/shm; exec $*"
"""


def ip(*words):
    return subprocess.run(["ip", *map(str, words)], check=True, capture_output=True, text=True, timeout=30).stdout


class Hosts(NamedTuple):
    prefix: str
    count: int
    options: dict  # For launch.started.

    def sent(self):
        shown = (
            ip("-n", f"{self.prefix}-{host + 1}", "-s", "-j", "link", "show", "eth0") for host in range(self.count)
        )
        return [json.loads(text)[0]["stats64"]["tx"] for text in shown]

    def cut(self, host):
        ip("-n", f"{self.prefix}-switch", "link", "set", f"port{host + 1}", "nomaster")

    def cap(self, bytes_per_second):
        """What each host sends, and what it receives. Only two frames may pass faster after a pause.

        Or else a millisecond's bytes, since the kernel's timers are too coarse to keep a fast line full with less.
        """
        burst = max(2 * FRAME_BYTES, bytes_per_second // 1000)
        limits = "root", "tbf", "rate", f"{bytes_per_second}bps", "burst", burst, "limit", "8mb"
        for number in range(1, self.count + 1):
            # Machines differ in their default congestion control, and times depend on it.
            ip("-n", f"{self.prefix}-{number}", "route", "replace", f"{SUBNET}.0/24", "dev", "eth0", "congctl", "cubic")
            for place, device in (number, "eth0"), ("switch", f"port{number}"):
                ip("netns", "exec", f"{self.prefix}-{place}", "tc", "qdisc", "replace", "dev", device, *limits)


@contextmanager
def cables(switch, numbers, latency):
    """Pairs of devices in the switch's namespace. A frame crosses two cables, so each has half of the latency."""
    if not latency:
        for number in numbers:
            ip("-n", switch, "link", "add", f"port{number}", "type", "veth", "peer", "name", f"plug{number}")
        yield
        return
    ends = [f"port{number}:plug{number}" for number in numbers]
    words = ["ip", "netns", "exec", switch, sys.executable, RELAY, str(latency / 2), *ends]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as relay:
        assert relay.stdout.readline(), "the relay did not start"
        yield


@contextmanager
def cluster(count, folder, latency=0):
    """Host k's own files are in `folder/host{k + 1}`; it alone sees them, as `folder/site`.

    The launcher runs on the switch, so nothing is added to the machine's own network. `latency` is the seconds
    that a frame takes from one host to another.
    """
    prefix, script = f"dog{os.getpid()}", folder / "enter"
    switch = f"{prefix}-switch"
    with ExitStack() as cleanup:
        for name in (switch, *(f"{prefix}-{number}" for number in range(1, count + 1))):
            ip("netns", "add", name)
            cleanup.callback(ip, "netns", "delete", name)
            ip("-n", name, "link", "set", "lo", "up")
        ip("-n", switch, "link", "add", "name", "hub", "up", "type", "bridge")
        ip("-n", switch, "address", "add", f"{SUBNET}.254/24", "dev", "hub")
        cleanup.enter_context(cables(switch, range(1, count + 1), latency))
        for number in range(1, count + 1):
            host = f"{prefix}-{number}"
            ip("-n", switch, "link", "set", f"plug{number}", "netns", host, "name", "eth0")
            ip("-n", switch, "link", "set", f"port{number}", "master", "hub", "up")
            ip("-n", host, "address", "add", f"{SUBNET}.{number}/24", "dev", "eth0")
            ip("-n", host, "link", "set", "eth0", "up")
            (folder / f"host{number}").mkdir(exist_ok=True)
        (folder / "site").mkdir(exist_ok=True)
        script.write_text(ENTER.format(prefix=prefix, folder=folder))
        script.chmod(0o755)
        addresses = ",".join(f"{SUBNET}.{number}" for number in range(1, count + 1))
        flags = ["-launcher", "ssh", "-launcher-exec", script, "-localhost", f"{SUBNET}.254", "-hosts", addresses]
        environment = {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "eth0"}
        yield Hosts(prefix, count, {"flags": flags, "env": environment, "before": ["ip", "netns", "exec", switch]})
