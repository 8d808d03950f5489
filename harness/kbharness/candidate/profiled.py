"""A candidate process that a vendor's profiler starts, since it cannot attach to a fork of ours.

The profiler itself is trusted, and runs in a folder of its own. The process that it starts confines
itself as every other does, before it opens the device or reads any of the answer.
"""

import os
import socket
import sys

from kbharness.candidate.runner import run_candidate
from kbharness.formats.messages.process import RunProfiler, Spawn
from kbharness.sandbox import policy, zygote
from kbharness.sandbox.channel import Channel

ROLE = "profiler"


def run_profiler(channel: Channel, spawn: Spawn) -> None:
    """Become the profiler. Standard input is the one descriptor that any of them hands on."""
    request = channel.expect(RunProfiler)
    os.dup2(channel.connection.fileno(), 0)
    command = [*request.command, sys.executable, "-P", "-m", __name__]
    os.execve(command[0], command, os.environ | request.variables)


def main() -> None:
    channel = Channel(socket.socket(fileno=os.dup(0)))
    spawn = channel.expect(Spawn)
    zygote.enter_sandbox(spawn, policy.software_paths())
    run_candidate(channel, spawn)


if __name__ == "__main__":
    main()
