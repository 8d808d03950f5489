"""The messages between the harness and the processes that it starts.

Each is a typed structure that is validated on arrival, because most senders run a stranger's code.
"""

from functools import cache
from typing import Any, Generic, TypeVar, get_args

import msgspec

Reply = TypeVar("Reply", bound="Message")

_BY_NAME: dict[str, type["Message"]] = {}


class Garbled(Exception):
    """The other side sent something that is not the message it should have sent."""


class Message(msgspec.Struct, tag=True, frozen=True):
    """Travels as JSON, but for two fields.

    A field named `blob` travels as raw bytes, and one named `descriptors` as open files.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        assert cls.__name__ not in _BY_NAME, f"two messages are called {cls.__name__}"
        _BY_NAME[cls.__name__] = cls


class Request(Message, Generic[Reply], frozen=True):
    """A message that is answered by one of the type `Reply`."""

    def answer(self, reply: Reply) -> Reply:
        """Used where a request is served, so that mypy checks the reply's type."""
        return reply

    def accept(self, message: Message) -> Reply:
        """Used where a request is made. Raises Garbled if the message is no reply to it."""
        if not isinstance(message, _reply_type(type(self).__name__)):
            raise Garbled
        reply: Reply = message
        return reply


class Done(Message, frozen=True):
    """The reply to a request that returns nothing."""


def decode(fields: Any) -> Message:
    """The message that has these fields. Raises Garbled if there is none."""
    try:
        return msgspec.convert(fields, _BY_NAME[fields["type"]])
    except (KeyError, TypeError, msgspec.ValidationError, RecursionError) as error:
        raise Garbled from error


@cache
def _reply_type(request: str) -> Any:
    return get_args(vars(_BY_NAME[request])["__orig_bases__"][0])[0]
