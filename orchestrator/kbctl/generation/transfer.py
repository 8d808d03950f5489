"""One HTTP request, with a deadline for the whole reply and a limit on each silence in it."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import openai


class Stalled(OSError):
    """The endpoint never began its reply, or fell silent in it."""


class Dropped(OSError):
    """The connection broke in the middle of the reply."""


class Overdue(OSError):
    """The reply was still coming when its time ran out."""


def receive(
    send: Callable[[], AbstractContextManager[Any]], timeout: float, stall_timeout: float
) -> Iterator[bytes]:
    """The bytes of the reply to `send`. Raises OSError, or the SDK's error for an HTTP status.

    An HTTP client limits each read and not their sum, so the reading is done on another thread.
    """
    arrivals: queue.SimpleQueue[bytes | Exception | None] = queue.SimpleQueue()
    abandoned = threading.Event()

    def read() -> None:
        try:
            with send() as response:
                for chunk in response.iter_bytes():
                    if abandoned.is_set():
                        return
                    arrivals.put(chunk)
            arrivals.put(None)
        except Exception as error:
            arrivals.put(error)

    deadline, has_begun = time.monotonic() + timeout, False
    threading.Thread(target=read, daemon=True).start()
    try:
        while (left := deadline - time.monotonic()) > 0:
            # A server that does not stream is silent until it has the whole reply.
            may_stall = has_begun and stall_timeout < left
            try:
                arrival = arrivals.get(timeout=stall_timeout if may_stall else left)
            except queue.Empty:
                if may_stall:
                    raise Stalled(f"The reply stalled for {stall_timeout:g} s.") from None
                break
            if arrival is None:
                return
            if isinstance(arrival, openai.APIStatusError):
                raise arrival
            if isinstance(arrival, Exception):
                kind = Dropped if has_begun else ConnectionError
                raise kind(f"{arrival} {arrival.__cause__ or ''}")
            has_begun = True
            yield arrival
        if has_begun:
            raise Overdue(f"The reply took over {timeout:g} s. Raise --request-timeout.")
        raise Stalled(f"No reply began within {timeout:g} s.")
    finally:
        abandoned.set()
