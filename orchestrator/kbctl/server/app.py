"""The routes."""

import asyncio
import time
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from kbctl.api import Answer, Evaluator, TooLarge
from kbctl.server.guard import Guard
from kbharness.errors import UserError
from kbharness.formats.record import SCHEMA, Record

_RETRY_AFTER_SECONDS = 2
_CLIENT_GONE = 499
_REFUSALS: dict[int | str, dict[str, Any]] = {
    413: {"description": "A response is over 1 MB, or the body or batch is too large."},
    422: {"description": "A field, task or language is unknown."},
    429: {"description": "The queue is full. Try again after Retry-After."},
}


class Submission(BaseModel):
    """One answer to judge."""

    model_config = ConfigDict(extra="forbid")

    task: str = Field(description="The name of a task that the server has. Never a path or code.")
    response: str = Field(description="A model's raw text, or bare code.")
    language: str | None = Field(default=None, description="Detected if left out.")


class Batch(BaseModel):
    """Several answers to judge together."""

    model_config = ConfigDict(extra="forbid")

    answers: list[Submission]


class _Desk:
    """Admits answers up to a limit, and waits for their records as long as the client does."""

    def __init__(self, evaluator: Evaluator, capacity: int) -> None:
        self._evaluator = evaluator
        self._capacity = capacity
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

    async def judge(self, submissions: list[Submission], request: Request) -> list[dict[str, Any]]:
        self._require_room(len(submissions))
        answers = [Answer(item.task, item.response, item.language) for item in submissions]
        self.admitted += len(answers)
        start = time.monotonic()
        try:
            records = await self._records(answers, request)
        except UserError as error:
            status = 503 if self._evaluator.stopped else 413 if isinstance(error, TooLarge) else 422
            raise HTTPException(status, str(error)) from None
        finally:
            self.admitted -= len(answers)
        self._seconds.observe(time.monotonic() - start)
        for record in records:
            self._verdicts.labels(record.status, record.key.language).inc()
        return [record.to_dict() for record in records]

    def _require_room(self, count: int) -> None:
        if count > self._capacity:
            raise HTTPException(413, f"A batch may hold at most {self._capacity} answers.")
        if self.admitted + count > self._capacity:
            self._refused.inc()
            raise HTTPException(
                429, "The queue is full.", {"Retry-After": str(_RETRY_AFTER_SECONDS)}
            )

    async def _records(self, answers: list[Answer], request: Request) -> list[Record]:
        # Detecting a language parses the response, which must not hold up other requests.
        futures = await asyncio.to_thread(self._evaluator.submit_many, answers)
        judged = asyncio.gather(*map(asyncio.wrap_future, futures))
        # With the body read, the only message left is that the client has gone.
        gone = asyncio.ensure_future(request.receive())
        try:
            either: list[asyncio.Future[Any]] = [judged, gone]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not judged.done():
                raise HTTPException(_CLIENT_GONE)
            return judged.result()
        finally:
            gone.cancel()
            judged.cancel()
            judged.add_done_callback(lambda done: done.cancelled() or done.exception())


def create_app(evaluator: Evaluator, token: str | None, capacity: int) -> FastAPI:
    # The interactive pages would load scripts from elsewhere, and could call nothing anyway.
    app = FastAPI(title="kbctl", version=str(SCHEMA), docs_url=None, redoc_url=None)
    app.add_middleware(Guard, token=token)
    desk = _Desk(evaluator, capacity)

    @app.post("/v1/evaluate", responses=_REFUSALS)
    async def evaluate(submission: Submission, request: Request) -> dict[str, Any]:
        """Judge one answer and return its record."""
        return (await desk.judge([submission], request))[0]

    @app.post("/v1/evaluate/batch", responses=_REFUSALS)
    async def evaluate_batch(batch: Batch, request: Request) -> dict[str, list[dict[str, Any]]]:
        """Judge several answers and return their records, in order."""
        return {"records": await desk.judge(batch.answers, request)}

    @app.get("/healthz", responses={503: {"description": "No device is ready."}})
    async def health() -> JSONResponse:
        """200 while at least one device has a warm harness."""
        devices = evaluator.ready_devices
        state = {"devices": devices, "languages": evaluator.languages, "admitted": desk.admitted}
        return JSONResponse(state, 200 if devices else 503)

    @app.get("/metrics")
    async def metrics() -> Response:
        """In Prometheus's text format."""
        return Response(
            prometheus.generate_latest(desk.registry), media_type=prometheus.CONTENT_TYPE_LATEST
        )

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        # FastAPI's default handler would send the whole request body back.
        faults = [
            f"{'.'.join(map(str, item['loc']))!a}: {item['msg']}" for item in error.errors()[:5]
        ]
        return JSONResponse({"detail": "; ".join(faults)}, 422)

    return app
