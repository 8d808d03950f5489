"""Real Ray nodes, which only ever start inside namespaces of their own.

By default Ray looks for cloud metadata and for an outside address. `isolated` gives a command a
network that has nothing but loopback, and ends whatever the command leaves running.
"""

import os
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

ADDRESS = "127.0.0.1:6379"
# Despite its name, 0 keeps Ray to loopback on Linux too. A node that joins needs 1.
_MANY_NODES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
_VARIABLES = {
    _MANY_NODES: "0",
    "KBCTL_RAY_IS_ISOLATED": "1",
    "RAY_ADDRESS": ADDRESS,
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    # Ray's own limits on starting are too short for a busy machine.
    "RAY_raylet_start_wait_time_s": "60",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
}
_LOOPBACK_UP = """
import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
"""


def isolated(*command):
    namespaces = ["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
    # The shell stays, to reap orphans.
    script = f'"$0" -c \'{_LOOPBACK_UP}\' && "$@"; exit $?'
    variables = [f"{name}={value}" for name, value in _VARIABLES.items()]
    return ["unshare", *namespaces, "env", *variables, "sh", "-c", script, sys.executable, *command]


def is_isolated():
    return "KBCTL_RAY_IS_ISOLATED" in os.environ and socket.if_nameindex() == [(1, "lo")]


class Node:
    """A node with these options of `ray start`. Given a folder for Ray's files, it is the head."""

    address = ADDRESS

    def __init__(self, *options, folder=None):
        assert is_isolated()
        head = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={folder}"]
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--disable-usage-stats"]
        command += head if folder else [f"--address={ADDRESS}"]
        command += ["--node-ip-address=127.0.0.1", "--object-store-memory=80000000", *options]
        command += ["--no-monitor", "--include-log-monitor=false"]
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


def harnesses():
    """Every process of every harness in these namespaces."""
    found = []
    for pid in _processes():
        with suppress(OSError):
            found += [pid] * (b"-m\0kbharness\0" in Path(f"/proc/{pid}/cmdline").read_bytes())
    return found


def _processes():
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]
