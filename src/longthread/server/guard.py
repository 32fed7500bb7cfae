"""Refuses, before any route sees it, a request that is foreign, unauthorised or too large."""

from __future__ import annotations

import hmac
import ipaddress

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longthread.encoding import well_formed

LARGEST_BODY = 32 * 2**20  # Anthropic's own limit
TOKEN_HEADER = "x-longthread-token"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if refused := self._refusal(scope["path"], Headers(scope=scope)):
            return await refused(scope, receive, send)
        parts, size, more = [], 0, True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            parts.append(message.get("body", b""))
            size, more = size + len(parts[-1]), message.get("more_body", False)
            if size > LARGEST_BODY:
                return await _too_large()(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": b"".join(parts)}]
        parts.clear()

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if origin is not None and origin.partition("://")[2] != host:
            return refusal(403, "cross-origin requests are not allowed")
        if self._token is None:
            # A web page can point a name of its own at 127.0.0.1, but it cannot hide that name.
            if not is_loopback(host if host.endswith("]") else host.rsplit(":", 1)[0]):
                return refusal(403, "without a token, this server answers only to loopback names")
        elif path != "/health":
            given = headers.get(TOKEN_HEADER, "")
            if not hmac.compare_digest(given.encode(), self._token.encode()):
                return refusal(401, "send this server's token in the header X-Longthread-Token")
        length = headers.get("content-length", "")
        return _too_large() if length.isdecimal() and int(length) > LARGEST_BODY else None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def refusal(status: int, message: str) -> Response:
    """An error that both OpenAI's and Anthropic's SDKs can read."""
    kind = "invalid_request_error" if status < 500 else "api_error"
    error = {"type": kind, "message": well_formed(f"longthread: {message}")}
    return JSONResponse({"type": "error", "error": error}, status)


def _too_large() -> Response:
    return refusal(413, f"the body is larger than {LARGEST_BODY >> 20} MiB")
