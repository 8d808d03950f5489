"""The warm parent of every confined process.

It is forked from the harness once torch is imported, and before the harness reads the secret. It
forks children on request, enforces their limits, and outlives the harness just long enough to kill
them all and remove their files.
"""

import gc
import os
import selectors
import shutil
import signal
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

from kbharness.formats.messages.process import Exited, Spawn, Spawned
from kbharness.sandbox import limits, policy
from kbharness.sandbox.channel import Channel
from kbharness.sandbox.host import (
    children,
    die_with_parent,
    kill_session,
    prctl,
    processes,
    signal_all,
)

_PR_SET_CHILD_SUBREAPER = 36
_POLL_SECONDS = 0.1
_CHANNEL_DESCRIPTOR = 3

# The function that a child runs. It must call `policy.confine_calls` before any stranger's code.
Role = Callable[[Channel, Spawn], None]


@dataclass
class _Process:
    pid: int
    scratch: Path
    capped: bool
    # The harness learns here how the child ended, and closes its end to have the child killed.
    control: Channel
    breach: str | None = None


def start(roles: dict[str, Role], scratch_root: Path) -> tuple[int, Channel]:
    """Fork the zygote. Returns its pid and the channel that takes requests."""
    ours, theirs = socket.socketpair()
    harness = os.getpid()
    if pid := os.fork():
        theirs.close()
        return pid, Channel(ours)
    try:
        # Its own session, so that a signal for the sweep's group leaves it to clean up.
        os.setsid()
        _keep_only(theirs.detach(), output=sys.stderr.fileno())
        _Zygote(roles, _inherited_channel()).serve()
    except BaseException:
        traceback.print_exc()
    finally:
        _kill_descendants()
        # The harness runs compilers of its own, for the prebuilt headers.
        kill_session(harness)
        shutil.rmtree(scratch_root, ignore_errors=True)
        os._exit(0)


def enter_sandbox(request: Spawn, software: list[Path]) -> None:
    """Move this process into its scratch folder, and confine it to that and `software`."""
    scratch = tempfile.tempdir = request.scratch
    bases = Path.cwd(), Path(os.path.expanduser("~"))
    os.chdir(scratch)
    os.environ.update(HOME=scratch, TMPDIR=scratch)
    for name in ("XDG_CACHE_HOME", "KBCTL_CACHE", "TORCHINDUCTOR_CACHE_DIR"):
        os.environ.pop(name, None)
    if request.sandbox:
        policy.confine_files(
            Path(scratch),
            [*software, *map(Path, [*request.readable, *request.allow_read])],
            [Path(path) for path in request.writable],
            request.makes_buffers,
        )
        policy.link_allowed_paths(map(Path, request.allow_read), bases, Path(scratch))


class _Zygote:
    def __init__(self, roles: dict[str, Role], requests: Channel) -> None:
        self._roles = roles
        self._requests = requests
        self._processes: dict[int, _Process] = {}
        self._software = policy.software_paths()
        self._selector = selectors.PollSelector()
        self._selector.register(requests.connection, selectors.EVENT_READ, self._fork)
        wake, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._selector.register(wake, selectors.EVENT_READ, partial(wake.recv, 4096))

    def serve(self) -> None:
        prctl(_PR_SET_CHILD_SUBREAPER, 1)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        # Otherwise the first collection in each child would copy every page of torch's objects.
        gc.freeze()
        next_poll = 0.0
        with suppress(EOFError, ConnectionError):
            while True:
                for key, _ in self._selector.select(_POLL_SECONDS if self._processes else None):
                    key.data()
                self._reap()
                if time.monotonic() > next_poll:
                    self._enforce_limits()
                    next_poll = time.monotonic() + _POLL_SECONDS

    def _fork(self) -> None:
        request = self._requests.expect(Spawn)
        control, channel, log = request.descriptors
        os.sched_setaffinity(0, request.cores)
        if not (pid := os.fork()):
            self._become_child(request, channel, log)
        os.close(channel)
        os.close(log)
        line = Channel(socket.socket(fileno=control))
        self._processes[pid] = _Process(pid, Path(request.scratch), request.sandbox, line)
        self._selector.register(line.connection, selectors.EVENT_READ, partial(_kill, pid))
        with suppress(OSError):
            line.send(Spawned(pid))

    def _become_child(self, request: Spawn, channel: int, log: int) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            # As an exception, a signal from outside would look like the answer's own failure.
            for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            os.setsid()
            die_with_parent()
            _keep_only(channel, output=log)
            enter_sandbox(request, self._software)
            self._roles[request.role](_inherited_channel(), request)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if process := self._processes.pop(ended[0], None):
                    _kill(process.pid)
                    with suppress(OSError):
                        code = os.waitstatus_to_exitcode(ended[1])
                        process.control.send(Exited(code, process.breach))
                    self._selector.unregister(process.control.connection)
                    process.control.close()

    def _enforce_limits(self) -> None:
        groups: dict[int, list[int]] = {pid: [pid] for pid in self._processes}
        for pid in processes():
            with suppress(OSError):
                if pid not in groups:
                    groups.get(os.getpgid(pid), []).append(pid)
        for process in self._processes.values():
            if process.capped and not process.breach:
                process.breach = limits.breach(groups[process.pid], process.scratch)
                if process.breach:
                    _kill(process.pid)


def _inherited_channel() -> Channel:
    return Channel(socket.socket(fileno=_CHANNEL_DESCRIPTOR), takes_descriptors=True)


def _kill(pid: int) -> None:
    signal_all(pid, signal.SIGKILL)


def _kill_descendants() -> None:
    """Orphans become our children, so this reaches every generation."""
    with suppress(ChildProcessError):
        while True:
            for pid in children(os.getpid()):
                _kill(pid)
            os.wait()


def _keep_only(channel: int, output: int) -> None:
    """Close every inherited descriptor but the channel, and print to `output`."""
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(channel, _CHANNEL_DESCRIPTOR)
    os.set_inheritable(_CHANNEL_DESCRIPTOR, False)
    os.closerange(_CHANNEL_DESCRIPTOR + 1, 2**20)
