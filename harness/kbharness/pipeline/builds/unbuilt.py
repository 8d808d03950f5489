"""Verdicts on an answer whose kernels kbctl did not get to compile, or cannot see run."""

import re

from kbharness.candidate.failures import may_tell_rehearsal
from kbharness.formats.record import Status
from kbharness.formats.verdict import Crash, Ruling, Unjudgeable, Verdict
from kbharness.languages import Language
from kbharness.languages.frameworks.catalog import FRAMEWORKS, used_by

_NO_MODULE = re.compile(r"No module named '(\w+)|cannot import name '\w+' from '(\w+)")


def after_call(code: str, language: Language) -> Verdict:
    """Under --build-only, for an answer that ran on tensors without data and compiled nothing."""
    may_have_gone_round = may_tell_rehearsal(code) or re.search(r"\bexcept\b|\bsuppress\(", code)
    # A plug-in need not tell of what it compiles.
    is_plug_in = not type(language).__module__.startswith("kbharness.")
    if (may_have_gone_round or is_plug_in) and _may_hold_kernel(code, language):
        return Unjudgeable(_needs_device(code, language))
    return Verdict(Status.NO_KERNEL, "Its call ends without a kernel having been compiled.")


def after_failure(code: str, language: Language, failure: Verdict) -> Verdict:
    """Under --build-only, for an answer that failed before it had compiled anything."""
    # Tensors without data are slow to work on, and a foreign library may crash on them.
    is_foreign = any(not framework.language for framework in used_by(code))
    is_unclear = failure.status is Status.TIMED_OUT or (isinstance(failure, Crash) and is_foreign)
    if failure.needs_device or is_unclear:
        if not _may_hold_kernel(code, language):
            return Verdict(Status.NO_KERNEL, "It defines no kernel.", failure.log)
        message = f"{_needs_device(code, language)} It stopped with: {failure.message}"
        return Unjudgeable(message, failure.log)
    if failure.status is Status.RUNTIME_ERROR and not failure.killed_from_outside:
        # Every other status would count as one that compiles.
        failure.status = Status.BUILD_FAILED
    return failure


def excuse(ruling: Ruling, code: str, platform: str, traces: bool) -> Ruling:
    """A failure is not the answer's if its framework is missing, or its launches go unseen.

    The harness checks both for itself, since an answer can raise any error.
    """
    named = _NO_MODULE.search(ruling.message)
    is_idle = ruling.status is Status.NO_KERNEL
    if not (is_idle or ruling.status in (Status.BUILD_FAILED, Status.RUNTIME_ERROR)):
        return ruling
    for framework in (one for one in used_by(code) if platform in one.platforms):
        lacks_module = named and framework.module.partition(".")[0] in named.groups()
        lacks_program = framework.program and framework.program in ruling.message
        if (lacks_module or lacks_program or is_idle) and (lack := framework.lack()):
            return Unjudgeable(lack, ruling.log).ruling
        if is_idle and not traces and not framework.language:
            reason = (
                f"This GPU cannot be traced, so kernels that {framework.name} launches go unseen."
            )
            return Unjudgeable(reason).ruling
    return ruling


def _may_hold_kernel(code: str, language: Language) -> bool:
    if used_by(code) or "cpp_extension" in code:
        return True
    is_catalogued = any(framework.language == language.name for framework in FRAMEWORKS)
    return not is_catalogued and bool(re.search(language.marker, code))


def _needs_device(code: str, language: Language) -> str:
    names = " or ".join(dict.fromkeys(one.name for one in used_by(code))) or language.name
    return f"Without a device it compiles no {names} kernel. Judge it without --build-only."
