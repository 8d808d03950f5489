"""Finds out whether the evaluator can give verdicts, by having it judge a right answer."""

import asyncio
import time
from dataclasses import replace

from kbctl.api import Evaluator
from kbctl.diagnostics import conformance
from kbharness.errors import UserError
from kbharness.formats.record import Record, Status
from kbharness.languages import LANGUAGES

_SECONDS_BETWEEN_PROBES = 5.0
# A kubelet waits for one second.
_PATIENCE_SECONDS = 0.8


class Health:
    """An `unjudged` record may be its task's fault, so it only puts its language in doubt.

    The doubt ends when any answer in that language passes. If someone asks before then, the
    language's sample kernel is judged, and the server is unhealthy for as long as that is
    `unjudged`. So a dataset with some broken tasks seldom costs the device a turn.
    """

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._in_doubt: set[str] = set()
        self._faults: dict[str, str] = {}
        self._probing: asyncio.Task[None] | None = None
        self._next_probe = 0.0

    def observe(self, record: Record) -> None:
        language = record.key.language
        if record.status is Status.PASSED:
            self._clear(language)
        elif record.may_be_retried:
            self._in_doubt.add(language)

    async def problem(self) -> str | None:
        """Why answers cannot be judged now, or None if they can."""
        if self._evaluator.stopped:
            # This route needs no token, and the reason may quote a harness's output.
            return "The evaluator has stopped."
        self._probe_if_due()
        if self._probing:
            await asyncio.wait([self._probing], timeout=_PATIENCE_SECONDS)
        if not self._evaluator.ready_devices:
            return "No device has a warm harness."
        return next(iter(self._faults.values()), None)

    def _probe_if_due(self) -> None:
        if self._in_doubt and not self._probing and time.monotonic() >= self._next_probe:
            self._probing = asyncio.create_task(self._probe())

    async def _probe(self) -> None:
        try:
            for language in sorted(self._in_doubt):
                job = conformance.job(
                    conformance.RIGHT, self._evaluator.platform, LANGUAGES[language]
                )
                # No answer of a caller's has a negative sample number.
                job = replace(job, key=replace(job.key, sample=-1))
                record = await asyncio.wrap_future(self._evaluator.submit_job(job))
                if record.status is Status.UNJUDGED:
                    self._faults[language] = f"A right answer in {language} was left unjudged."
                else:
                    self._clear(language)
        except UserError:
            # The evaluator has stopped, or a plug-in's language has no sample.
            self._in_doubt.clear()
        finally:
            self._probing, self._next_probe = None, time.monotonic() + _SECONDS_BETWEEN_PROBES

    def _clear(self, language: str) -> None:
        self._in_doubt.discard(language)
        self._faults.pop(language, None)
