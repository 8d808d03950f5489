"""Real Ray nodes, which only ever start inside namespaces of their own.

By default Ray looks for cloud metadata and for an outside address. `isolated` gives a command a
network that has nothing but loopback, and ends whatever the command leaves running.
"""

import os
import secrets
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

ADDRESS = "127.0.0.1:6379"
# Despite its name, 0 keeps Ray to loopback on Linux too. A node that joins needs 1.
_MANY_NODES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
MARK = "KBCTL_RAY_IS_ISOLATED"
_VARIABLES = {
    _MANY_NODES: "0",
    MARK: "1",
    "RAY_ADDRESS": ADDRESS,
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    # Ray's own limits on starting are too short for a busy machine.
    "RAY_raylet_start_wait_time_s": "60",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
    # Otherwise Ray kills our actors when other programs fill the machine's memory.
    "RAY_memory_monitor_refresh_ms": "0",
}
_LOOPBACK_UP = """
import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
"""


def isolated(*command):
    namespaces = ["--net", "--pid", "--mount-proc", "--kill-child"]
    if subprocess.run(["unshare", *namespaces, "true"], stderr=subprocess.DEVNULL).returncode:
        # Only root can make them without a user namespace.
        namespaces.append("--map-root-user")
    # The shell stays, to reap orphans.
    script = f'"$0" -c \'{_LOOPBACK_UP}\' && "$@"; exit $?'
    variables = [f"{name}={value}" for name, value in _VARIABLES.items()]
    return ["unshare", *namespaces, "env", *variables, "sh", "-c", script, sys.executable, *command]


def is_isolated():
    # The list of routes has a heading, and leaves out loopback.
    return MARK in os.environ and len(Path("/proc/net/route").read_text().splitlines()) <= 1


class Node:
    """A node with these options of `ray start`. Given a folder for Ray's files, it is the head."""

    address = ADDRESS

    def __init__(self, *options, folder=None, cores=()):
        assert is_isolated()
        head = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={folder}"]
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--disable-usage-stats"]
        command += head if folder else [f"--address={ADDRESS}"]
        command += ["--node-ip-address=127.0.0.1", "--object-store-memory=80000000", *options]
        command += ["--no-monitor", "--include-log-monitor=false"]
        if cores:
            command = ["taskset", "--cpu-list", ",".join(map(str, cores)), *command]
        variables = os.environ | {_MANY_NODES: "0" if folder else "1"}
        # A node gives its helper a fixed 15 s to start, which a busy machine can miss.
        for _ in range(3):
            starter = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, env=variables, start_new_session=True
            )
            self._session = starter.pid
            if starter.wait() == 0:
                return
            self.kill()
        raise RuntimeError("The Ray node did not start.")

    def kill(self):
        """Its own processes die at once. Its harnesses die with them."""
        for pid in _processes():
            with suppress(ProcessLookupError):
                if os.getsid(pid) == self._session:
                    os.kill(pid, signal.SIGKILL)


def processes_with(words):
    """The processes in these namespaces that have these words in their command line."""
    found = []
    for pid in _processes():
        with suppress(OSError):
            found += [pid] * (words in Path(f"/proc/{pid}/cmdline").read_bytes())
    return found


def harnesses():
    """Every process of every harness."""
    return processes_with(b"-m\0kbharness\0")


def _processes():
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]
