"""Carries a request upstream, fitted if it has to be, and carries the reply back as it comes."""

from __future__ import annotations

import asyncio
import hashlib
import json
from collections.abc import AsyncGenerator, Iterable
from contextlib import AbstractAsyncContextManager, ExitStack, aclosing, suppress
from functools import partial
from urllib.parse import urlsplit

import httpx2
from starlette.types import Receive, Scope, Send

from longthread import runtime
from longthread.encoding import to_json
from longthread.errors import BadRequestError, BudgetError, ModelConnectionError, ModelTimeoutError
from longthread.models.http import Address, is_stream
from longthread.server.guard import TOKEN_HEADER, refusal
from longthread.server.proxy.fitting import Conversations, FittedRequest
from longthread.server.proxy.request import ClientRequest
from longthread.text import one_line
from longthread.wire.failures import classify
from longthread.wire.format import Format
from longthread.wire.registry import FORMATS
from longthread.wire.reply_filter import ReplyFilter
from longthread.wire.sse import EventSplitter

_SERVED = [format for format in FORMATS if format.dicts and format.reply_filter]
_FORMAT_AT = {f"/v1{format.path}": format for format in _SERVED}
_MODELS = "/v1/models"
_SECONDS = 600  # as long as the vendors' SDKs wait
# A model that has not found what it needs by then is made to answer.
_MOST_RECALLS = 6
_OF_ONE_HOP = {
    "accept-encoding", "connection", "content-length", "cookie", "date", "expect", "host",
    "keep-alive", "origin", "proxy-authenticate", "proxy-authorization", "server", "set-cookie",
    "te", "trailer", "transfer-encoding", "upgrade", TOKEN_HEADER,
}  # fmt: skip
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_JSON = {"content-type": "application/json"}


class Proxy:
    def __init__(self, upstream: str, budget: int | None) -> None:
        if not urlsplit(upstream).path.strip("/"):
            upstream = upstream.rstrip("/") + "/v1"
        self.addresses = {
            f"/v1{path}": Address(upstream, path, _SECONDS, adds_version=format.adds_version)
            for format in _SERVED
            for path in (format.path, *format.other_paths)
        }
        self.routes = [*(("POST", path) for path in self.addresses), ("GET", _MODELS)]
        self.addresses[_MODELS] = Address(upstream, "/models", _SECONDS)
        self.conversations = Conversations(budget)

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
        self._conversations, self._address = proxy.conversations, proxy.addresses[scope["path"]]
        self._scope, self._send = scope, send
        self._headers = httpx2.Headers(_end_to_end(scope["headers"]))
        self._started = False

    async def run(self, body: bytes) -> None:
        try:
            format = _FORMAT_AT.get(self._scope["path"])
            if format and (fitted := await runtime.in_thread(partial(self._fit, body, format))):
                with fitted:
                    await self._relay(fitted)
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

    def _fit(self, body: bytes, format: Format) -> FittedRequest | None:
        """None for what we cannot read, which is for the upstream to judge."""
        caller = hashlib.sha256(to_json([self._headers.get(n) for n in _KEY_HEADERS])).digest()
        with suppress(ValueError), ExitStack() as unless_fitted:
            fitted = FittedRequest(ClientRequest(body, format, caller), self._conversations)
            unless_fitted.enter_context(fitted).fit()
            unless_fitted.pop_all()
            return fitted
        return None

    async def _relay(self, fitted: FittedRequest) -> None:
        """Send bodies until one is accepted, and then for as long as the model only recalls."""
        filter, recalls = None, 0
        while True:
            if fitted.body is not fitted.request.body:
                self._headers.update(_JSON)  # the client's may name another charset
            async with self._upstream(fitted.body) as response:
                if not response.is_success and await self._can_retry(fitted, response):
                    continue
                filter = filter or fitted.new_filter()
                await self._pass_on(response, filter)
            if not (filter and (reply := filter.reply)):
                return
            fitted.answered(reply)
            if not filter.goes_on:
                return
            recalls += 1
            may_call = recalls < _MOST_RECALLS
            await runtime.in_thread(partial(fitted.answer_recalls, reply, may_call_again=may_call))
            filter.begin(is_last=not may_call)

    async def _can_retry(self, fitted: FittedRequest, response: httpx2.Response) -> bool:
        text = (await response.aread()).decode(errors="replace")
        error = classify(text, response.status_code, {})
        with suppress(BudgetError, ValueError):  # then the client is to see the upstream's error
            if isinstance(error, BadRequestError):
                return await runtime.in_thread(partial(fitted.retry, error))
        return False

    async def _pass_on(self, response: httpx2.Response, filter: ReplyFilter | None = None) -> None:
        if is_stream(response):
            await self._start(response)
            async with aclosing(_events_of(response)) as reads:
                async for events in reads:
                    await self._write(b"".join(map(filter.event, events) if filter else events))
            return
        body = await response.aread()  # before the status is sent, as it may yet break
        if filter and response.is_success:
            body = filter.whole(body)
        if self._started:
            await self._write(_error_event(response.status_code, body))
        elif not (filter and filter.goes_on):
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


async def _events_of(response: httpx2.Response) -> AsyncGenerator[list[bytes], None]:
    """The events that each read completes. If the stream breaks, half an event is not given."""
    splitter = EventSplitter()
    async with aclosing(response.aiter_bytes()) as reads:
        async for read in reads:
            yield splitter.feed(read)
    yield [bytes(splitter.unfinished)]


def _error_event(status: int, body: bytes) -> bytes:
    """Once a stream has begun, this is the only way left to report a failure."""
    text = body.decode(errors="replace")
    data = refusal(status, f"the upstream answered {status}: {one_line(text, 500)}").body
    with suppress(ValueError):
        if isinstance(error := json.loads(text), dict) and error.get("error"):
            data = to_json(error)
    return b"event: error\ndata: %s\n\n" % data


def _end_to_end(headers: Iterable[tuple[bytes, bytes]], *but: str) -> list[tuple[bytes, bytes]]:
    return [
        (name, value)
        for name, value in headers
        if (known := name.decode("latin-1").lower()) not in _OF_ONE_HOP
        and not known.startswith(("access-control-", *but))
    ]
