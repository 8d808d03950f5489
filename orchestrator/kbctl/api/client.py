"""Verdicts from one or more `kbctl serve` processes."""

import json
import os
import queue
import random
import threading
import time
import uuid
from collections.abc import Iterable
from concurrent.futures import Future
from concurrent.futures import wait as futures_wait
from dataclasses import replace
from typing import Any, Self

from kbctl.api.answers import Answer
from kbctl.api.base import BaseEvaluator, Stopped
from kbctl.api.ids import RESENT_HEADER, Ids, IdTaken
from kbctl.api.pending import PendingRecord
from kbctl.api.servers import Server, choose, parse_urls
from kbctl.common.forking import after_fork
from kbctl.planning import catalog
from kbharness.errors import UserError
from kbharness.formats.job import Job, Settings
from kbharness.formats.key import Key
from kbharness.formats.record import Findings, Record, Status
from kbharness.problems.readers import TaskFile

TOKEN_VARIABLE = "KBCTL_TOKEN"
# After this long without a reply, a server is asked whether it is alive, and then asked again.
_READ_SECONDS, _CONNECT_SECONDS = 30.0, 10.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 4.0
_CLOSED = "The client is closed."
_ERROR_OF_STATUS = {409: IdTaken, 413: UserError, 422: UserError}


class _NoReply(Exception):
    """The server gave no record this time. With `may_have_it`, it could still be judging."""

    def __init__(self, reason: str, may_have_it: bool = False) -> None:
        super().__init__(reason)
        self.may_have_it = may_have_it


