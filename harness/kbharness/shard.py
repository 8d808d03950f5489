"""The shard format: a line of settings, then a line for each job."""

import json
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Self

from kbharness.record import SCHEMA, Findings, Key, Record, Status, Timing, check_schema, text_hash


class ProtocolName(StrEnum):
    STRICT = "strict"
    PAPER = "paper"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How candidates are judged."""

    protocol: str = "strict"
    # Of `allclose`, under the paper protocol.
    tolerance: float = 1e-2
    # Seconds for one step of a candidate: its import, its constructor or one call.
    timeout: float | None = None
    build_timeout: float = 600.0
    # "compile" times the reference under torch.compile as well.
    baseline: str = "eager"
    build_only: bool = False
    fast_build: bool = True
    own_work: bool = True
    sandbox: bool = True
    # Every seed derives from it. No candidate process ever holds it.
    secret: str = ""
    image_digest: str | None = None

    def to_json(self) -> str:
        return json.dumps({"schema": SCHEMA, **asdict(self)})

    @classmethod
    def from_json(cls, line: str) -> Self:
        data = json.loads(line)
        check_schema(data, "The shard")
        del data["schema"]
        return cls(**data)


@dataclass(frozen=True, kw_only=True)
class Job:
    """One response, with all that is needed to judge it."""

    key: Key
    category: str
    task_source: str
    response: str
    attempt: int = 1

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, line: str) -> Self:
        data = json.loads(line)
        return cls(**data | {"key": Key.of(data["key"])})

    def record(
        self,
        settings: Settings,
        status: Status,
        message: str,
        findings: Findings | None = None,
        timing: Timing | None = None,
    ) -> Record:
        return Record(
            key=self.key,
            category=self.category,
            protocol=settings.protocol,
            status=status,
            message=message,
            task_hash=text_hash(self.task_source),
            candidate_hash=text_hash(self.response),
            attempt=self.attempt,
            image_digest=settings.image_digest,
            timing=timing,
            findings=findings or Findings(),
        )
