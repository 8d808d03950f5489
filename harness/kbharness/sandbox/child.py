"""The harness's handle on a confined process."""

import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from kbharness.formats.messages import Message
from kbharness.formats.messages.process import Exited, Spawn, Spawned
from kbharness.formats.verdict import Crash
from kbharness.sandbox.channel import Channel, Expected
from kbharness.sandbox.host import as_user_of, is_running, signal_all

_EXIT_GRACE_SECONDS = 2.0
# Tearing down a device context that runs an endless kernel can take a while.
_KILL_SECONDS = 60.0
_PAUSE_SECONDS = 5.0
_LOG_TAIL_BYTES = 4000


class ZygoteLost(Exception):
    """The parent of all confined processes is gone, so this harness can judge no more."""


class Child:
    """A process that the zygote has forked: a candidate, a compiler or a judge."""

    def __init__(self, channel: Channel, control: Channel, log: IO[bytes]) -> None:
        self.channel = channel
        self._control = control
        self._log = log
        self._exit: Exited | None = None
        self.pid = self._hear_from_zygote(Spawned, _KILL_SECONDS).pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, message: Message, deadline: float | None = None) -> None:
        """Raises Crash or TimeoutError."""
        try:
            self.channel.send(message, deadline)
        except ConnectionError:
            raise self.crash() from None

    def receive(self, deadline: float | None = None) -> Message:
        """Raises Crash, Garbled or TimeoutError."""
        try:
            return self.channel.receive(deadline)
        except (EOFError, ConnectionError):
            raise self.crash() from None

    def pause(self) -> None:
        signal_all(self.pid, signal.SIGSTOP)

    def wait_until_paused(self) -> None:
        """A process inside a call to the driver stops only when that call returns."""
        deadline = time.monotonic() + _PAUSE_SECONDS
        while is_running(self.pid) and time.monotonic() < deadline:
            time.sleep(1e-3)

    def resume(self) -> None:
        signal_all(self.pid, signal.SIGCONT)

    def pin(self, core: int) -> None:
        def pin_threads() -> None:
            for thread in os.listdir(f"/proc/{self.pid}/task"):
                os.sched_setaffinity(int(thread), {core})

        with suppress(OSError):
            as_user_of(self.pid, pin_threads)

    def output(self) -> str:
        """The end of what the process printed."""
        start = max(0, os.fstat(self._log.fileno()).st_size - _LOG_TAIL_BYTES)
        return os.pread(self._log.fileno(), _LOG_TAIL_BYTES, start).decode(errors="replace")

    def last_words(self) -> str:
        """The last line that it printed."""
        return self.output().strip().rpartition("\n")[2]

    def clear_output(self) -> None:
        os.ftruncate(self._log.fileno(), 0)
        os.lseek(self._log.fileno(), 0, os.SEEK_SET)

    def crash(self) -> Crash:
        """Why its channel has closed."""
        if self._exit is None:
            try:
                self._exit = self._hear_from_zygote(Exited, _EXIT_GRACE_SECONDS)
            except TimeoutError:
                return Crash("The process closed its connection to the judge.")
        if self._exit.breach:
            return Crash(f"The process {self._exit.breach} and was stopped.")
        if (code := self._exit.code) >= 0:
            return Crash(f"The process exited with status {code}.")
        message = f"The process died of signal {-code} ({signal.strsignal(-code)})."
        return Crash(message, killed_from_outside=-code == signal.SIGKILL)

    def kill(self) -> None:
        """Returns once the process is gone, and with it its hold on the device."""
        if self._exit is None:
            with suppress(OSError):
                self._control.connection.shutdown(socket.SHUT_WR)
            self._exit = self._hear_from_zygote(Exited, _KILL_SECONDS)

    def close(self) -> None:
        try:
            self.kill()
        finally:
            self.channel.close()
            self._control.close()
            self._log.close()

    def _hear_from_zygote(self, kind: type[Expected], seconds: float) -> Expected:
        try:
            return self._control.expect(kind, time.monotonic() + seconds)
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
    allow_read: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._lock = threading.Lock()

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self.scratch_root, ignore_cleanup_errors=True)

    def spawn(
        self, role: str, scratch: Path, writable: Iterable[Path] = (), makes_buffers: bool = False
    ) -> Child:
        control, far_control = socket.socketpair()
        channel, far_channel = socket.socketpair()
        log = tempfile.TemporaryFile(dir=self.scratch_root)  # noqa: SIM115
        request = Spawn(
            role=role,
            scratch=str(scratch),
            sandbox=self.sandbox,
            cores=self.cores,
            readable=[str(path) for path in self.readable],
            writable=[str(path) for path in writable],
            allow_read=list(self.allow_read),
            makes_buffers=makes_buffers,
            descriptors=[far_control.fileno(), far_channel.fileno(), log.fileno()],
        )
        with self._lock, far_control, far_channel:
            try:
                self.requests.send(request)
            except ConnectionError as error:
                raise ZygoteLost from error
        return Child(Channel(channel), Channel(control), log)
