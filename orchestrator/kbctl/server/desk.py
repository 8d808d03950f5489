"""Admits answers up to a limit, counts them, and waits for their records."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import prometheus_client as prometheus
from fastapi import HTTPException, Request

from kbctl.api import Answer, Evaluator
from kbctl.api.base import Stopped, settled
from kbctl.server.bodies import CLIENT_GONE
from kbctl.server.health import Health
from kbharness.errors import UserError
from kbharness.formats.record import Record

_RETRY_AFTER_SECONDS = 2

# An answer, or the mistake that kept a row of a batch from being one.
Row = Answer | UserError


class Desk:
    """The way from every route to the evaluator. Only the event loop's thread uses it."""

    def __init__(self, evaluator: Evaluator, capacity: int) -> None:
        self.evaluator = evaluator
        self.capacity = capacity
        self.health = Health(evaluator)
        self.admitted = 0
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._verdicts = prometheus.Counter(
            "kbctl_verdicts", "Records returned.", ["status", "language"], registry=registry
        )
        self._refused = prometheus.Counter(
            "kbctl_refused", "Requests that met a full queue.", registry=registry
        )
        self._seconds = prometheus.Histogram(
            "kbctl_request_seconds",
            "From admission to the last record.",
            buckets=(0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300),
            registry=registry,
        )
        for name, description, read in (
            ("kbctl_answers_admitted", "Answers waiting or being judged.", lambda: self.admitted),
            (
                "kbctl_devices_ready",
                "Devices with a warm harness.",
                lambda: evaluator.ready_devices,
            ),
        ):
            prometheus.Gauge(name, description, registry=registry).set_function(read)

    async def judge(self, rows: Sequence[Row], request: Request, is_batch: bool) -> list[Record]:
        """In a batch, a mistake becomes that row's record. Otherwise it raises UserError."""
        self._require_room(len(rows))
        self.admitted += len(rows)
        start = time.monotonic()
        try:
            # Detecting a language parses the response, which must not hold up other requests.
            futures = await asyncio.to_thread(self._submit, rows, is_batch)
            records = await _unless_gone(futures, request)
        finally:
            self.admitted -= len(rows)
        self._seconds.observe(time.monotonic() - start)
        for record in records:
            self._verdicts.labels(record.status, record.key.language).inc()
            self.health.observe(record)
        return records

    def _require_room(self, count: int) -> None:
        if count > self.capacity:
            raise HTTPException(413, f"A batch may hold at most {self.capacity} answers.")
        if self.admitted + count > self.capacity:
            self._refused.inc()
            raise HTTPException(
                429, "The queue is full.", {"Retry-After": str(_RETRY_AFTER_SECONDS)}
            )

    def _submit(self, rows: Sequence[Row], is_batch: bool) -> list[Future[Record]]:
        answers = [row for row in rows if isinstance(row, Answer)]
        if not is_batch:
            return [self.evaluator.submit(*answers)]
        futures = iter(self.evaluator.submit_many(answers))
        return [
            next(futures)
            if isinstance(row, Answer)
            else settled(self.evaluator.refusal(Answer(), str(row)))
            for row in rows
        ]


async def _unless_gone(futures: list[Future[Record]], request: Request) -> list[Record]:
    """Waits for as long as the client does."""
    judged = asyncio.gather(*map(asyncio.wrap_future, futures))
    # With the body read, the only message left is that the client has gone.
    gone = asyncio.ensure_future(request.receive())
    try:
        either: list[asyncio.Future[Any]] = [judged, gone]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not judged.done():
            raise HTTPException(CLIENT_GONE)
        return judged.result()
    except UserError as reason:
        raise Stopped(str(reason)) from None
    finally:
        gone.cancel()
        judged.cancel()
        judged.add_done_callback(lambda done: done.cancelled() or done.exception())
