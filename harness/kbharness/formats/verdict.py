"""How a judgement ends early."""

from kbharness.formats.record import Status


class Verdict(Exception):
    """Raised wherever the status of a candidate becomes clear."""

    def __init__(self, status: Status, message: str, log: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.log = log


class Crash(Verdict):
    """The candidate's process died."""

    def __init__(self, message: str, killed_from_outside: bool = False) -> None:
        super().__init__(Status.RUNTIME_ERROR, message)
        self.killed_from_outside = killed_from_outside


class CompilerStopped(Crash):
    """By the machine, it seems. If that happens again, the build has failed."""

    def __init__(self, message: str) -> None:
        super().__init__(f"The compiler was stopped. {message}", killed_from_outside=True)
        self.status = Status.BUILD_FAILED


class OutOfMemory(Verdict):
    """The candidate could not allocate. Whose fault that is depends on who holds the memory."""

    def __init__(self, message: str) -> None:
        super().__init__(Status.RUNTIME_ERROR, message)


class MissingToolchain(Verdict):
    """A build failed for want of something on this machine."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(Status.UNJUDGED, message, log)