class Client(BaseEvaluator):
    """Has the methods of an `Evaluator`, and sends each answer to one of several servers.

    It waits while servers are full, and moves an answer to another server when one dies. Any thread
    may call it, and it can be pickled and used after a fork.
    """

    def __init__(
        self,
        urls: str | Iterable[str],
        *,
        token: str | None = None,
        concurrency: int = 256,
        patience: float = 120.0,
    ) -> None:
        """`token` defaults to KBCTL_TOKEN, and `concurrency` limits the requests in flight.

        When no server has been usable for `patience` seconds, an answer is `unjudged`. If none
        ever was, which suggests a wrong URL, its future raises UserError.
        """
        if concurrency < 1:
            raise UserError(f"concurrency must be at least 1, not {concurrency}.")
        self.urls = parse_urls(urls)
        self._token, self._concurrency, self._patience = token, concurrency, patience
        self.ids, self._has_reached_one = Ids(), False
        self._reset()
        # A forked process has none of the threads, and must not share the connections.
        after_fork(self, Client._reset)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close(wait=kind is None)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "token": self._token,
            "concurrency": self._concurrency,
            "patience": self._patience,
            "urls": self.urls,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Client.__init__(self, **state)

    def close(self, wait: bool = True) -> None:
        """Return once what was submitted is judged, or without `wait` at once."""
        with self._lock:
            self.stopped, unanswered = Stopped(_CLOSED), list(self._unanswered)
        try:
            if wait:
                futures_wait(unanswered)
        finally:
            for future in unanswered:
                future.settle(Stopped(_CLOSED))
            for _ in range(self._threads):
                self._waiting.put(None)
            self._connections.clear()

    def refusal(self, answer: Answer, reason: str) -> Record:
        return _unjudged(answer, reason, permanent=True)

    def _reset(self) -> None:
        # The command line starts sooner without it.
        import urllib3

        self._lock = threading.Lock()
        self._servers = [Server(url) for url in self.urls]
        self._waiting: queue.SimpleQueue[tuple[Answer, PendingRecord] | None] = queue.SimpleQueue()
        self._unanswered: set[PendingRecord] = set()
        self._threads = 0
        headers = {"Content-Type": "application/json"}
        if token := (self._token or os.environ.get(TOKEN_VARIABLE, "")).strip():
            headers["Authorization"] = f"Bearer {token}"
        self._connections = urllib3.PoolManager(
            len(self.urls), headers, maxsize=self._concurrency, retries=False
        )

    def _start(self, answer: Answer) -> Future[Record]:
        if not isinstance(task := answer.task, str | None):
            file = task if isinstance(task, TaskFile) else catalog.find(str(task.absolute()))
            source = None if file.builtin else file.source("full")
            answer = answer._replace(task=None if source else file.name, task_source=source)
        future = PendingRecord()
        with self._lock:
            if self.stopped:
                raise Stopped(_CLOSED)
            self._unanswered.add(future)
            self._waiting.put((answer, future))
            if self._threads < min(len(self._unanswered), self._concurrency):
                self._threads += 1
                # A ThreadPoolExecutor would make Ctrl-C wait for every verdict.
                threading.Thread(target=self._work, daemon=True).start()
        return future

    def _submit_row(self, answer: Answer) -> Future[Record]:
        """Some mistakes, such as an unknown task, show only when a server replies."""

        def settle(done: Future[Record]) -> None:
            if done.cancelled():
                return
            error = done.exception()
            if isinstance(error, UserError) and not isinstance(error, Stopped):
                return row.settle(self.refusal(answer, str(error)))
            row.settle(error or done.result())

        row, sent = PendingRecord(), super()._submit_row(answer)
        sent.add_done_callback(settle)
        row.add_done_callback(lambda _: sent.cancel())
        return row

    def _work(self) -> None:
        for answer, future in iter(self._waiting.get, None):
            try:
                self._judge(answer, future)
            except Exception as error:
                future.settle(error)
            with self._lock:
                self._unanswered.discard(future)

    def _judge(self, answer: Answer, future: PendingRecord) -> None:
        # With an id, asking the same server again after a lost connection costs no second verdict.
        fields = answer._replace(id=answer.id or uuid.uuid4().hex)._asdict()
        body = json.dumps({k: v for k, v in fields.items() if v is not None and k != "model"})
        last_hope, pause, holder = time.monotonic(), _FIRST_PAUSE_SECONDS, None
        # The servers that have failed it, and those that may have had it.
        tried, asked = set[Server](), set[Server]()
        while not future.done():
            with self._lock:
                server = holder or choose(self._servers, answer)
                server.in_flight += 1
            try:
                if record := self._post(server, body, is_resent=server in asked):
                    return future.settle(
                        replace(record, key=replace(record.key, model=answer.model))
                    )
                server.mark_full()
                last_hope, holder = time.monotonic(), None
            except _NoReply as failure:
                if failure.may_have_it:
                    asked.add(server)
                holder = server if failure.may_have_it and self._is_healthy(server) else None
                if holder:
                    last_hope = time.monotonic()
                else:
                    server.mark_down()
                    tried.add(server)
                    if (
                        len(tried) == len(self._servers)
                        and time.monotonic() >= last_hope + self._patience
                    ):
                        return future.settle(self._giving_up(answer, f"{server.url} {failure}"))
            finally:
                with self._lock:
                    server.in_flight -= 1
            time.sleep(pause * random.uniform(0.5, 1.5))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _post(self, server: Server, body: str, is_resent: bool) -> Record | None:
        """The record, or None if the server is full."""
        from urllib3 import Timeout, exceptions

        try:
            reply = self._connections.request(
                "POST",
                f"{server.url}/v1/evaluate",
                body=body.encode(),
                headers={**self._connections.headers, RESENT_HEADER: "1"} if is_resent else None,
                timeout=Timeout(connect=_CONNECT_SECONDS, read=_READ_SECONDS),
            )
        except (exceptions.ReadTimeoutError, exceptions.ProtocolError):
            raise _NoReply("did not reply", may_have_it=True) from None
        except exceptions.HTTPError as error:
            raise _NoReply(f"cannot be reached ({error.__cause__ or error})") from None
        if reply.status >= 500 or reply.status == 408:
            raise _NoReply(f"replied with status {reply.status}")
        if reply.status == 429:
            return None
        try:
            content = json.loads(reply.data)
            if reply.status == 200:
                self._has_reached_one = True
                return Record.from_dict(content)
            detail = content["detail"]
        except (ValueError, KeyError, TypeError):
            raise Stopped(f"{server.url} does not reply as `kbctl serve` does.") from None
        if reply.status in _ERROR_OF_STATUS:
            raise _ERROR_OF_STATUS[reply.status](detail)
        advice = f" Set {TOKEN_VARIABLE}." if reply.status == 401 else ""
        raise Stopped(f"{server.url} replied with status {reply.status}: {detail}{advice}")

    def _is_healthy(self, server: Server) -> bool:
        from urllib3.exceptions import HTTPError

        try:
            url = f"{server.url}/healthz"
            return self._connections.request("GET", url, timeout=_CONNECT_SECONDS).status == 200
        except HTTPError:
            return False

    def _giving_up(self, answer: Answer, last_failure: str) -> Record | Stopped:
        reason = f"No server can be used. {last_failure}."
        return (
            _unjudged(answer, reason, permanent=False) if self._has_reached_one else Stopped(reason)
        )


def _unjudged(answer: Answer, reason: str, permanent: bool) -> Record:
    name = answer.task[:200] if isinstance(answer.task, str) else ""
    key = Key(task=name, size="full", platform="", language="", model=answer.model)
    job = Job(key=key, category="", task_source="", response="")
    return job.record(Settings(), Status.UNJUDGED, reason, Findings(permanent=permanent))
