"""Lets a confined process pause and resume one other process, which it may not signal.

Linux can signal a chosen process whenever a pipe is written, with the rights of whoever chose it.
So the harness sets up one pipe for SIGSTOP and one for SIGCONT, and hands them to the judge. The
signal is sent before the write returns, which no request to the harness could promise as cheaply.
"""

import fcntl
import os
import signal
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Switch:
    """Both ends of the pipe that pauses, then both ends of the one that resumes."""

    descriptors: list[int]

    @classmethod
    def for_process(cls, pid: int) -> Self:
        """Pausing stops its whole group. Whatever it started in the background stays stopped."""
        return cls(
            [*_signalling_pipe(-pid, signal.SIGSTOP), *_signalling_pipe(pid, signal.SIGCONT)]
        )

    def pause(self) -> None:
        _ring(*self.descriptors[:2])

    def resume(self) -> None:
        _ring(*self.descriptors[2:])

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)


def _signalling_pipe(owner: int, number: int) -> tuple[int, int]:
    reader, writer = os.pipe()
    fcntl.fcntl(reader, fcntl.F_SETOWN, owner)
    fcntl.fcntl(reader, fcntl.F_SETSIG, number)
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
    return reader, writer


def _ring(reader: int, writer: int) -> None:
    os.write(writer, b"!")
    os.read(reader, 1)
