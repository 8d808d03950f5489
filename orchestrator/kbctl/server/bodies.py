"""Reading requests and writing replies, at a cost that a malformed body cannot raise."""

import asyncio
import json
import re
from itertools import islice
from typing import Any, TypeVar

import msgspec
from fastapi import HTTPException, Request, Response
from starlette.requests import ClientDisconnect

from kbharness.errors import UserError

Shape = TypeVar("Shape")

CLIENT_GONE = 499
_UPLOAD_SECONDS = 120
# Far more than the strings, commas and brackets of any one answer.
_TOKENS_PER_ANSWER = 200
_TOKEN = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[,\[{]', re.DOTALL)


async def read_json(request: Request, most_answers: int) -> Any:
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            body = await request.body()
    except TimeoutError:
        raise HTTPException(408, f"The body did not arrive in {_UPLOAD_SECONDS} s.") from None
    except ClientDisconnect:
        raise HTTPException(CLIENT_GONE) from None
    # Parsed, a body of many small values takes a hundred times its size in memory.
    if next(islice(_TOKEN.finditer(body), _TOKENS_PER_ANSWER * most_answers, None), None):
        raise HTTPException(413, f"The body holds more than {most_answers} answers can.")
    try:
        # Unlike msgspec and pydantic, the json module takes lone surrogates, which models write.
        return json.loads(body.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise HTTPException(422, f"The body is not valid JSON: {str(error)[:200]}.") from None


def shaped(data: object, shape: type[Shape]) -> Shape:
    """Raises UserError, naming the field at fault."""
    try:
        return msgspec.convert(data, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UserError(f"{str(error)[:300]}.") from None


def reply(content: object, status: int = 200) -> Response:
    """As ASCII, so that no text can fail to encode."""
    return Response(json.dumps(content), status, media_type="application/json")


def documented(shape: type, list_name: str | None = None) -> dict[str, Any]:
    """The OpenAPI description of a body that is one `shape`, or a named list of them."""
    schema = msgspec.json.schema_components([shape])[1][shape.__name__]
    if list_name:
        rows = {list_name: {"type": "array", "items": schema}}
        schema = {"type": "object", "properties": rows, "required": [list_name]}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
