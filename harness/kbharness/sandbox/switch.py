"""Lets a confined process pause and resume one other process, which it may not signal.

Linux can signal a chosen process whenever a pipe is written, with the rights of whoever chose it.
So the harness sets up one pipe for SIGSTOP and one for SIGCONT, and hands them to the judge. The
signal is sent before the write returns, which no request to the harness could promise as cheaply.
gVisor signals only the leader of a group in this way, so there a thread of the harness stands in.
"""

import fcntl
import os
import signal
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Self

from kbharness.sandbox.host import memory_file

_ON, _OFF = b"\0", b"\1"


@dataclass(frozen=True)
class Switch:
    """Both ends of the pipe that pauses, then those of the one that resumes, and its position."""

    descriptors: list[int]

    @classmethod
    def for_process(cls, pid: int) -> Self:
        """Pausing stops its whole group. Whatever it started in the background stays stopped."""
        pipe = _signalling_pipe if _pipes_signal_groups() else _relaying_pipes
        return cls(
            [*pipe(-pid, signal.SIGSTOP), *pipe(pid, signal.SIGCONT), memory_file("switch", 1)]
        )

    @property
    def is_on(self) -> bool:
        return os.pread(self.descriptors[4], 1, 0) == _ON

    def pause(self) -> None:
        os.pwrite(self.descriptors[4], _OFF, 0)
        _ring(*self.descriptors[:2])

    def resume(self) -> None:
        os.pwrite(self.descriptors[4], _ON, 0)
        _ring(*self.descriptors[2:4])

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)


def _signalling_pipe(owner: int, number: int) -> tuple[int, int]:
    reader, writer = os.pipe()
    fcntl.fcntl(reader, fcntl.F_SETOWN, owner)
    fcntl.fcntl(reader, fcntl.F_SETSIG, number)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
    return reader, writer


def _relaying_pipes(owner: int, number: int) -> tuple[int, int]:
    """A byte written to the second end comes out of the first once the signal has been sent."""
    requests, writer = os.pipe()
    reader, replies = os.pipe()

    def relay() -> None:
        with suppress(BrokenPipeError):
            while os.read(requests, 1):
                with suppress(ProcessLookupError):
                    os.kill(owner, number)
                os.write(replies, b"!")
        os.close(requests)
        os.close(replies)

    threading.Thread(target=relay, daemon=True).start()
    return reader, writer


@cache
def _pipes_signal_groups() -> bool:
    """Tries it on a group of two processes, which end by themselves when their input does."""
    waits = ["/bin/sh", "-c", "read line"]
    with (
        subprocess.Popen(waits, stdin=subprocess.PIPE, process_group=0) as leader,
        subprocess.Popen(waits, stdin=subprocess.PIPE, process_group=leader.pid) as member,
        suppress(OSError),
    ):
        pipe = _signalling_pipe(-leader.pid, signal.SIGKILL)
        _ring(*pipe)
        Switch(list(pipe)).close()
    return member.returncode == -signal.SIGKILL


def _ring(reader: int, writer: int) -> None:
    os.write(writer, b"!")
    os.read(reader, 1)
