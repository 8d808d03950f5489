"""What arrives from another process is the message that was expected, or is refused."""

import json
import math
import socket
import struct

import pytest

from kbharness.formats.messages import Done, Garbled
from kbharness.formats.messages.candidate import Collected, Load, TimeCall
from kbharness.formats.messages.outline import Items, Scalar
from kbharness.sandbox.channel import Channel


@pytest.fixture
def ends():
    one, other = socket.socketpair()
    with one, other:
        yield Channel(one), Channel(other)


def test_bytes_and_awkward_values_arrive_as_they_were_sent(ends):
    values = Items([Scalar(math.inf), Scalar(2**70), Scalar("\ud800"), Scalar(True)], is_tuple=True)
    for message in (Load("code", 7, blob=bytes(range(256))), Collected(values, 0.0, 0.0)):
        ends[0].send(message)

        assert ends[1].receive() == message


@pytest.mark.parametrize(
    "fields",
    [
        [],
        {"type": "Invented"},
        {"type": ["Timed"]},
        {"type": "Timed", "seconds": 1.0},
        {"type": "Timed", "seconds": "1", "early": 0.0},
        {"type": "Timed", "seconds": math.nan, "early": 0.0},
    ],
)
def test_anything_else_is_garbled(ends, fields):
    body = json.dumps(fields).encode()
    ends[0].connection.sendall(struct.pack("<4sII", b"kb02", len(body), 0) + body)

    with pytest.raises(Garbled):
        ends[1].receive()


def test_a_reply_of_another_type_is_garbled():
    with pytest.raises(Garbled):
        TimeCall().accept(Done())
