"""Runs a candidate without a device, so that its builds are done before its turn."""

import json
from contextlib import suppress

from kbharness.build.cache import Outcome
from kbharness.formats.record import Status
from kbharness.formats.response import ENTRY
from kbharness.formats.verdict import Crash, MissingToolchain, Verdict
from kbharness.judge.conversation import CompileError, Conversation

_MAX_JIT_CACHE_BYTES = 2**26


def rehearse(conversation: Conversation, task_source: str, build_only: bool) -> None:
    """Raises the verdict if it needs no device to confirm it."""
    builds = conversation.builds
    if not builds.language.jit_cache:
        _run(conversation, task_source, build_only)
        return
    # The rehearsal's files may be kept: unlike the real run, it never sees an input.
    findings, service = builds.findings, builds.service
    key = service.jit_key(
        builds.code, task_source, builds.architecture, findings.emulated, findings.versions
    )
    earlier = service.recall(key)
    findings.build_cached = earlier is not None
    if earlier and not earlier.library:
        raise CompileError(*json.loads(earlier.log))
    try:
        jit_cache = earlier.library if earlier else b""
        is_responsive = _run(conversation, task_source, build_only, jit_cache)
    except CompileError as error:
        # An extension's failure is kept under its own key, and lack of time is not the code's.
        if findings.build_path is None and not error.is_timeout:
            service.keep(key, Outcome(b"", json.dumps([error.message, error.log]), "jit"))
        raise
    if is_responsive and not earlier:
        with suppress(Verdict):
            conversation.ask("pack_jit_cache")
            if 0 < len(packed := conversation.child.channel.blob) <= _MAX_JIT_CACHE_BYTES:
                service.keep(key, Outcome(packed, "", "jit"))


def _run(
    conversation: Conversation, task_source: str, build_only: bool, jit_cache: bytes = b""
) -> bool:
    """Returns whether the process can take another request."""
    builds, importing = conversation.builds, True
    try:
        conversation.ask("load_task", source=task_source, seed=0)
        loaded = conversation.ask("load", blob=jit_cache, code=builds.code, seed=0)
        if not loaded.get("defined"):
            raise Verdict(Status.NO_CODE, f"Running the code does not define {ENTRY}.")
        importing = False
        at_launch = builds.language.compiles_at_launch
        if at_launch or "cpp_extension" in builds.code:
            conversation.ask("rehearse", call=at_launch or builds.findings.build_path is None)
    except Verdict as verdict:
        # Anything else may be down to the missing device, and the real run will tell.
        timed_out = verdict.status is Status.TIMED_OUT
        is_final = importing and (build_only or timed_out)
        if is_final or isinstance(verdict, CompileError | MissingToolchain):
            raise
        return not (timed_out or isinstance(verdict, Crash))
    return True
