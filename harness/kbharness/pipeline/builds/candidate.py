"""The builds of one candidate, from its precompilation to the end of its trials."""

from dataclasses import replace
from pathlib import Path

from kbharness.build.diagnostics import first_error
from kbharness.build.extension import stays_inside
from kbharness.build.integrity import Stamp, stamp
from kbharness.formats.extension import Extension
from kbharness.formats.findings import BuildSummary
from kbharness.formats.messages import Garbled
from kbharness.formats.messages.build import BuildResult
from kbharness.formats.record import Status
from kbharness.formats.verdict import CompileError, MissingToolchain, Ruling
from kbharness.judge.link.conversation import MAX_TEXT
from kbharness.languages import Language
from kbharness.pipeline.builds.service import BuildService


class CandidateBuilds:
    """Serves a candidate's requests for builds, and sums them up for its record."""

    def __init__(
        self, service: BuildService, language: Language, architecture: str, limit: float, anew: bool
    ) -> None:
        """With `anew`, nothing is taken from the cache."""
        self.service = service
        self.anew = anew
        self.language = language
        self.architecture = architecture
        self._limit = limit
        # The answer's code, in which a compiler's errors are located.
        self.code = ""
        self._routes: set[str] = set()
        # For the key of each build, whether the cache had it the first time.
        self.was_cached: dict[str, bool] = {}
        self._stamps: dict[Path, Stamp] = {}

    @property
    def summary(self) -> BuildSummary:
        return BuildSummary(
            build_path="stock" if "stock" in self._routes else next(iter(self._routes), None),
            build_cached=all(self.was_cached.values()) if self.was_cached else None,
        )

    def build(self, requested: Extension, seconds_left: float) -> BuildResult:
        """Raises Verdict if time runs out or the toolchain is at fault."""
        language, extension = self.language, self._checked(requested)
        try:
            if not seconds_left > 0:
                raise TimeoutError
            built = self.service.build(
                extension, language, min(seconds_left, self._limit), self.anew
            )
        except TimeoutError:
            raise CompileError.out_of_time(self._limit) from None
        outcome, seconds = built.outcome, built.seconds
        self._routes.add(outcome.route)
        self.was_cached.setdefault(built.key, built.is_cached)
        if outcome.library:
            if not extension.is_project:
                self._stamps.setdefault(built.prebuilt, stamp(built.prebuilt))
            return BuildResult(blob=outcome.library, prebuilt=str(built.prebuilt), seconds=seconds)
        if part := language.missing_from_toolchain(outcome.log):
            self.service.forget(built.key)
            raise MissingToolchain(
                f"The {language.name} toolchain here lacks {part}. Install all of it."
            )
        message = first_error(outcome.log, extension.files, self.code)[:MAX_TEXT]
        log = _without_commands(outcome.log)
        failure = Ruling(Status.BUILD_FAILED, message, log, in_doubt=built.in_doubt)
        return BuildResult(log=outcome.log, failure=failure, seconds=seconds)

    def runtime_has_changed(self) -> bool:
        """Whether the prebuilt files were touched after a library that needs them was given out."""
        return any(stamp(folder) != before for folder, before in self._stamps.items())

    def forget(self) -> None:
        """Drop from the cache whatever this candidate got from there or put there."""
        for key in self.was_cached:
            self.service.forget(key)
        self.was_cached.clear()
        self._routes.clear()
        self._stamps.clear()

    def _checked(self, extension: Extension) -> Extension:
        """The request comes from an untrusted process, and its files must stay in their folder."""
        if not all(map(stays_inside, extension.files)):
            raise Garbled
        return replace(extension, cuda_arch_list=extension.cuda_arch_list or self.architecture)


def _without_commands(log: str) -> str:
    return "\n".join(line for line in log.splitlines() if " -isystem " not in line)[:MAX_TEXT]
