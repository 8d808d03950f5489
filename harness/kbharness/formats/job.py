"""The shard format: a line of settings, then a line for each job."""

import json
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Self

import msgspec

from kbharness.formats.key import Key
from kbharness.formats.mutants import Survey
from kbharness.formats.record import (
    SCHEMA,
    Findings,
    Record,
    Status,
    Timing,
    check_schema,
    text_hash,
    well_formed,
)


class ProtocolName(StrEnum):
    """The sets of rules that docs/protocol.md describes."""

    STRICT = "strict"
    PAPER = "paper"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How candidates are judged."""

    protocol: str = "strict"
    # Of `allclose`, under the paper protocol.
    tolerance: float = 1e-2
    # Whether the user gave it, in which case it replaces a task's or a suite's own.
    overrides_tolerance: bool = False
    # Seconds for one step of a candidate: its import, its constructor or one call.
    timeout: float | None = None
    build_timeout: float = 600.0
    # "compile" times the reference under torch.compile as well.
    baseline: str = "eager"
    build_only: bool = False
    fast_build: bool = True
    own_work: bool = True
    # Off for an audit: the strict protocol then checks its calls and measures nothing.
    timed: bool = True
    # Whether to run each answer again under the vendor's profilers, after its verdict.
    profile: bool = False
    sandbox: bool = True
    # Whether the jobs belong to one run. Code that comes again then keeps its verdict, and so does
    # an answer to a degenerate task.
    is_one_run: bool = False
    # How many answers may be on one device at once. By default, as many as suit the machine.
    lanes: int | None = None
    # Absolute paths that tasks and answers may read in spite of the sandbox.
    allow_read: tuple[str, ...] = ()
    # Every seed derives from it. No process that runs a task or an answer ever holds it.
    secret: str = ""
    image_digest: str | None = None

    def to_json(self) -> str:
        return json.dumps({"schema": SCHEMA, **asdict(self)})

    @classmethod
    def from_json(cls, line: str) -> Self:
        data = json.loads(line)
        check_schema(data, "The shard")
        return msgspec.convert(data, cls)


@dataclass(frozen=True, kw_only=True)
class Job:
    """One response, with all that is needed to judge it."""

    key: Key
    category: str
    task_source: str
    response: str
    attempt: int = 1
    # Trusted tasks may share a judging process. Any other shares one only with itself.
    trusted: bool = True
    # Seconds for all the work on this answer, not counting its waits for a turn.
    deadline: float | None = None
    # A name that the answer may give its class in place of ModelNew.
    answer_class: str | None = None
    # Off for a response that is known to build nothing, which saves it a process.
    precompile: bool = True
    # Set by the audit. The response is then not judged, and the message lists the task's mutants.
    survey: Survey | None = None

    def to_json(self) -> str:
        return json.dumps(msgspec.to_builtins(self))

    @classmethod
    def from_json(cls, line: str) -> Self:
        return msgspec.convert(json.loads(line), cls)

    def record(
        self,
        settings: Settings,
        status: Status,
        message: str,
        findings: Findings | None = None,
        timing: Timing | None = None,
    ) -> Record:
        findings = findings or Findings()
        return Record(
            key=self.key,
            category=self.category,
            protocol=settings.protocol,
            status=status,
            message=well_formed(message),
            task_hash=text_hash(self.task_source),
            candidate_hash=text_hash(self.response),
            attempt=self.attempt,
            image_digest=settings.image_digest,
            timing=timing,
            findings=replace(findings, log=well_formed(findings.log)),
        )
