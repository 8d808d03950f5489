"""One job's way from response to record: extraction, rehearsal, a process of its own, a trial."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from kbharness.candidate import runner
from kbharness.common.cache_location import cache_folder
from kbharness.formats.job import Job, ProtocolName, Settings
from kbharness.formats.record import Findings, Record, Status, Timing
from kbharness.formats.response import ENTRY
from kbharness.formats.verdict import Crash, OutOfMemory, Verdict
from kbharness.judge import faults
from kbharness.judge.conversation import Builds, Conversation
from kbharness.judge.inputs.weights import OtherWeights, Weights
from kbharness.judge.protocols import paper, strict
from kbharness.judge.trial import Trial, stage
from kbharness.languages import LANGUAGES
from kbharness.pipeline.build_service import BuildService
from kbharness.pipeline.precompile import rehearse
from kbharness.pipeline.timing_lock import Quiet
from kbharness.platforms import Device, Platform
from kbharness.sandbox import limits
from kbharness.sandbox.channel import Garbled
from kbharness.sandbox.child import Child, Spawner, ZygoteLost

PROTOCOLS: dict[str, ModuleType] = {ProtocolName.STRICT: strict, ProtocolName.PAPER: paper}
_TIMEOUT, _LONG_TIMEOUT = 30.0, 120.0
_OPEN_SECONDS = 120


@dataclass(frozen=True)
class Bench:
    """What the cases of one harness process share."""

    settings: Settings
    platform: Platform
    # None under --build-only.
    device: Device | None
    architecture: str
    spawner: Spawner
    builds: BuildService
    quiet: Quiet
    timing_core: int
    sandbox: list[str]
    versions: dict[str, str]


class Case:
    """Call `extract`, `rehearse` and `judge` in turn until `record` is set, and then `close`.

    `open` may be called between the first and the last, on a thread of its own.
    """

    def __init__(self, job: Job, bench: Bench) -> None:
        self.job = job
        self.record: Record | None = None
        self._bench = bench
        self._settings = bench.settings
        self._protocol = PROTOCOLS[bench.settings.protocol]
        self._language = LANGUAGES[job.key.language]
        self._findings = Findings(
            emulated=bench.platform.name in self._language.emulated_on,
            device=bench.device.name if bench.device and not bench.device.hosted else None,
            versions=bench.versions | self._language.versions(),
            sandbox=bench.sandbox,
            caveats=[*bench.platform.caveats, *self._language.caveats],
        )
        self._cleanup = ExitStack()
        self._conversation: Conversation | None = None
        self._opened: Child | None = None

    def extract(self) -> None:
        with self._recording():
            code = self._language.extract(self.job.response)
            if code is None:
                raise Verdict(Status.NO_CODE, f"Nothing in the response defines {ENTRY}.")
            bench, limit = self._bench, self._settings.build_timeout
            self._builds = Builds(
                bench.builds, self._language, code, bench.architecture, self._findings, limit
            )
            self._scratch = Path(self._cleanup.enter_context(bench.spawner.scratch()))

    def rehearse(self) -> None:
        with self._recording(), stage(self._findings, "build"):
            child = self._spawn(rehearsal=True)
            try:
                rehearse(self._greet(child), self.job.task_source, self._settings.build_only)
            finally:
                child.kill()
            if self._settings.build_only:
                raise self._builds.failure or Verdict(Status.BUILT, "")

    def open(self) -> None:
        """Have a process ready for the trial. A device that admits only one must wait for that."""
        if not self._bench.platform.exclusive:
            start = time.monotonic()
            # It is tried again, and recorded, when the case has its turn.
            with suppress(OSError):
                self._opened = self._bench.quiet.open(self._spawn, _OPEN_SECONDS)
            self._open_seconds = time.monotonic() - start

    def judge(self) -> None:
        with self._recording():
            if self._opened:
                self._findings.stage_seconds["open"] = round(self._open_seconds, 4)
                self._greet(self._opened, seconds=1)
            else:
                self._greet(self._spawn())
            self._finish(Status.PASSED, "", timing=self._try_weights(self._protocol.FIRST_WEIGHTS))

    def blame_device(self) -> None:
        """If the same candidate leaves it unusable again on a fresh start, the verdict stands."""
        assert self.record is not None
        if self.job.attempt == 1 and self.record.status is not Status.UNJUDGED:
            self._finish(Status.UNJUDGED, "The device was left unusable.", self._findings.log)

    def close(self) -> None:
        self._cleanup.close()

    def _spawn(self, rehearsal: bool = False) -> Child:
        bench = self._bench
        child = bench.spawner.spawn(
            runner.ROLE,
            self._scratch,
            writable=[] if rehearsal else bench.platform.device_paths(),
            platform=bench.platform.name,
            language=self._language.name,
            architecture=bench.architecture,
            rehearsal=rehearsal,
            emulated=self._findings.emulated,
            tf32=self._protocol.USES_TF32,
        )
        return self._cleanup.enter_context(child)

    def _greet(self, child: Child, seconds: float = _OPEN_SECONDS) -> Conversation:
        device, emulated = self._bench.device, self._findings.emulated
        is_slow = emulated or (device and device.hosted)
        timeout = self._settings.timeout or (_LONG_TIMEOUT if is_slow else _TIMEOUT)
        self._conversation = Conversation(child, self._builds, timeout, emulated)
        try:
            greeting = child.receive(time.monotonic() + seconds)
        except (Crash, TimeoutError):
            last_words = child.output().strip().rpartition("\n")[2]
            message = f"A process for the candidate could not be started. {last_words}"
            raise Verdict(Status.UNJUDGED, message) from None
        self._findings.device = self._findings.device or greeting["device"]
        return self._conversation

    def _try_weights(self, weights: Weights) -> Timing | None:
        try:
            return self._try(weights)
        except OtherWeights as other:
            weights, first_failure = other.weights, other.verdict
        findings = self._findings
        findings.checked_calls = 0
        findings.max_abs_error = findings.relative_error = findings.allclose_tolerance = None
        self._greet(self._spawn())
        try:
            return self._try_weights(weights)
        except Verdict:
            # With its weights left alone it is wrong again, and perhaps now for that reason.
            if first_failure and not weights.copied and findings.checked_calls == 1:
                raise first_failure from None
            raise

    def _try(self, weights: Weights) -> Timing | None:
        bench, conversation = self._bench, self._conversation
        assert conversation is not None and bench.device is not None
        device, child = bench.device, conversation.child
        child.pin(bench.timing_core)
        trial = Trial(
            self.job, self._settings, device, bench.quiet, conversation, self._findings, weights
        )
        with trial.cleanup:
            try:
                timing: Timing | None = self._protocol.judge(trial)
                return timing
            except Exception as error:
                own_failure = error if isinstance(error, OutOfMemory) else None
                if not own_failure and (
                    isinstance(error, Verdict) or not device.is_out_of_memory(error)
                ):
                    raise
                during = device.memory()
                child.kill()
                raise faults.memory_fault(
                    self.job.task_source, during, device.memory(), own_failure
                ) from None
            finally:
                with stage(self._findings, "stop"):
                    child.kill()

    @contextmanager
    def _recording(self) -> Iterator[None]:
        """Whatever ends the case inside becomes its record."""
        try:
            yield
        except ZygoteLost:
            raise
        except Garbled:
            self._finish(
                Status.RULE_BROKEN, "The candidate interfered with the harness's messages."
            )
        except Verdict as verdict:
            if verdict.status is Status.UNJUDGED:
                verdict = self._own_mess() or verdict
            # The system may have killed it for somebody else's memory. Twice is no accident.
            suspect = isinstance(verdict, Crash) and verdict.killed_from_outside
            status = Status.UNJUDGED if suspect and self.job.attempt == 1 else verdict.status
            self._finish(status, verdict.message, verdict.log)
        except Exception as error:
            fault = faults.reference_fault(error)
            self._finish(fault.status, fault.message, fault.log)

    def _own_mess(self) -> Verdict | None:
        """What an earlier process of the candidate left behind can stop a later one starting."""
        capped = self._conversation and self._settings.sandbox
        breach = limits.breach([], self._scratch) if capped else None
        return Crash(f"The process {breach} and was stopped.") if breach else None

    def _finish(
        self, status: Status, message: str, log: str = "", timing: Timing | None = None
    ) -> None:
        if status not in (Status.PASSED, Status.BUILT):
            printed = self._conversation.child.output() if self._conversation else ""
            self._findings.log = log or printed
            folders = (self._bench.spawner.scratch_root, cache_folder())
            faults.stop_if_disk_is_full(message + self._findings.log, folders)
        self.record = self.job.record(self._settings, status, message, self._findings, timing)
