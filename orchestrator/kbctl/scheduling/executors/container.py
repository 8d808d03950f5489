"""A harness in a Docker container, spoken to over the attach socket."""

import io
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kbctl.images import engine
from kbharness.errors import UserError

_LOG_TAIL_BYTES = 2000
_STDOUT = 1
_FRAME_HEADER = struct.Struct(">BxxxL")


class HarnessContainer:
    """A running container, which takes jobs and gives events as lines of text."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._client = engine.connect()
        self._log = b""
        self._lock = threading.Lock()
        self._ending: str | None = None
        self._socket: socket.socket | None = None
        with engine.explained(f"create a container from {options['image']}"):
            host = self._client.create_host_config(**options["host_config"])
            # The container is not detached, so the engine closes its input even if we are killed.
            created = self._client.create_container(
                **options | {"host_config": host}, stdin_open=True, use_config_proxy=False
            )
        self._id = created["Id"]
        try:
            with engine.explained(f"start a container from {options['image']}"):
                streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
                self._attachment = self._client.attach_socket(self._id, streams)
                # The SDK gives a read-only wrapper for a Unix socket, and the socket for TLS.
                self._socket = getattr(self._attachment, "_sock", self._attachment)
                self._socket.settimeout(None)
                self._client.start(self._id)
        except BaseException:
            self.stop()
            raise

    def send(self, line: str) -> None:
        assert self._socket is not None
        with suppress(OSError):
            self._socket.sendall(f"{line}\n".encode())

    def lines(self) -> Iterator[str]:
        unfinished = b""
        for stream, data in self._frames():
            if stream == _STDOUT:
                *whole, unfinished = (unfinished + data).split(b"\n")
                yield from (f"{line.decode()}\n" for line in whole)
            else:
                self._log = (self._log + data)[-_LOG_TAIL_BYTES:]

    def stop(self) -> str:
        with self._lock:
            if self._ending is None:
                # One that has exited is already being removed, by the engine.
                with suppress(UserError), engine.explained("remove a container"):
                    self._client.remove_container(self._id, force=True)
                if self._socket:
                    with suppress(OSError):
                        self._socket.shutdown(socket.SHUT_RDWR)
                self._client.close()
                self._ending = f"Its container ended. {self._log.decode(errors='replace')}".strip()
            return self._ending

    def _frames(self) -> Iterator[tuple[int, bytes]]:
        assert self._socket is not None
        with suppress(OSError), self._socket, self._socket.makefile("rb") as reader:
            assert isinstance(reader, io.BufferedReader)
            while len(header := reader.read(_FRAME_HEADER.size)) == _FRAME_HEADER.size:
                stream, size = _FRAME_HEADER.unpack(header)
                yield stream, reader.read(size)
