"""Turns away, before any work is done, requests that should not be served."""

import base64
import hmac
import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 16 * 2**20
_TOO_LARGE = f"The body is over the limit of {MAX_BODY_BYTES >> 20} MB."
# A kubelet's probes carry no token.
_OPEN_PATH = "/healthz"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """Middleware that refuses unauthorised requests before they reach the application."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            status, detail = refusal
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            await JSONResponse({"detail": detail}, status, headers)(scope, receive, send)
            return
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        await self._app(scope, counted, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        # A browser names the page that a request comes from. An address typed by hand has none.
        if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            return 403, "Requests from web pages are refused."
        if self._token is None:
            # A page can also point a name of its own at the loopback address.
            if not is_loopback(_host_name(headers.get("host", ""))):
                return 403, "Without a token, only requests for a loopback address are served."
        elif scope["path"] != _OPEN_PATH and not hmac.compare_digest(
            _token_in(headers), self._token.encode()
        ):
            return 401, "Send the server's token as `Authorization: Bearer <token>`."
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, _TOO_LARGE
        content_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and content_type != "application/json":
            return 415, "Send JSON, with `Content-Type: application/json`."
        return None


def _token_in(headers: Headers) -> bytes:
    """A client that takes only a URL can send the token as that URL's password."""
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.encode() if scheme.lower() == "bearer" else b""


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""
