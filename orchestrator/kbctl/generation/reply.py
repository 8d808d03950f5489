"""Reads a chat completion, whether it comes as a stream of events or as one JSON body."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from kbharness.formats.record import well_formed

# A reply is whole only if it ends for one of these reasons, or at a token limit. Providers keep
# inventing names for their own failures, so no list of those could be complete.
_NORMAL_END = re.compile(r"stop(ped|.?sequence)?|eos(.?token)?|end(.?turn)?|completed?", re.I)
_TOKEN_LIMIT = re.compile(
    r"((model|max|context).?)*(length|window|((output|completion|new).?)?tokens?)"
    r"(.?(limit|exceeded|reached))*",
    re.I,
)
_EVENT_LINE = re.compile(rb"(data|event|id|retry)?:")
_MAX_BYTES = 2**24


class BadReply(Exception):
    """The endpoint accepted the request, but what it sent is not a model's whole answer."""


@dataclass(frozen=True)
class Reply:
    """A model's answer, with what the endpoint reported about it."""

    text: str
    reasoning: str | None
    finish_reason: str | None
    usage: dict[str, Any] | None
    served_by: str | None

    @property
    def is_truncated(self) -> bool:
        return bool(_TOKEN_LIMIT.fullmatch(self.finish_reason or ""))


def read_reply(chunks: Iterable[bytes]) -> Reply:
    """Raises BadReply. An error of `chunks` is passed on, unless the answer was whole by then."""
    parts, body, is_stream = _Parts(), bytearray(), False
    try:
        for line in _lines(chunks):
            # The first line decides, since servers label streams with any content type.
            is_stream = is_stream or (not body and bool(_EVENT_LINE.match(line)))
            if not is_stream:
                _require_small(len(body) + len(line))
                body += line.strip()
            elif line.startswith(b"data:") and (data := line[5:].strip()):
                if data != b"[DONE]":
                    parts.add(data)
                elif parts.finish_reason is None:
                    break
    except OSError:
        if parts.finish_reason is None:
            raise
    if not is_stream:
        parts.add(bytes(body))
    elif parts.finish_reason is None:
        raise BadReply("The reply stopped before the model had finished.")
    return parts.reply()


@dataclass
class _Parts:
    """What has come of a reply so far. A whole body counts as a stream's only event."""

    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    finish_reason: str | None = None
    usage: dict[str, Any] | None = None
    served_by: str | None = None
    length: int = 0

    def add(self, data: bytes) -> None:
        try:
            event = json.loads(data)
            if event.get("error"):
                raise ValueError
            choice = (event.get("choices") or [{}])[0]
            self._add_message(choice.get("delta") or choice.get("message") or {})
            # An event after the last token may repeat the reason, but it cannot excuse a failure.
            if (reason := choice.get("finish_reason")) and _is_normal(self.finish_reason):
                self.finish_reason = str(reason)
            # Moonshot's streams report it inside the choice.
            usage = event.get("usage") or choice.get("usage")
            self.usage = usage if isinstance(usage, dict) else self.usage
            self.served_by = str(event.get("model") or "") or self.served_by
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise BadReply(f"The reply holds no answer: {data.decode(errors='replace')}") from None

    def reply(self) -> Reply:
        text, reasoning = _joined(self.text), _joined(self.reasoning) or None
        reply = Reply(text, reasoning, self.finish_reason, self.usage, self.served_by)
        # A model that spends all its tokens on reasoning has answered, with nothing.
        if not reply.is_truncated:
            if not _is_normal(self.finish_reason):
                raise BadReply(f"The provider ended the reply with {self.finish_reason}.")
            if not text.strip():
                raise BadReply("The reply was empty.")
        return reply

    def _add_message(self, message: dict[str, Any]) -> None:
        content = message.get("content") or message.get("refusal")
        thought = message.get("reasoning_content") or message.get("reasoning")
        if isinstance(content, list):
            thought = thought or [part.get("thinking") for part in content]
        for pieces, value in ((self.text, content), (self.reasoning, thought)):
            if piece := _text_of(value):
                pieces.append(piece)
                self.length += len(piece)
        _require_small(self.length)


def _is_normal(finish_reason: str | None) -> bool:
    return finish_reason is None or bool(_NORMAL_END.fullmatch(finish_reason))


def _text_of(content: Any) -> str:
    """Content is a string, or a list of parts that each have a `text`."""
    if isinstance(content, list):
        return "".join(map(_text_of, content))
    if isinstance(content, dict):
        return _text_of(content.get("text"))
    return content if isinstance(content, str) else ""


def _joined(pieces: list[str]) -> str:
    """A stream may split a character's surrogate pair between two events."""
    return well_formed("".join(pieces))


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = bytearray()
    for chunk in chunks:
        first, *others = chunk.split(b"\n")
        rest += first
        for other in others:
            yield bytes(rest)
            rest[:] = other
        _require_small(len(rest))
    yield bytes(rest)


def _require_small(length: int) -> None:
    if length > _MAX_BYTES:
        raise BadReply(f"The reply is longer than {_MAX_BYTES // 2**20} MB.")
