"""An OpenAI-compatible endpoint on loopback, whose replies a test or benchmark decides."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass(frozen=True)
class Reply:
    """A body that is an iterator is sent piece by piece, and may raise to drop the connection."""

    body: Any
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


def says(text: str | None, finish_reason: str = "stop") -> Reply:
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 11, "completion_tokens": 7}
    return Reply({"model": "served-1", "choices": [choice], "usage": usage})


def event(content: str | None = None, finish_reason: str | None = None, **delta: Any) -> str:
    choice = {"delta": {"content": content, **delta}, "finish_reason": finish_reason}
    return f"data: {json.dumps({'model': 'served-1', 'choices': [choice]})}\n\n"


def streams(*pieces: str) -> Reply:
    return Reply(iter(pieces))


def fails(status: int, message: str = "failed", retry_after: str = "0.01", **error: str) -> Reply:
    return Reply({"error": {"message": message, **error}}, status, {"Retry-After": retry_after})


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer: Callable[[dict[str, Any]], Reply] = lambda request: says("an answer")
        # Each request's body, with its `authorization` header added.
        self.requests: list[dict[str, Any]] = []
        self.closing = threading.Event()

    def hang(self) -> Reply:
        self.closing.wait()
        return fails(500)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ModelServer

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"authorization": self.headers["Authorization"]})
        reply = self.server.answer(request)
        if isinstance(reply.body, Iterator):
            return self._stream(reply.body)
        body = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response(reply.status)
        standard = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        for name, value in (standard | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, pieces: Iterator[str]) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in map(str.encode, pieces):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


@contextmanager
def serving() -> Iterator[ModelServer]:
    with ModelServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
