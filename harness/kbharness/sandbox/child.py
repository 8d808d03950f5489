"""The judge's end of an untrusted process."""

import os
import select
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from kbharness.formats.verdict import Crash
from kbharness.sandbox.channel import Channel, Message
from kbharness.sandbox.host import is_running, signal_all

_EXIT_GRACE_SECONDS = 2.0
# Tearing down a device context that runs an endless kernel can take a while.
_KILL_SECONDS = 60.0
_PAUSE_SECONDS = 5.0
_LOG_TAIL_BYTES = 4000


class ZygoteLost(Exception):
    """The parent of all candidate processes is gone, so this harness can judge no more."""


class Child:
    def __init__(self, channel: Channel, control: Channel, log: IO[bytes]) -> None:
        self.channel = channel
        self._control = control
        self._log = log
        self._fate: Message | None = None
        self.pid: int = self._hear_from_zygote(_KILL_SECONDS)["pid"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, message: Message, blob: bytes = b"", descriptors: Sequence[int] = ()) -> None:
        try:
            self.channel.send(message, blob, descriptors)
        except ConnectionError:
            raise self._crash() from None

    def receive(self, deadline: float) -> Message:
        """Raises Crash, Garbled or TimeoutError."""
        try:
            return self.channel.receive(deadline)
        except (EOFError, ConnectionError):
            raise self._crash() from None

    def wait_for_message(self, seconds: float) -> bool:
        """Whether there is something to receive, if only the end."""
        poll = select.poll()
        poll.register(self.channel.connection, select.POLLIN)
        return bool(poll.poll(1000 * seconds))

    def pause(self) -> None:
        signal_all(self.pid, signal.SIGSTOP)

    def wait_until_paused(self) -> None:
        """A process inside a call to the driver stops only when that returns."""
        deadline = time.monotonic() + _PAUSE_SECONDS
        while is_running(self.pid) and time.monotonic() < deadline:
            time.sleep(1e-3)

    def resume(self, group: bool = False) -> None:
        """Without `group`, any process that it left in the background stays stopped."""
        with suppress(ProcessLookupError):
            (signal_all if group else os.kill)(self.pid, signal.SIGCONT)

    def pin(self, core: int) -> None:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{self.pid}/task"):
                os.sched_setaffinity(int(thread), {core})

    def output(self) -> str:
        """The end of what the process printed."""
        start = max(0, os.fstat(self._log.fileno()).st_size - _LOG_TAIL_BYTES)
        return os.pread(self._log.fileno(), _LOG_TAIL_BYTES, start).decode(errors="replace")

    def kill(self) -> None:
        """Returns once the process is gone, and with it its hold on the device."""
        if self._fate is None:
            with suppress(OSError):
                self._control.connection.shutdown(socket.SHUT_WR)
            self._fate = self._hear_from_zygote(_KILL_SECONDS)

    def close(self) -> None:
        try:
            self.kill()
        finally:
            self.channel.close()
            self._control.close()
            self._log.close()

    def _crash(self) -> Crash:
        if self._fate is None:
            try:
                self._fate = self._hear_from_zygote(_EXIT_GRACE_SECONDS)
            except TimeoutError:
                return Crash("The process closed its connection to the judge.")
        code, breach = self._fate["code"], self._fate["breach"]
        if breach:
            return Crash(f"The process {breach} and was stopped.")
        if code >= 0:
            return Crash(f"The process exited with status {code}.")
        message = f"The process died of signal {-code} ({signal.strsignal(-code)})."
        return Crash(message, killed_from_outside=-code == signal.SIGKILL)

    def _hear_from_zygote(self, seconds: float) -> Message:
        try:
            return self._control.receive(time.monotonic() + seconds)
        except (EOFError, ConnectionError) as error:
            raise ZygoteLost from error


@dataclass
class Spawner:
    """Asks the zygote for children. Safe to call from any thread."""

    requests: Channel
    scratch_root: Path
    sandbox: bool
    cores: list[int]
    readable: list[Path]

    def __post_init__(self) -> None:
        self._lock = threading.Lock()

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self.scratch_root, ignore_cleanup_errors=True)

    def spawn(
        self, role: str, scratch: Path, writable: Iterable[Path] = (), **more: object
    ) -> Child:
        request = {
            "role": role,
            "scratch": str(scratch),
            "sandbox": self.sandbox,
            "cores": self.cores,
            "readable": [str(path) for path in self.readable],
            "writable": [str(path) for path in writable],
            **more,
        }
        control, far_control = socket.socketpair()
        channel, far_channel = socket.socketpair()
        log = tempfile.TemporaryFile(dir=self.scratch_root)  # noqa: SIM115
        with self._lock, far_control, far_channel:
            descriptors = [far_control.fileno(), far_channel.fileno(), log.fileno()]
            try:
                self.requests.send(request, descriptors=descriptors)
            except ConnectionError as error:
                raise ZygoteLost from error
        return Child(Channel(channel), Channel(control), log)
