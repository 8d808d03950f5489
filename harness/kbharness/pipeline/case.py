"""One job's way from response to record: extract the code, precompile it, and have it judged."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

from msgspec import structs

from kbharness.common.cache_location import cache_folder
from kbharness.common.stopwatch import Stopwatch
from kbharness.errors import UserError
from kbharness.formats.extension import Extension
from kbharness.formats.findings import Environment, Profile
from kbharness.formats.job import Job
from kbharness.formats.messages import Garbled
from kbharness.formats.messages.build import BuildResult
from kbharness.formats.messages.candidate import LoadTask
from kbharness.formats.messages.judge import BuildLedger, JudgeCandidate, Judgement
from kbharness.formats.record import Findings, Record, Status
from kbharness.formats.response import ENTRY, extract
from kbharness.formats.response.sources import Sources
from kbharness.formats.verdict import GARBLED, MissingToolchain, Ruling, Unjudgeable, Verdict
from kbharness.judge import faults
from kbharness.judge.link.conversation import Conversation
from kbharness.languages import LANGUAGES
from kbharness.pipeline.bench import Bench
from kbharness.pipeline.builds import foreign, unbuilt
from kbharness.pipeline.builds.candidate import CandidateBuilds
from kbharness.pipeline.builds.precompile import precompile
from kbharness.pipeline.builds.side_by_side import build_side_by_side, has_several_extensions
from kbharness.pipeline.candidates import Candidates
from kbharness.pipeline.deadline import Deadline, OutOfTime
from kbharness.pipeline.profiling import Profiling
from kbharness.pipeline.second_try import SecondTries, Trouble, control_job
from kbharness.pipeline.sharing.lane import Crowded
from kbharness.pipeline.turn import Turn
from kbharness.sandbox import limits
from kbharness.sandbox.child import ZygoteLost

_TIMEOUT, _LONG_TIMEOUT = 30.0, 120.0
_DEGENERATE = Ruling(Status.UNJUDGED, "The task's output ignores its input.", permanent=True)


class Case:
    """One job in progress.

    Call `extract`, `precompile` and `judge` in turn until `record` is set, and then `close`.
    `open` may be called between the first and the last, on a thread of its own.
    """

    def __init__(self, job: Job, bench: Bench, is_control: bool = False) -> None:
        """A control is an answer that is known to be good, and is run to test the machine."""
        self.job = job
        self.record: Record | None = None
        self._bench = bench
        self._settings = bench.settings
        self._language = LANGUAGES[job.key.language]
        self._candidates = Candidates(bench, self._language)
        self._emulated = self._candidates.emulated
        hosted = bench.device is not None and bench.device.hosted
        self._timeout = bench.settings.timeout or (
            _LONG_TIMEOUT if self._emulated or hosted else _TIMEOUT
        )
        compiles = bench.settings.baseline == "compile"
        self._deadline = Deadline(job, bench.settings.build_timeout if compiles else self._timeout)
        self._ledger = BuildLedger(bench.settings.build_timeout)
        self._builds = CandidateBuilds(
            bench.builds,
            self._language,
            bench.architecture,
            bench.settings.build_timeout,
            is_control,
        )
        self._versions = bench.versions | self._language.versions()
        self._stopwatch = Stopwatch()
        self._turn: Turn | None = None
        # Whatever went wrong with an earlier attempt must not hurt other answers again.
        self._needs_device_alone = job.attempt > 1
        self._is_control = is_control
        self._second_tries = SecondTries()
        # What the supervisor saw during the latest try.
        self._troubles: set[Trouble] = set()

    @property
    def code(self) -> str:
        return self._builds.code

    def extract(self) -> None:
        with self._recording():
            if (code := self._code()) is None:
                raise Verdict(Status.NO_CODE, f"Nothing in the response defines {ENTRY}.")
            if lack := self._language.missing_extra():
                raise Unjudgeable(lack)
            self._builds.code = code
            self._candidates.new_scratch()

    def adopt(self, candidates: Candidates) -> None:
        """After `extract`, take a folder and a process that were made before the job came."""
        self._candidates.close()
        self._candidates = candidates

    def precompile(self) -> None:
        with self._recording():
            with self._stopwatch("build"):
                ruling = self._settled(self._precompile_once, on_device=False).ruling
            if ruling.status is not Status.BUILT or self._settings.build_only:
                self._finish(ruling)

    def open(self) -> None:
        """Have a process ready for the trial. A device that admits only one must wait for that."""
        if not self._bench.platform.exclusive:
            with self._stopwatch("open"):
                self._candidates.open_ahead()

    def judge(self) -> None:
        with self._recording():
            judgement = self._settled(self._judge_once, on_device=True)
            if self._settings.profile and not self._is_control:
                judgement = self._profiled(judgement)
            self._finish(judgement.ruling, judgement)

    def close(self) -> None:
        with closing(self._candidates):
            self._end_turn()

    def _code(self) -> str | None:
        code, alias = self._language.extract(self.job.response), self.job.answer_class
        if code is None and alias and (code := extract(self.job.response, alias)):
            sources = Sources.of(code)
            code = replace(sources, main=f"{sources.main}\n{ENTRY} = {alias}\n").listing
        return code

    def _settled(self, stage: Callable[[], Judgement], on_device: bool) -> Judgement:
        """Runs a stage, and runs it again if something besides the answer may have spoiled it."""
        while True:
            self._troubles.clear()
            judgement = self._attempt(stage)
            troubles = self._troubles_of(judgement)
            if (reason := self._second_tries.grant(troubles)) is None:
                if Trouble.DAMAGE in troubles:
                    raise Verdict(Status.UNJUDGED, "Something keeps changing the judge's files.")
                return judgement
            self._end_turn()
            self._needs_device_alone |= reason is Trouble.CROWD
            if reason in (Trouble.CROWD, Trouble.SUSPENSION, Trouble.STOP):
                self._deadline.restart()
            else:
                self._builds.forget()
            if reason is Trouble.DOUBT:
                self._require_control(on_device)
            self._ledger = BuildLedger(self._settings.build_timeout)
            self._candidates.new_scratch()

    def _attempt(self, stage: Callable[[], Judgement]) -> Judgement:
        try:
            return stage()
        except (Verdict, OutOfTime) as ending:
            return Judgement(ending.ruling, Findings())
        except Crowded:
            self._troubles.add(Trouble.CROWD)
            return Judgement(Ruling(Status.UNJUDGED, "The device was crowded."), Findings())

    def _troubles_of(self, judgement: Judgement) -> set[Trouble]:
        ruling, troubles = judgement.ruling, set(self._troubles)
        if ruling.in_doubt:
            troubles.add(Trouble.DOUBT)
        if ruling.killed_from_outside:
            troubles.add(Trouble.KILL)
        if (latest := self._candidates.latest) and latest.was_stopped:
            troubles.add(Trouble.STOP)
        if ruling.status in (Status.PASSED, Status.BUILT) and not ruling.in_doubt:
            return troubles if judgement.timing else troubles & {Trouble.KILL}
        if ruling.status is Status.WRONG_OUTPUT:
            # No suspension changes a value, and a race must not get a second chance.
            troubles -= {Trouble.SUSPENSION, Trouble.STOP}
        if not self._candidates.scratch.is_dir() or self._builds.runtime_has_changed():
            troubles.add(Trouble.DAMAGE)
        return troubles

    def _require_control(self, on_device: bool) -> None:
        """Take the language's sample as far as this answer has come. It must not fail alike."""
        job = control_job(self._language, self.job.key.platform)
        if self._is_control or job is None:
            return
        with closing(Case(job, self._bench, is_control=True)) as control:
            control.extract()
            control.precompile()
            if on_device and not control.record:
                control.judge()
        failures = (Status.BUILD_FAILED, Status.RUNTIME_ERROR, Status.UNJUDGED)
        if (record := control.record) and record.status in failures:
            message = f"A known good {self._language.name} answer fails here too. {record.message}"
            raise MissingToolchain(message, record.findings.log)

    def _precompile_once(self) -> Judgement:
        if (platform := self._bench.platform.name) in self._language.ported_to:
            if self._settings.build_only:
                message = f"On {platform}, {self._language.name} compiles only beside its device."
                return Judgement(Ruling(Status.UNJUDGED, message, permanent=True), Findings())
        elif self.job.precompile:
            self._run_without_device()
        in_doubt = self._ledger.unloaded > 0
        if self._is_control and in_doubt:
            return Judgement(
                Ruling(Status.BUILD_FAILED, "It does not load.", in_doubt=True), Findings()
            )
        failure = self._ledger.failure if self._settings.build_only else None
        return Judgement(failure or Ruling(Status.BUILT, in_doubt=in_doubt), Findings())

    def _judge_once(self) -> Judgement:
        request = partial(
            JudgeCandidate,
            key=self.job.key,
            task_source=self.job.task_source,
            code=self._builds.code,
            emulated=self._emulated,
            timeout=self._timeout,
            builds=self._ledger,
            survey=self.job.survey,
            reports_progress=self._deadline.applies,
        )
        turn = self._turn = Turn(
            self._bench,
            self._candidates,
            self._build,
            self._needs_device_alone,
            min(self._timeout, self._deadline.left),
        )
        try:
            judgement = turn.judge(self.job, request, self._deadline)
        except BaseException:
            self._end_turn()
            raise
        finally:
            self._troubles |= turn.troubles
        # The record of a pass need not wait for its process to be stopped.
        if judgement.ruling.status is Status.PASSED:
            return judgement
        if self._end_turn() or not self._may_blame_device(judgement.ruling):
            return judgement
        return Judgement(
            Ruling(Status.UNJUDGED, "The device was left unusable.", judgement.ruling.log),
            Findings(),
        )

    def _end_turn(self) -> bool:
        """Returns False if the device was left unusable."""
        turn, self._turn = self._turn, None
        return turn is None or turn.end()

    def _may_blame_device(self, ruling: Ruling) -> bool:
        """If the same candidate leaves it unusable on its retry as well, the verdict stands."""
        return self.job.attempt == 1 and ruling.status is not Status.UNJUDGED

    def _run_without_device(self) -> None:
        task = LoadTask(self.job.task_source, seed=0, form=self.job.key.form)
        if has_several_extensions(self.code):
            with self._without_device() as conversation:
                build_side_by_side(conversation, task, self.code)
        with self._without_device() as conversation:
            precompile(conversation, self._builds, task, self._versions, self._settings.build_only)

    @contextmanager
    def _without_device(self) -> Iterator[Conversation]:
        child = self._candidates.without_device()
        try:
            yield Conversation(
                self._deadline.watch(child, is_judge=False),
                self._language,
                self._emulated,
                self._timeout,
                self._ledger,
                self._build,
            )
        finally:
            child.kill()

    def _build(self, extension: Extension, seconds_left: float) -> BuildResult:
        refusal = foreign.refusal(extension, self._bench.platform.name)
        return refusal or self._deadline.build(self._builds.build, extension, seconds_left)

    def _profiled(self, judgement: Judgement) -> Judgement:
        platform, found = self._bench.platform, judgement.findings
        profilers = platform.profilers(judgement.ruling.status, found.kernels or [])
        if profilers is None:
            profile = Profile(profile_notes=[f"The platform {platform.name} has no profiler."])
        else:
            profiling = Profiling(
                bench=self._bench,
                set_up=self._candidates.set_up(precompiling=False),
                task=LoadTask(self.job.task_source, seed=0, form=self.job.key.form),
                code=self._builds.code,
                build=self._build,
            )
            self._end_turn()
            with self._stopwatch("profile"):
                profile = profiling.run(profilers)
        return structs.replace(judgement, findings=found.including(profile))

    @contextmanager
    def _recording(self) -> Iterator[None]:
        """Whatever ends the case inside this block becomes its record."""
        try:
            yield
        except (ZygoteLost, UserError):
            raise
        except Garbled:
            self._finish(GARBLED)
        except Verdict as verdict:
            self._finish(verdict.ruling)
        except Exception as error:
            self._finish(faults.judge_fault(error))

    def _finish(self, ruling: Ruling, judgement: Judgement | None = None) -> None:
        # A run's reports leave such a task out, but whoever sent one would take a reward from it.
        was_sent = not (self.job.trusted or self._settings.is_one_run)
        if was_sent and judgement and judgement.findings.degenerate:
            ruling, judgement = _DEGENERATE, Judgement(_DEGENERATE, Findings(degenerate=True))
        ruling, log = self._attributed(ruling), ""
        if ruling.status not in (Status.PASSED, Status.BUILT):
            latest = self._candidates.latest
            log = ruling.log or (latest.output() if latest else "")
            folders = (self._bench.spawner.scratch_root, cache_folder())
            faults.stop_if_disk_is_full(ruling.message + log, folders)
        environment = Environment(
            emulated=self._emulated,
            device=self._candidates.device_name,
            versions=self._versions,
            sandbox=self._bench.sandbox,
            caveats=[*self._bench.platform.caveats, *self._language.caveats],
        )
        found = judgement.findings if judgement else Findings()
        findings = replace(
            found.including(environment, self._builds.summary),
            log=log,
            left_out=ruling.left_out,
            permanent=ruling.permanent,
            stage_seconds=self._stopwatch.seconds | found.stage_seconds,
        )
        timing = judgement.timing if judgement else None
        record = self.job.record(self._settings, ruling.status, ruling.message, findings, timing)
        # A task can make its judge report anything, and a NaN would stop whoever stores this.
        record.to_json()
        self.record = record

    def _attributed(self, ruling: Ruling) -> Ruling:
        """Corrects a ruling whose cause may lie with someone else."""
        # Files that an earlier process of the candidate left behind can stop a later one starting.
        is_capped = self._settings.sandbox and ruling.status is Status.UNJUDGED
        if (
            breach := is_capped
            and self._candidates.latest
            and limits.breach([], self._candidates.scratch)
        ):
            return Ruling(Status.RUNTIME_ERROR, f"The process {breach} and was stopped.")
        if ruling.killed_from_outside and self.job.attempt == 1:
            return replace(ruling, status=Status.UNJUDGED)
        device, platform = self._bench.device, self._bench.platform
        # On the host, the language reports calls of libraries that the answer has built.
        traces = device is None or device.traces or platform.is_host
        return unbuilt.excuse(ruling, self._builds.code, platform.name, traces)
