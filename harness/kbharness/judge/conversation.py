"""Requests to one candidate process, with the builds it asks for and the failures it reports."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from kbharness.build.diagnostics import first_error
from kbharness.formats.record import Findings, Status
from kbharness.formats.verdict import MissingToolchain, OutOfMemory, Verdict
from kbharness.languages import Language
from kbharness.pipeline.build_service import BuildService, requested_extension
from kbharness.sandbox.channel import Message, typed
from kbharness.sandbox.child import Child

_MAX_TEXT = 4000
_STATUS_OF_FAILURE = {
    "extension": Status.BUILD_FAILED,
    "compiler": Status.BUILD_FAILED,
    "link": Status.BUILD_FAILED,
    "output": Status.WRONG_OUTPUT,
    "tampering": Status.RULE_BROKEN,
}
_ACTIVITY = {"load": "Importing the candidate", "construct": "Constructing ModelNew"}


class CompileError(Verdict):
    """A compiler refused the code, so no device is needed to confirm the verdict."""

    def __init__(self, message: str, log: str = "", is_timeout: bool = False) -> None:
        super().__init__(Status.BUILD_FAILED, message, log)
        self.is_timeout = is_timeout


@dataclass
class Builds:
    """One candidate's builds, over its rehearsal and its run."""

    service: BuildService
    language: Language
    code: str
    architecture: str
    findings: Findings
    limit: float
    spent: float = 0.0
    # The last build that failed. The candidate may have swallowed the error.
    failure: CompileError | None = None
    _seen: set[str] = field(default_factory=set)

    @property
    def seconds_left(self) -> float:
        return self.limit - self.spent

    def out_of_time(self) -> CompileError:
        return CompileError(f"The build took longer than {self.limit:g} s.", is_timeout=True)

    def serve(self, request: Message) -> tuple[Message, bytes]:
        extension = requested_extension(request, self.architecture)
        kit = self.service.kit_for(extension, self.language)
        start = time.monotonic()
        try:
            if self.seconds_left <= 0:
                raise TimeoutError
            outcome, cached = self.service.build(extension, self.language, kit, self.seconds_left)
        except TimeoutError:
            raise self.out_of_time() from None
        self.spent += time.monotonic() - start
        findings = self.findings
        findings.build_path = "stock" if findings.build_path == "stock" else outcome.route
        if (identity := repr(extension)) not in self._seen:
            self._seen.add(identity)
            findings.build_cached = cached and findings.build_cached is not False
        if outcome.library:
            return {"error": None, "kit": str(kit)}, outcome.library
        if part := self.language.missing_from_toolchain(outcome.log):
            self.service.forget(extension, self.language, kit)
            raise MissingToolchain(
                f"The {self.language.name} toolchain here lacks {part}. Install all of it."
            )
        if extension.with_cuda:
            self.service.require_target(self.architecture, self.language, kit)
        files = {PurePath(name).name: text for name, text in extension.files.items()}
        message = first_error(outcome.log, files, self.code)
        self.failure = CompileError(message[:_MAX_TEXT], _without_commands(outcome.log))
        return {"error": outcome.log}, b""


@dataclass
class Conversation:
    child: Child
    builds: Builds
    timeout: float
    emulated: bool
    # Until the candidate is imported, the process runs only our code and the task's.
    has_candidate: bool = False

    def ask(
        self, step: str, descriptors: Sequence[int] = (), blob: bytes = b"", **arguments: Any
    ) -> Message:
        """The reply to one request. Anything else that happens raises a Verdict."""
        self.has_candidate |= step == "load"
        try:
            self.child.send({"step": step, **arguments}, blob, descriptors)
            return self._reply(step)
        except Verdict as verdict:
            if self.has_candidate or isinstance(verdict, OutOfMemory):
                raise
            message = f"The task failed in the sandbox. {verdict.message}"
            raise Verdict(Status.UNJUDGED, message, verdict.log) from None

    def _reply(self, step: str) -> Message:
        left, compiling = self.timeout, False
        while True:
            start = time.monotonic()
            try:
                reply = self.child.receive(
                    start + (self.builds.seconds_left if compiling else left)
                )
            except TimeoutError:
                if compiling:
                    raise self.builds.out_of_time() from None
                activity = _ACTIVITY.get(step, "A call")
                message = f"{activity} took longer than {self.timeout:g} s."
                raise Verdict(Status.TIMED_OUT, message) from None
            if compiling:
                self.builds.spent += time.monotonic() - start
            else:
                left -= time.monotonic() - start
            if "compiling" in reply:
                compiling = bool(reply["compiling"])
            elif "build" in reply:
                self.child.send(*self.builds.serve(typed(reply, "build", dict)))
            elif "failure" in reply:
                raise self._verdict(reply)
            else:
                return reply

    def _verdict(self, reply: Message) -> Verdict:
        kind, message = typed(reply, "failure", str), typed(reply, "message", str)[:_MAX_TEXT]
        log = str(reply.get("log", ""))[-_MAX_TEXT:]
        if kind == "extension" and self.builds.failure:
            return self.builds.failure
        if kind == "compiler":
            return CompileError(message, log)
        if kind == "toolchain" and self.builds.language.raises_toolchain_faults:
            return MissingToolchain(message)
        if kind == "memory":
            return OutOfMemory(message)
        if kind == "emulator" and self.emulated:
            return Verdict(Status.UNJUDGED, f"The emulator cannot run this kernel. {message}", log)
        return Verdict(_STATUS_OF_FAILURE.get(kind, Status.RUNTIME_ERROR), message, log)


def _without_commands(log: str) -> str:
    return "\n".join(line for line in log.splitlines() if " -isystem " not in line)[:_MAX_TEXT]
