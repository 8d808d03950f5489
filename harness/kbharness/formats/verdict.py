"""A verdict as data, and the exceptions that carry one out of the step that reached it."""

from dataclasses import dataclass
from typing import Self

from kbharness.formats.record import Status


@dataclass(frozen=True)
class Ruling:
    """A status with its reason."""

    status: Status
    message: str = ""
    log: str = ""
    # The system may have killed a process for somebody else's memory, so it gets another try.
    killed_from_outside: bool = False
    # The candidate could not allocate, which is its own fault only if the device had room.
    out_of_memory: bool = False
    left_out: bool = False
    # It is unjudged, and would be so again on another attempt.
    permanent: bool = False
    # A tool or a file failed, so the fault is the answer's only if a known good one works.
    in_doubt: bool = False


class Verdict(Exception):
    """Raised wherever the status of a candidate becomes clear."""

    in_doubt = False
    permanent = False
    # It was reached while precompiling, and may not stand on the device.
    needs_device = False

    def __init__(
        self, status: Status, message: str, log: str = "", killed_from_outside: bool = False
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.log = log
        self.killed_from_outside = killed_from_outside

    @property
    def ruling(self) -> Ruling:
        out_of_memory = isinstance(self, OutOfMemory)
        return Ruling(
            self.status,
            self.message,
            self.log,
            self.killed_from_outside,
            out_of_memory,
            permanent=self.permanent,
            in_doubt=self.in_doubt,
        )

    @staticmethod
    def of(ruling: Ruling) -> "Verdict":
        verdict = Verdict(ruling.status, ruling.message, ruling.log, ruling.killed_from_outside)
        verdict.in_doubt, verdict.permanent = ruling.in_doubt, ruling.permanent
        return verdict


class Crash(Verdict):
    """The candidate's process died."""

    def __init__(self, message: str, killed_from_outside: bool = False) -> None:
        super().__init__(Status.RUNTIME_ERROR, message, killed_from_outside=killed_from_outside)


class CompileError(Verdict):
    """A compiler refused the code, so no device is needed to confirm the verdict."""

    def __init__(self, message: str, log: str = "", is_timeout: bool = False) -> None:
        super().__init__(Status.BUILD_FAILED, message, log)
        self.is_timeout = is_timeout

    @classmethod
    def out_of_time(cls, limit: float) -> Self:
        return cls(f"The build took longer than {limit:g} s.", is_timeout=True)


class OutOfMemory(Verdict):
    """The candidate could not allocate. Whose fault that is depends on who holds the memory."""

    def __init__(self, message: str) -> None:
        super().__init__(Status.RUNTIME_ERROR, message)


class MissingToolchain(Verdict):
    """A build failed for want of something on this machine."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(Status.UNJUDGED, message, log)


class Unjudgeable(Verdict):
    """This machine, with these settings, can never give the answer a verdict."""

    permanent = True

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(Status.UNJUDGED, message, log)


class EmulatorLimit(Unjudgeable):
    """The kernel compiles for its device, and only that device can say whether it is right."""

    def __init__(self, reason: str, log: str = "") -> None:
        super().__init__(f"The emulator cannot run this kernel. {reason}", log)


class LeftOut(Verdict):
    """The task makes no sense in the form that was asked for, so no answer to it is scored."""

    def __init__(self, reason: str) -> None:
        super().__init__(Status.UNJUDGED, f"The task is left out. {reason}")

    @property
    def ruling(self) -> Ruling:
        return Ruling(self.status, self.message, left_out=True, permanent=True)


GARBLED = Ruling(Status.RULE_BROKEN, "The candidate interfered with the harness's messages.")
