"""Stands between kbctl and the API server, and fails the way a real one can."""

import json
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

_EXPIRED = {"type": "ERROR", "object": {"kind": "Status", "code": 410, "reason": "Expired"}}


@contextmanager
def flaky_proxy(plane):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.plane, server.seen = plane, Counter()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def forward(self):
        """The first request of each kind goes wrong."""
        resource = self.path.partition("?")[0].partition("/kbctl/")[2].split("/")[0]
        special = [word for word in ("watch", "/log", "dryRun") if word in self.path]
        kind = " ".join([self.command, resource, *special])
        self.server.seen[kind] += 1
        is_first = self.server.seen[kind] == 1
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if is_first and "watch" in special:
            return self.reply(200, [json.dumps(_EXPIRED).encode() + b"\n"])
        if is_first and self.command != "POST" and not special:
            return self.reply(429 if resource == "jobs" else 503, [b"overloaded"])
        plane = self.server.plane
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type")}
        with requests.request(
            self.command,
            plane.url + self.path,
            data=body,
            headers=headers,
            verify=plane.certificate,
            stream=True,
        ) as response:
            chunks = response.iter_content(None)
            if is_first and "/log" in special:
                self.reply(200, [next(chunks, b"")[:-300]])
            # Otherwise the object is created, and the answer is lost.
            elif not is_first:
                self.reply(response.status_code, chunks)

    do_GET = do_POST = do_DELETE = forward

    def reply(self, status, chunks):
        self.protocol_version = "HTTP/1.1"
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Connection", "close")
        self.end_headers()
        with suppress(OSError):
            for chunk in filter(None, chunks):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
