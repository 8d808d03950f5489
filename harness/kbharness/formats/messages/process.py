"""Messages between the harness and the zygote, which starts every confined process."""

from kbharness.formats.messages import Message


class Spawn(Message, frozen=True, kw_only=True):
    """Asks for a new process."""

    # Names the function that the process runs.
    role: str
    scratch: str
    sandbox: bool
    cores: list[int]
    readable: list[str]
    writable: list[str]
    # Paths that the user opened with --allow-read.
    allow_read: list[str]
    # Whether it makes shared buffers, which the kernel's limit on a file's size would cap.
    makes_buffers: bool
    # The far ends of the control socket and of the channel, and the file for its output.
    descriptors: list[int]


class RunProfiler(Message, frozen=True):
    """Asks a new process to become this program, which starts a candidate process in turn."""

    command: list[str]
    variables: dict[str, str]


class Spawned(Message, frozen=True):
    """The process has been forked."""

    pid: int


class Exited(Message, frozen=True):
    """The process is gone."""

    # Negative for a signal.
    code: int
    # The limit that it passed, if it was stopped for that.
    breach: str | None
