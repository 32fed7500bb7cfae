"""Carries a request upstream, fitted if it has to be, and carries the reply back as it comes."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from functools import partial
from urllib.parse import urlsplit

import httpx2
from starlette.types import Receive, Scope, Send

from longthread import runtime
from longthread.errors import (
    BadRequestError,
    BudgetError,
    ConfigError,
    ContextOverflowError,
    ModelConnectionError,
    ModelTimeoutError,
)
from longthread.messages import to_json
from longthread.messages.formats import Format
from longthread.models.failures import classify
from longthread.models.http import Address, complete_events, is_stream
from longthread.server.guard import TOKEN_HEADER, refusal
from longthread.server.proxy.conversation import Conversation, Conversations
from longthread.server.proxy.filters import ChatFilter, Filter, MessagesFilter
from longthread.server.proxy.request import ClientRequest

_FORMATS: dict[str, Format] = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}
_FILTERS: dict[Format, type[Filter]] = {"openai": ChatFilter, "anthropic": MessagesFilter}
_AS_THEY_ARE = (("GET", "/v1/models"), ("POST", "/v1/messages/count_tokens"))
_SECONDS = 600
_MOST_RECALLS, _MOST_REFITS, _BACK_OFF, _MOST_MODELS = 6, 6, 0.7, 1_000
_OF_ONE_HOP = {
    "accept-encoding", "connection", "content-encoding", "content-length", "cookie", "date",
    "expect", "host", "keep-alive", "origin", "proxy-authenticate", "proxy-authorization", "server",
    "set-cookie", "te", "trailer", "transfer-encoding", "upgrade", TOKEN_HEADER,
}  # fmt: skip


class Proxy:
    """
    Attributes:
        windows: The context windows that the upstream has named in its errors, by model.
    """

    routes = (*(("POST", path) for path in _FORMATS), *_AS_THEY_ARE)

    def __init__(self, upstream: str, budget: int | None) -> None:
        if not urlsplit(upstream).path.strip("/"):
            upstream = upstream.rstrip("/") + "/v1"
        self.addresses = {
            path: Address(upstream, path.removeprefix("/v1"), _SECONDS) for _, path in self.routes
        }
        self.budget = budget
        self.windows: dict[str, int] = {}
        self.conversations = Conversations()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = (await receive())["body"]
        relay = asyncio.ensure_future(_Exchange(self, scope, send).run(body))
        hang_up = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([relay, hang_up], return_when=asyncio.FIRST_COMPLETED)
        finally:  # nobody is to pay for a reply that nobody reads
            hang_up.cancel()
            relay.cancel()
        with suppress(asyncio.CancelledError):
            await relay


class _Exchange:
    """All that happens for one request of a client."""

    def __init__(self, proxy: Proxy, scope: Scope, send: Send) -> None:
        self._proxy, self._scope, self._send = proxy, scope, send
        self._headers = httpx2.Headers(_end_to_end(scope["headers"]))
        self._caller = to_json([self._headers.get(name) for name in ("authorization", "x-api-key")])
        self._ceiling = sys.maxsize
        self._started = False

    async def run(self, body: bytes) -> None:
        try:
            await self._relay(body)
        except RecursionError:
            await self._refuse(400, "the body is nested too deeply")
        except (BudgetError, ConfigError) as error:
            await self._refuse(400, str(error))
        except ModelConnectionError as error:
            await self._refuse(504 if isinstance(error, ModelTimeoutError) else 502, str(error))
        await self._send({"type": "http.response.body"})

    async def _relay(self, body: bytes) -> None:
        request = _understood(body, _FORMATS.get(self._scope["path"]))
        if request is None:
            async with self._upstream(body) as response:
                await self._pass_on(response)
            return
        for attempts_left in reversed(range(_MOST_REFITS)):
            conversation = await runtime.in_thread(partial(self._fit, request))
            sent = request.fitted(conversation) if conversation else body
            async with self._upstream(sent) as response:
                if attempts_left and await self._learns_from(response, request, sent):
                    continue
                if not conversation or not response.is_success:
                    await self._pass_on(response)
                    return
                filter = _FILTERS[request.format](request.recall_name)
                await self._filter(response, filter, is_last=False)
            await self._answer_recalls(request, conversation, filter)
            return

    def _fit(self, request: ClientRequest) -> Conversation | None:
        proxy = self._proxy
        try:
            tokens = request.budget(proxy.budget, proxy.windows.get(request.model))
            return request.conversation(
                proxy.conversations, self._caller, min(tokens, self._ceiling)
            )
        except ValueError:  # what we cannot read is for the upstream to judge
            return None

    async def _learns_from(
        self, response: httpx2.Response, request: ClientRequest, sent: bytes
    ) -> bool:
        """Whether this is a refusal that a different request may avoid."""
        if response.is_success:
            return False
        error = classify(
            (await response.aread()).decode(errors="replace"), response.status_code, {}
        )
        windows, model = self._proxy.windows, request.model
        if not isinstance(error, ContextOverflowError):
            ours = sent is not request.body and request.recall_name and not request.has_tools
            if ours and isinstance(error, BadRequestError) and "tool" in str(error).lower():
                request.recall_name = None  # `recall` was our idea, and the model takes no tools
                return True
            return False
        # A rate limit's size is the caller's own, and says nothing about the model.
        if (
            error.window
            and error.status != 429
            and model not in windows
            and len(windows) < _MOST_MODELS
        ):
            windows[model] = error.window
        else:
            tokens = request.budget(self._proxy.budget, windows.get(model))
            self._ceiling = int(
                min(self._ceiling, tokens, error.window or len(sent) / 3) * _BACK_OFF
            )
        return True

    async def _answer_recalls(
        self, request: ClientRequest, conversation: Conversation, filter: Filter
    ) -> None:
        for rounds_left in reversed(range(_MOST_RECALLS)):
            if not (reply := filter.recalling):
                return
            await runtime.in_thread(partial(conversation.answer_recalls, reply))
            async with self._upstream(
                request.fitted(conversation, may_call=rounds_left > 0)
            ) as response:
                if not response.is_success:
                    await self._pass_on(response)
                    return
                await self._filter(response, filter, is_last=not rounds_left)

    async def _filter(self, response: httpx2.Response, filter: Filter, *, is_last: bool) -> None:
        filter.begin(is_last=is_last)
        if not is_stream(response):
            body = filter.whole(await response.aread())
            if not filter.recalling:
                await self._start(response)
                await self._write(body)
            return
        await self._start(response)
        buffer = bytearray()
        async with aclosing(response.aiter_bytes()) as reads:
            async for read in reads:
                await self._write(b"".join(map(filter.event, complete_events(buffer, read))))
        await self._write(filter.event(bytes(buffer)) if buffer.strip() else b"")

    async def _pass_on(self, response: httpx2.Response) -> None:
        if self._started:
            await self._write(_error_event(await response.aread()))
            return
        await self._start(response)
        async with aclosing(response.aiter_bytes()) as reads:
            async for read in reads:
                await self._write(read)

    async def _refuse(self, status: int, message: str) -> None:
        body = bytes(refusal(status, message).body)
        await self._pass_on(
            httpx2.Response(status, headers={"content-type": "application/json"}, content=body)
        )

    def _upstream(self, body: bytes) -> AbstractAsyncContextManager[httpx2.Response]:
        scope = self._scope
        address = self._proxy.addresses[scope["path"]]
        return address.request(scope["method"], self._headers, body, scope["query_string"])

    async def _start(self, response: httpx2.Response) -> None:
        if not self._started:
            self._started = True
            headers = _end_to_end(response.headers.raw)
            await self._send(
                {"type": "http.response.start", "status": response.status_code, "headers": headers}
            )

    async def _write(self, data: bytes) -> None:
        if data:
            await self._send({"type": "http.response.body", "body": data, "more_body": True})


def _understood(body: bytes, format: Format | None) -> ClientRequest | None:
    try:
        return ClientRequest(body, format) if format else None
    except ValueError:
        return None


def _end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [
        (name, value)
        for name, value in headers
        if (known := name.decode("latin-1").lower()) not in _OF_ONE_HOP
        and not known.startswith("access-control-")
    ]


def _error_event(body: bytes) -> bytes:
    """Once a stream has begun, this is the only way left to report a failure."""
    return b"\n\nevent: error\ndata: %s\n\n" % b" ".join(body.splitlines())
