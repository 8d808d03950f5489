"""Runs an answer again under a vendor's profilers, once it has its verdict."""

import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kbharness.candidate import profiled
from kbharness.common.countdown import Countdown
from kbharness.formats.extension import Extension
from kbharness.formats.findings import Profile
from kbharness.formats.messages import Garbled
from kbharness.formats.messages.build import BuildResult
from kbharness.formats.messages.candidate import CallForProfiler, Load, LoadTask, SetUp
from kbharness.formats.messages.judge import BuildLedger
from kbharness.formats.messages.process import RunProfiler
from kbharness.formats.record import well_formed
from kbharness.formats.verdict import Verdict
from kbharness.judge.link.conversation import Conversation
from kbharness.languages import LANGUAGES
from kbharness.languages.base import CANDIDATE_FILE
from kbharness.pipeline.bench import Bench
from kbharness.platforms.profilers import REPORT, Profiler
from kbharness.sandbox.child import Child

# For each step. A kernel runs tens of times slower under these tools.
_SECONDS = 120.0
_POLL_SECONDS = 0.5
_MOST_REPORT_CHARACTERS = 2**20


@contextmanager
def _ending_at_a_fault(child: Child, has_fault: Callable[[], bool]) -> Iterator[None]:
    """A sanitizer goes through every thread's error, which can take minutes. One is enough."""
    done = threading.Event()

    def poll() -> None:
        while not done.wait(_POLL_SECONDS):
            if has_fault():
                return child.channel.connection.shutdown(socket.SHUT_RDWR)

    (thread := threading.Thread(target=poll)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@dataclass(frozen=True, kw_only=True)
class Profiling:
    """One answer, with what a candidate process needs in order to call it."""

    bench: Bench
    set_up: SetUp
    task: LoadTask
    code: str
    build: Callable[[Extension, float], BuildResult]

    def run(self, profilers: Iterable[Profiler]) -> Profile:
        """No failure here changes the verdict. Each becomes a sentence."""
        counters, notes = None, list[str]()
        for profiler in profilers:
            found = self._under(profiler)
            if found.sanitizer:
                return Profile(sanitizer=well_formed(found.sanitizer))
            counters = counters or found.counters
            notes += [well_formed(note) for note in found.profile_notes or () if note not in notes]
        return Profile(counters=counters, profile_notes=notes)

    def _under(self, profiler: Profiler) -> Profile:
        if not profiler.program:
            return Profile(profile_notes=[f"{profiler.name} is not installed."])
        bench, sources = self.bench, {CANDIDATE_FILE: self.code}
        with (
            bench.lanes.enter(alone=True) as lane,
            bench.spawner.scratch() as folder,
            bench.spawner.scratch() as scratch,
            bench.spawner.spawn(profiled.ROLE, Path(folder), trusted=True) as child,
        ):
            bench.timing_lock.acquire(lane)
            report, failure = Path(folder, REPORT), None

            def read() -> Profile:
                text = report.read_text(errors="replace") if report.exists() else ""
                return profiler.read(text[:_MOST_REPORT_CHARACTERS], sources)

            try:
                with _ending_at_a_fault(child, lambda: bool(read().sanitizer)):
                    self._call(child, profiler, Path(scratch), sources)
            except Verdict as verdict:
                failure = f"{profiler.name} could not run it. {verdict.message}"
            except (Garbled, OSError):
                failure = f"{profiler.name} could not run it."
            # The profiler writes its report once the process has ended.
            with suppress(Verdict, Garbled, OSError):
                child.channel.connection.shutdown(socket.SHUT_WR)
                child.receive(Countdown(_SECONDS / 4))
            found = read()
            if found.counters or found.sanitizer or not failure:
                return found
            return Profile(profile_notes=[*(found.profile_notes or ()), failure])

    def _call(
        self, child: Child, profiler: Profiler, scratch: Path, sources: dict[str, str]
    ) -> None:
        def build(extension: Extension, seconds_left: float) -> BuildResult:
            sources.update({Path(path).name: text for path, text in extension.files.items()})
            flags = [*extension.cuda_cflags, *profiler.device_flags]
            return self.build(replace(extension, cuda_cflags=flags), seconds_left)

        bench = self.bench
        spawner = replace(bench.spawner, readable=[*bench.spawner.readable, *profiler.paths])
        child.send(RunProfiler([str(profiler.program), *profiler.options], profiler.variables))
        child.send(spawner.request(profiled.ROLE, scratch, bench.platform.device_paths()))
        conversation = Conversation(
            child,
            LANGUAGES[self.set_up.language],
            self.set_up.emulated,
            _SECONDS,
            BuildLedger(bench.settings.build_timeout),
            build,
            has_answer=True,
        )
        conversation.ask(self.set_up)
        conversation.ask(self.task)
        conversation.ask(Load(self.code, seed=0))
        conversation.ask(CallForProfiler())
