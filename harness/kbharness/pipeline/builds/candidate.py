"""The builds of one candidate, from its precompilation to the end of its trials."""

import time
from dataclasses import replace
from pathlib import PurePath

from kbharness.build.diagnostics import first_error
from kbharness.build.extension import stays_inside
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
        self, service: BuildService, language: Language, architecture: str, limit: float
    ) -> None:
        self.service = service
        self.language = language
        self.architecture = architecture
        self._limit = limit
        # The answer's code, in which a compiler's errors are located.
        self.code = ""
        self._routes: set[str] = set()
        # For each thing that was asked for, whether the cache had it the first time.
        self.was_cached: dict[str, bool] = {}

    @property
    def summary(self) -> BuildSummary:
        return BuildSummary(
            build_path="stock" if "stock" in self._routes else next(iter(self._routes), None),
            build_cached=all(self.was_cached.values()) if self.was_cached else None,
        )

    def build(self, requested: Extension, seconds_left: float) -> BuildResult:
        """Raises Verdict if time runs out or the toolchain is at fault."""
        service, language, extension = self.service, self.language, self._checked(requested)
        prebuilt = service.prebuilt_for(extension, language)
        start, seconds_left = time.monotonic(), min(seconds_left, self._limit)
        try:
            if not seconds_left > 0:
                raise TimeoutError
            outcome, cached = service.build(extension, language, prebuilt, seconds_left)
        except TimeoutError:
            raise CompileError.out_of_time(self._limit) from None
        seconds = time.monotonic() - start
        self._routes.add(outcome.route)
        self.was_cached.setdefault(repr(extension), cached)
        if outcome.library:
            return BuildResult(blob=outcome.library, prebuilt=str(prebuilt), seconds=seconds)
        if part := language.missing_from_toolchain(outcome.log):
            service.forget(extension, language, prebuilt)
            raise MissingToolchain(
                f"The {language.name} toolchain here lacks {part}. Install all of it."
            )
        if extension.with_cuda:
            service.require_target(self.architecture, language, prebuilt)
        files = {PurePath(name).name: text for name, text in extension.files.items()}
        message = first_error(outcome.log, files, self.code)[:MAX_TEXT]
        failure = Ruling(Status.BUILD_FAILED, message, _without_commands(outcome.log))
        return BuildResult(log=outcome.log, failure=failure, seconds=seconds)

    def _checked(self, extension: Extension) -> Extension:
        """The request comes from an untrusted process, and its files must stay in their folder."""
        is_allowed = stays_inside if extension.is_project else lambda name: "/" not in name
        if not all(map(is_allowed, extension.files)):
            raise Garbled
        return replace(extension, cuda_arch_list=extension.cuda_arch_list or self.architecture)


def _without_commands(log: str) -> str:
    return "\n".join(line for line in log.splitlines() if " -isystem " not in line)[:MAX_TEXT]
