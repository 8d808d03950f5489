"""Examines a platform layer by layer, and ends with real kernels before the real judge."""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from kbctl.diagnostics import conformance
from kbctl.scheduling.executors import EXECUTORS, Workload
from kbctl.scheduling.queue import judge_all
from kbharness.errors import UserError
from kbharness.formats.job import Settings
from kbharness.formats.record import Record
from kbharness.languages import Language
from kbharness.platforms import Platform, diagnosis
from kbharness.sandbox.host import clean_environment

_LAYER_SECONDS = 180


@dataclass(frozen=True)
class Check:
    """The outcome of checking one layer of a platform, such as its driver."""

    platform: str
    name: str
    # "absent" means that this machine lacks it and the user did not ask for it.
    result: Literal["ok", "absent", "failed"]
    detail: str


@dataclass(frozen=True)
class Examination:
    """Checks a platform layer by layer, and then judges sample kernels on it."""

    platform: Platform
    languages: Sequence[Language]
    cases: Sequence[conformance.ConformanceCase]
    settings: Settings
    # Whether the user asked for this platform, and for these languages, by name.
    platform_is_named: bool
    languages_are_named: bool

    def run(self) -> Iterator[Check]:
        for check in self._layers():
            yield check
            if check.result != "ok":
                return
        for language in self.languages:
            yield from self._kernels(language)

    def _layers(self) -> Iterator[Check]:
        reports, last_words = _diagnose(self.platform)
        for layer in diagnosis.LAYERS:
            ok, detail = reports.pop(0) if reports else (False, last_words)
            optional = layer == diagnosis.LAYERS[0] and not self.platform_is_named
            result: Literal["absent", "failed"] = "absent" if optional else "failed"
            yield Check(self.platform.name, layer, "ok" if ok else result, detail)

    def _kernels(self, language: Language) -> Iterator[Check]:
        name, executor = self.platform.name, EXECUTORS["local"]
        workload = Workload(name, [language.name], self.settings)
        try:
            language.require_on(name)
        except UserError as error:
            optional = name in language.emulated_on + language.ported_to or language.is_extra
            optional &= not self.languages_are_named
            yield Check(name, language.name, "absent" if optional else "failed", str(error))
            return
        try:
            executor.check(workload)
            jobs = [conformance.job(case, name, language) for case in self.cases]
            records = {record.key.model: record for record in judge_all(executor, workload, jobs)}
        except UserError as error:
            yield Check(name, language.name, "failed", str(error))
            return
        for case in self.cases:
            yield _judged(case, records[case.name])


def _diagnose(platform: Platform) -> tuple[list[tuple[bool, str]], str]:
    """Each layer's report in the judge's own environment, and why any others are missing."""
    environment = clean_environment(platform.inherited_variables, platform.variables())
    environment |= next(iter(platform.devices()), {})
    command = [sys.executable, "-P", "-m", diagnosis.__name__, platform.name]
    try:
        ended = subprocess.run(
            command, env=environment, capture_output=True, timeout=_LAYER_SECONDS
        )
        last_line = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        output, ending = (
            ended.stdout,
            f"Its check ended with status {ended.returncode}. {last_line}",
        )
    except subprocess.TimeoutExpired as hung:
        output = hung.stdout or b""
        ending = f"No answer in {_LAYER_SECONDS} s. Does another process hold the device?"
    lines = output.decode(errors="replace").splitlines()
    ours = (line for line in lines if line.startswith(diagnosis.PREFIX))
    return [json.loads(line.removeprefix(diagnosis.PREFIX)) for line in ours], ending.strip()


def _judged(case: conformance.ConformanceCase, record: Record) -> Check:
    key, status = record.key, record.status
    name = f"{key.language} {case.name}"
    if status is not case.expected:
        detail = f"{status}, expected {case.expected}. {record.message}"
        return Check(key.platform, name, "failed", detail.strip())
    notes = [f"{record.timing.candidate_ms:.3g} ms"] if record.timing else []
    notes += ["emulated"] if record.findings.emulated and case is conformance.RIGHT else []
    return Check(key.platform, name, "ok", ", ".join([status, *notes]))
