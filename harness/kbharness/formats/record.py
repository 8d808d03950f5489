"""The record format: the result for one candidate, as one line of JSON."""

import hashlib
import json
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from typing import Any, Self

import msgspec

from kbharness.errors import UserError
from kbharness.formats import advice
from kbharness.formats.findings import (
    Accuracy,
    Attribution,
    Breakdown,
    BuildSummary,
    CompiledBaseline,
    Degeneracy,
    Environment,
    Generation,
    Part,
    Profile,
    Roofline,
    UnmatchedWeights,
)
from kbharness.formats.key import Key

# The version of the formats of runs, records and shards.
SCHEMA = 2
# Raise this with any change that could alter a verdict or a time. Runs of format 1 have revision 1.
JUDGE_REVISION = 2


class Status(StrEnum):
    """The verdict on a candidate. docs/protocol.md defines each."""

    PASSED = "passed"
    BUILT = "built"
    NO_CODE = "no_code"
    BUILD_FAILED = "build_failed"
    RUNTIME_ERROR = "runtime_error"
    TIMED_OUT = "timed_out"
    WRONG_OUTPUT = "wrong_output"
    NO_KERNEL = "no_kernel"
    RULE_BROKEN = "rule_broken"
    UNJUDGED = "unjudged"

    @property
    def compiled(self) -> bool:
        return self not in (Status.NO_CODE, Status.BUILD_FAILED, Status.UNJUDGED)


_MAX_FEEDBACK = 800
_OPENINGS = {
    Status.PASSED: "The answer is correct.",
    Status.BUILT: "The answer compiles. It was not run.",
    Status.NO_CODE: "No answer was found.",
    Status.BUILD_FAILED: "The answer does not compile:",
    Status.RUNTIME_ERROR: "The answer fails when run:",
    Status.TIMED_OUT: "The answer does not finish.",
    Status.WRONG_OUTPUT: "The answer is wrong:",
    Status.NO_KERNEL: "The answer must do real work in a kernel of its own.",
    Status.RULE_BROKEN: "The answer breaks a rule.",
    Status.UNJUDGED: "The answer could not be judged, through no fault of its own.",
}


@dataclass(frozen=True, kw_only=True)
class Timing:
    """The times of the candidate and the baseline, and a 95% interval for their ratio."""

    candidate_ms: float
    baseline_ms: float
    speedup: float
    speedup_low: float
    speedup_high: float
    timed_calls: int
    # Whole calls on the host's clock, launches included.
    call_ms: float | None = None
    baseline_call_ms: float | None = None


@dataclass(frozen=True, kw_only=True)
class VariantResult:
    """The verdict for one variant of a task, such as one of its shapes."""

    name: str
    status: Status
    checked_calls: int = 0
    timing: Timing | None = None


@dataclass(frozen=True, kw_only=True)
class Findings(
    Profile,
    Generation,
    CompiledBaseline,
    Roofline,
    Breakdown,
    Attribution,
    UnmatchedWeights,
    Degeneracy,
    Accuracy,
    BuildSummary,
    Environment,
):
    """All that a record says besides its verdict and times. docs/formats.md explains each field."""

    weights: str | None = None
    # Only records of format 1 have it: whether the answer stayed right with changed weights.
    follows_weights: bool | None = None
    # The task makes no sense in this form, as when it overflows, so the answer is unjudged.
    left_out: bool = False
    variants: list[VariantResult] | None = None
    # For an `unjudged` record: another attempt would end the same way, so none is made.
    permanent: bool = False
    # Whether this is a copy of the record of another answer with the same code.
    duplicate: bool = False
    log: str = ""
    stage_seconds: dict[str, float] = field(default_factory=dict)

    def including(self, *parts: Part) -> Self:
        """A copy with the fields that these stages found."""
        return replace(
            self, **{name: value for part in parts for name, value in vars(part).items()}
        )


@dataclass(frozen=True, kw_only=True)
class Record:
    """The result for one candidate: its verdict, its times if it passed, and other findings."""

    key: Key
    category: str
    protocol: str
    status: Status
    message: str
    task_hash: str
    candidate_hash: str
    attempt: int = 1
    image_digest: str | None = None
    judge_revision: int = JUDGE_REVISION
    timing: Timing | None = None
    findings: Findings = field(default_factory=Findings)

    def __post_init__(self) -> None:
        if self.timing and (self.status is not Status.PASSED or self.findings.emulated):
            raise ValueError(f"{self.key.task}: only a pass on a real device has a timing")

    @property
    def may_be_retried(self) -> bool:
        return self.status is Status.UNJUDGED and not self.findings.permanent

    @property
    def feedback(self) -> str:
        """A few lines fit to hand back to the model. Our own faults are none of its business."""
        if self.status is Status.UNJUDGED:
            return _OPENINGS[self.status]
        sentences = [_OPENINGS[self.status], self.message[:_MAX_FEEDBACK]]
        if timing := self.timing:
            sentences.append(
                f"It takes {timing.candidate_ms:.3g} ms and PyTorch takes "
                f"{timing.baseline_ms:.3g} ms, a speedup of {timing.speedup:.3g}x."
            )
            sentences += advice.on_speed(timing.candidate_ms, self.findings, self.findings)
        sentences += advice.on_profile(self.findings)
        return " ".join(filter(None, sentences))

    def to_dict(self) -> dict[str, Any]:
        """One flat object, so that a line of records.jsonl is a row of a table."""
        data = msgspec.to_builtins(self)
        del data["key"]
        key, timing, findings = self.key.to_dict(), data.pop("timing"), data.pop("findings")
        timing = timing or dict.fromkeys(item.name for item in fields(Timing))
        return {"schema": SCHEMA, **key, **data, "feedback": self.feedback, **timing, **findings}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), allow_nan=False)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        check_schema(data, "A record")
        timing = None if data["speedup"] is None else data
        return msgspec.convert(data | {"key": data, "timing": timing, "findings": data}, cls)


def check_schema(data: dict[str, Any], what: str) -> None:
    if not isinstance(data["schema"], int):
        raise UserError(
            f"{what} has {data['schema']!r} for its format version, not a whole number."
        )
    if data["schema"] != SCHEMA:
        raise UserError(
            f"{what} has format version {data['schema']}; this kbctl reads {SCHEMA}. Upgrade kbctl."
        )


def well_formed(text: str) -> str:
    """The text with U+FFFD for each lone surrogate, which UTF-8 cannot hold."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
