"""A double of the Docker engine: it runs a container's command as a plain process."""

import hashlib
import json
import re
import socket
import socketserver
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit

from kbharness.formats.record import SCHEMA


@dataclass
class Container:
    body: dict
    process: subprocess.Popen | None = None
    started: threading.Event = field(default_factory=threading.Event)
    is_removed: bool = False

    @property
    def is_probe(self):
        return "kbctl/probe" in self.body["Labels"]


class Engine(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path):
        super().__init__(str(path), _Handler)
        self.images, self.created, self.builds = {}, [], []
        self.start_error = self.build_error = None
        # Run in place of the container's own command.
        self.command = self.probe_command = None
        self.on_push = None
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @property
    def containers(self):
        """All but those that only ask about the sandbox."""
        return [container for container in self.created if not container.is_probe]

    def add_image(self, name, labels=None, digests=()):
        image = {
            "Id": f"sha256:{hashlib.sha256(name.encode()).hexdigest()}",
            "RepoDigests": list(digests),
            "Config": {"Labels": {"kbctl.schema": str(SCHEMA)} if labels is None else labels},
        }
        self.images[name] = self.images[image["Id"]] = image
        return image["Id"]

    def close(self):
        self.shutdown()
        self.server_close()
        for container in self.created:
            if container.process:
                container.process.kill()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def route(self):
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.command} {re.sub(r'^/v[0-9.]+/', '/', unquote(url.path))}"
        routes = {
            "GET /version": lambda: self.reply({"ApiVersion": "1.47", "Arch": "amd64"}),
            "GET /info": lambda: self.reply({"NCPU": 64, "MemTotal": 256 * 2**30}),
            "GET /images/(.+)/json": self.inspect,
            "POST /images/create": lambda: self.stream({"error": "pull access denied"}),
            "POST /images/(.+)/tag": self.tag,
            "POST /images/(.+)/push": self.push,
            "POST /build": self.build,
            "POST /containers/create": self.create,
            r"POST /containers/(\d+)/attach": self.attach,
            r"POST /containers/(\d+)/start": self.start,
            r"DELETE /containers/(\d+)": self.remove,
        }
        for pattern, action in routes.items():
            if match := re.fullmatch(pattern, request):
                return action(*match.groups())
        self.reply({"message": f"the double has no {request}"}, 501)

    do_GET = do_POST = do_DELETE = route

    def reply(self, value, status=200):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def stream(self, event):
        body = json.dumps(event).encode()
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))

    def inspect(self, name):
        image = self.server.images.get(name)
        self.reply(image or {"message": f"No such image: {name}"}, 200 if image else 404)

    def tag(self, name):
        if image := self.server.images.get(name):
            self.server.images["{repo}:{tag}".format_map(self.query)] = image
        self.inspect(name)

    def push(self, repository):
        name = f"{repository}:{self.query['tag']}"
        self.server.on_push(name, self.server.images[name])
        self.stream({"status": "Pushed"})

    def build(self):
        if self.server.build_error:
            return self.stream({"error": self.server.build_error})
        self.server.builds.append((self.query, self.body))
        arguments = json.loads(self.query["buildargs"])
        labels = {
            "kbctl.schema": arguments["SCHEMA"],
            "org.opencontainers.image.base.name": arguments["BASE"],
        }
        self.server.add_image(self.query["t"], labels)
        self.stream({"stream": "Successfully built\n"})

    def create(self):
        self.server.created.append(Container(json.loads(self.body)))
        self.reply({"Id": str(len(self.server.created) - 1)}, 201)

    def start(self, number):
        container = self.server.created[int(number)]
        if self.server.start_error:
            return self.reply({"message": self.server.start_error}, 500)
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        stand_in = self.server.probe_command if container.is_probe else self.server.command
        arguments = stand_in or container.body["Cmd"][1:]
        container.process = subprocess.Popen([sys.executable, *arguments], bufsize=0, **pipes)
        container.started.set()
        self.reply({})

    def remove(self, number):
        container = self.server.created[int(number)]
        container.is_removed = True
        container.started.set()
        if container.process:
            container.process.kill()
        self.reply({})

    def attach(self, number):
        container, lock = self.server.created[int(number)], threading.Lock()
        self.wfile.write(b"HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
        self.close_connection = True
        container.started.wait()
        if not (process := container.process):
            return

        def feed():
            with suppress(OSError, ValueError):
                while data := self.connection.recv(65536):
                    process.stdin.write(data)
            if container.body["StdinOnce"]:
                process.stdin.close()

        def forward(kind, pipe):
            # In small frames, since the engine keeps no line whole.
            with pipe:
                while data := pipe.read(500):
                    with lock, suppress(OSError):
                        self.connection.sendall(struct.pack(">BxxxL", kind, len(data)) + data)

        errors = threading.Thread(target=forward, args=(2, process.stderr), daemon=True)
        errors.start()
        threading.Thread(target=feed, daemon=True).start()
        forward(1, process.stdout)
        errors.join()
        process.wait()
        container.is_removed |= container.body["HostConfig"]["AutoRemove"]
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def log_message(self, *_):
        pass
