"""The harness's handle on a confined process."""

import math
import os
import signal
import socket
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from msgspec import structs

from kbharness.common.countdown import Countdown
from kbharness.formats.messages import Message
from kbharness.formats.messages.process import Exited, Spawn, Spawned
from kbharness.formats.verdict import Crash
from kbharness.sandbox.channel import Channel, Expected
from kbharness.sandbox.host import as_user_of, is_running, is_stopped, signal_all

_EXIT_GRACE_SECONDS = 2.0
# Tearing down a device context that runs an endless kernel can take a while.
_KILL_SECONDS = 60.0
_PAUSE_POLLS = 25_000
_LOG_TAIL_BYTES = 4000
# The signals that a program brings on itself. SIGBUS is not one: it follows a truncated library.
_OWN_SIGNALS = {
    *(signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL, signal.SIGTRAP),
    *(signal.SIGSYS, signal.SIGXFSZ),
}


class ZygoteLost(Exception):
    """The parent of all confined processes is gone, so this harness can judge no more."""


class Child:
    """A process that the zygote has forked: a candidate, a compiler or a judge."""

    def __init__(
        self, channel: Channel, control: Channel, log: IO[bytes], zygote: int, scratch: Path
    ) -> None:
        self.channel = channel
        self.scratch = scratch
        self._control = control
        self._log = log
        self._zygote = zygote
        self._exit: Exited | None = None
        # Whether it was ever found stopped while someone was waiting for it.
        self.was_stopped = False
        # Whether the harness itself has stopped it.
        self.is_paused = False
        self._pausing = threading.Lock()
        # What limits on waiting for it are counted on.
        self.clock: Callable[[], float] = time.monotonic
        self.pid = self._hear_from_zygote(Spawned, _KILL_SECONDS).pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, message: Message, deadline: Countdown | None = None) -> None:
        """Raises Crash or TimeoutError."""
        try:
            self.channel.send(message, deadline)
        except ConnectionError:
            raise self.crash() from None

    def receive(self, deadline: Countdown | None = None) -> Message:
        """Raises Crash, Garbled or TimeoutError."""
        try:
            return self.channel.receive(deadline)
        except (EOFError, ConnectionError):
            raise self.crash() from None

    def is_stopped(self, alone: bool = False) -> bool:
        """Whether someone else has stopped it. Ask this only while it should be running."""
        with self._pausing:
            self.was_stopped |= (stopped := not self.is_paused and is_stopped(self.pid, alone))
        return stopped

    def deadline(self, seconds: float) -> Countdown:
        """A limit on waiting for this process."""
        return Countdown(seconds, self.is_stopped, clock=self.clock)

    def pause(self) -> None:
        with self._pausing:
            self.is_paused = True
            self._signal(signal.SIGSTOP)

    def wait_until_paused(self) -> None:
        """A process inside a call to the driver stops only when that call returns."""
        for _ in range(_PAUSE_POLLS):
            if not is_running(self.pid):
                break
            time.sleep(2e-4)

    def resume(self, wake: bool = True) -> None:
        """Without `wake`, it stays stopped until whoever else has paused it resumes it."""
        with self._pausing:
            if wake:
                self._signal(signal.SIGCONT)
            self.is_paused = False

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
        return Crash(message, killed_from_outside=-code not in _OWN_SIGNALS)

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

    def _signal(self, number: int) -> None:
        """Once it is known to be gone, its number may be another's."""
        if self._exit is None:
            signal_all(self.pid, number)

    def _hear_from_zygote(self, kind: type[Expected], seconds: float) -> Expected:
        deadline = Countdown(seconds, lambda: is_stopped(self._zygote, alone=True), math.inf)
        try:
            return self._control.expect(kind, deadline)
        except (EOFError, ConnectionError) as error:
            raise ZygoteLost from error


@dataclass
class Spawner:
    """Asks the zygote for children. Safe to call from any thread."""

    zygote_pid: int
    requests: Channel
    scratch_root: Path
    sandbox: bool
    cores: list[int]
    readable: list[Path]
    allow_read: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._root_mode = stat.S_IMODE(self.scratch_root.stat().st_mode)

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self._root(), ignore_cleanup_errors=True)

    def request(
        self,
        role: str,
        scratch: Path,
        writable: Iterable[Path],
        makes_buffers: bool = False,
        descriptors: Iterable[int] = (),
    ) -> Spawn:
        return Spawn(
            role=role,
            scratch=str(scratch),
            sandbox=self.sandbox,
            cores=self.cores,
            readable=[str(path) for path in self.readable],
            writable=[str(path) for path in writable],
            allow_read=list(self.allow_read),
            makes_buffers=makes_buffers,
            descriptors=list(descriptors),
        )

    def spawn(
        self,
        role: str,
        scratch: Path,
        writable: Iterable[Path] = (),
        makes_buffers: bool = False,
        trusted: bool = False,
    ) -> Child:
        """A `trusted` child runs no stranger's code, and is not confined."""
        control, far_control = socket.socketpair()
        channel, far_channel = socket.socketpair()
        log = tempfile.TemporaryFile(dir=self._root())  # noqa: SIM115
        descriptors = [far_control.fileno(), far_channel.fileno(), log.fileno()]
        request = self.request(role, scratch, writable, makes_buffers, descriptors)
        request = structs.replace(request, sandbox=self.sandbox and not trusted)
        with self._lock, far_control, far_channel:
            try:
                self.requests.send(request)
            except ConnectionError as error:
                raise ZygoteLost from error
        return Child(Channel(channel), Channel(control), log, self.zygote_pid, scratch)

    def _root(self) -> Path:
        """Made again if a cleaner of temporary files has removed it."""
        self.scratch_root.mkdir(self._root_mode, parents=True, exist_ok=True)
        found = self.scratch_root.lstat()
        if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
            raise ZygoteLost(f"Someone else has made {self.scratch_root} in place of ours.")
        return self.scratch_root
