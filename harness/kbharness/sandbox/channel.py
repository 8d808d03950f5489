"""Messages between the judge and a child: JSON and raw bytes, never a pickle."""

import json
import socket
import struct
import time
from collections.abc import Sequence
from typing import Any

Message = dict[str, Any]

_HEADER = struct.Struct("<4sII")
_MAGIC = b"kb01"
_MAX_JSON_BYTES = 2**24
_MAX_BLOB_BYTES = 2**28


class Garbled(Exception):
    """The other side sent something that is not a message."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        # What came with the last message.
        self.blob = b""
        self.descriptors: list[int] = []

    def send(self, message: Message, blob: bytes = b"", descriptors: Sequence[int] = ()) -> None:
        body = json.dumps(message).encode()
        data = _HEADER.pack(_MAGIC, len(body), len(blob)) + body + blob
        if descriptors:
            data = data[socket.send_fds(self.connection, [data], descriptors) :]
        if data:
            self.connection.sendall(data)

    def receive(self, deadline: float | None = None, max_descriptors: int = 0) -> Message:
        """Raises EOFError, Garbled, or TimeoutError once `time.monotonic` passes the deadline."""
        header = b""
        if max_descriptors:
            header, self.descriptors, _, _ = socket.recv_fds(self.connection, 1, max_descriptors)
        header += self._read(_HEADER.size - len(header), deadline)
        magic, body_size, blob_size = _HEADER.unpack(header)
        if magic != _MAGIC or body_size > _MAX_JSON_BYTES or blob_size > _MAX_BLOB_BYTES:
            raise Garbled
        body = self._read(body_size, deadline)
        self.blob = self._read(blob_size, deadline)
        try:
            message = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise Garbled from error
        if not isinstance(message, dict):
            raise Garbled
        return message

    def close(self) -> None:
        self.connection.close()

    def _read(self, size: int, deadline: float | None) -> bytes:
        parts = []
        while size:
            if deadline is not None:
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                self.connection.settimeout(left)
            part = self.connection.recv(min(size, 2**20))
            if not part:
                raise EOFError
            parts.append(part)
            size -= len(part)
        return b"".join(parts)


def typed(message: Message, name: str, kind: Any) -> Any:
    """A field of a message from an untrusted process."""
    value = message.get(name)
    if not isinstance(value, kind):
        raise Garbled
    return value
