"""Carries a request upstream, fitted if it has to be, and carries the reply back as it comes."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from functools import partial
from urllib.parse import urlsplit

import httpx2
from starlette.types import Receive, Scope, Send

from longthread import runtime
from longthread.errors import BudgetError, ModelConnectionError, ModelTimeoutError
from longthread.messages import to_json
from longthread.messages.formats import Format
from longthread.models.failures import classify
from longthread.models.http import Address, is_stream
from longthread.server.guard import TOKEN_HEADER, refusal
from longthread.server.proxy.events import error_event, events_of
from longthread.server.proxy.filters import ChatFilter, Filter, MessagesFilter
from longthread.server.proxy.fitter import Attempt, Fitter

_FORMATS: dict[str, Format] = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}
_FILTERS: dict[Format, type[Filter]] = {"openai": ChatFilter, "anthropic": MessagesFilter}
_AS_THEY_ARE = (("GET", "/v1/models"), ("POST", "/v1/messages/count_tokens"))
_SECONDS = 600
_MOST_RECALLS, _MOST_REFITS = 6, 5
_OF_ONE_HOP = {
    "accept-encoding", "connection", "content-length", "cookie", "date", "expect", "host",
    "keep-alive", "origin", "proxy-authenticate", "proxy-authorization", "server", "set-cookie",
    "te", "trailer", "transfer-encoding", "upgrade", TOKEN_HEADER,
}  # fmt: skip
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_JSON = {"content-type": "application/json"}


class Proxy:
    routes = (*(("POST", path) for path in _FORMATS), *_AS_THEY_ARE)

    def __init__(self, upstream: str, budget: int | None) -> None:
        if not urlsplit(upstream).path.strip("/"):
            upstream = upstream.rstrip("/") + "/v1"
        self.addresses = {
            path: Address(upstream, path.removeprefix("/v1"), _SECONDS) for _, path in self.routes
        }
        self.fitter = Fitter(budget)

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
        self._fitter, self._address = proxy.fitter, proxy.addresses[scope["path"]]
        self._scope, self._send = scope, send
        self._headers = httpx2.Headers(_end_to_end(scope["headers"]))
        self._started = False

    async def run(self, body: bytes) -> None:
        try:
            if attempt := await self._first_attempt(body):
                await self._relay(attempt, _MOST_REFITS)
            else:
                async with self._upstream(body) as response:
                    await self._pass_on(response)
        except RecursionError:
            await self._refuse(400, "the body is nested too deeply")
        except BudgetError as error:
            await self._refuse(400, str(error))
        except ModelConnectionError as error:
            await self._refuse(504 if isinstance(error, ModelTimeoutError) else 502, str(error))
        await self._send({"type": "http.response.body"})

    async def _first_attempt(self, body: bytes) -> Attempt | None:
        if not (format := _FORMATS.get(self._scope["path"])):
            return None
        caller = to_json([self._headers.get(name) for name in _KEY_HEADERS])
        return await runtime.in_thread(partial(self._fitter.first, body, format, caller))

    async def _relay(self, attempt: Attempt, refits: int) -> None:
        body, request, _, conversation = attempt
        if conversation:
            self._headers.update(_JSON)  # the client's may name another charset
        filter = _FILTERS[request.format](request.recall_name) if conversation else None
        async with self._upstream(body) as response:
            if refits and (another := await self._instead_of(attempt, response)):
                return await self._relay(another, refits - 1)
            await self._pass_on(response, filter)
        for rounds_left in reversed(range(_MOST_RECALLS)):
            if not (conversation and filter and (reply := filter.recalling)):
                break
            await runtime.in_thread(partial(conversation.answer_recalls, reply))
            filter.begin(is_last=not rounds_left)
            body = request.fitted(conversation, may_call=rounds_left > 0)
            async with self._upstream(body) as response:
                await self._pass_on(response, filter)
        return None

    async def _instead_of(self, attempt: Attempt, response: httpx2.Response) -> Attempt | None:
        if response.is_success:
            return None
        text = (await response.aread()).decode(errors="replace")
        error = classify(text, response.status_code, {})
        return await runtime.in_thread(partial(self._fitter.after, attempt, error))

    async def _pass_on(self, response: httpx2.Response, filter: Filter | None = None) -> None:
        if is_stream(response):
            await self._start(response)
            async with aclosing(events_of(response)) as reads:
                async for events in reads:
                    await self._write(b"".join(map(filter.event, events) if filter else events))
            return
        body = await response.aread()  # before the status is sent, as it may yet break
        if filter and response.is_success:
            body = filter.whole(body)
        if self._started:
            await self._write(error_event(response.status_code, body))
        elif not (filter and filter.recalling):
            await self._start(response)
            await self._write(body)

    async def _refuse(self, status: int, message: str) -> None:
        body = bytes(refusal(status, message).body)
        await self._pass_on(httpx2.Response(status, headers=_JSON, content=body))

    def _upstream(self, body: bytes) -> AbstractAsyncContextManager[httpx2.Response]:
        scope = self._scope
        return self._address.request(scope["method"], self._headers, body, scope["query_string"])

    async def _start(self, response: httpx2.Response) -> None:
        if not self._started:
            self._started = True
            headers = _end_to_end(response.headers.raw, "content-encoding")  # it is decoded here
            await self._send(
                {"type": "http.response.start", "status": response.status_code, "headers": headers}
            )

    async def _write(self, data: bytes) -> None:
        if data:
            await self._send({"type": "http.response.body", "body": data, "more_body": True})


def _end_to_end(headers: Iterable[tuple[bytes, bytes]], *but: str) -> list[tuple[bytes, bytes]]:
    return [
        (name, value)
        for name, value in headers
        if (known := name.decode("latin-1").lower()) not in _OF_ONE_HOP
        and not known.startswith(("access-control-", *but))
    ]
