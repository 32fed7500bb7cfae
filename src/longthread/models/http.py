"""Sends requests to one address, and reads their replies."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping

import httpx2

from longthread.errors import ConfigError, ModelConnectionError, ModelTimeoutError
from longthread.models.connections import Route, lend
from longthread.wire.failures import classify
from longthread.wire.sse import EventSplitter, data_of

_CONNECT_SECONDS = 10  # an address that is wrong should fail long before a slow reply would
_LONGEST_TIMEOUT = 2e6  # seconds that a socket can be told to wait
_LARGEST_BODY = 2**28  # bytes, of a whole reply or of one event


class Address:
    """It uses httpx2's transport without its client, so there are no cookies and no redirects."""

    def __init__(
        self, base_url: str, path: str, timeout: float, *, adds_version: bool = False
    ) -> None:
        try:
            base = httpx2.URL(base_url.strip())
        except httpx2.InvalidURL:
            base = httpx2.URL()
        if base.scheme not in ("http", "https") or not base.host or base.userinfo:
            raise ConfigError("the base URL must look like https://host/v1, with no password in it")
        folder = base.path.rstrip("/").removesuffix(path)
        if adds_version and not re.search(r"/v\d+$", folder):
            folder += "/v1"
        self.url, self.timeout = base.copy_with(path=folder + path), timeout
        self._route = Route.to(self.url)
        self._shown = self._route.origin + self.url.path  # a query may hold a key
        limit = timeout if timeout < _LONGEST_TIMEOUT else None
        limits = httpx2.Timeout(limit, connect=min(timeout, _CONNECT_SECONDS))
        self._extensions = {"timeout": limits.as_dict()}

    @contextlib.asynccontextmanager
    async def request(
        self, method: str, headers: httpx2.Headers, body: bytes, query: bytes = b""
    ) -> AsyncIterator[httpx2.Response]:
        """A response whose body is still to be read."""
        url = self.url.copy_merge_params(query.decode("latin-1")) if query else self.url
        request = httpx2.Request(
            method, url, headers=headers, content=body, extensions=self._extensions
        )
        try:
            async with (
                lend(self._route) as transport,
                contextlib.aclosing(await transport.handle_async_request(request)) as response,
            ):
                yield response
        except httpx2.TimeoutException:
            raise ModelTimeoutError(f"{self._shown} did not answer in time") from None
        except httpx2.RequestError as error:
            cause = str(error) or type(error).__name__
            raise ModelConnectionError(f"the connection to {self._shown} failed: {cause}") from None


class Poster:
    def __init__(self, address: Address, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ConfigError(f"the key or {name} header has a character that is not allowed")
        self._address = address
        self._headers = httpx2.Headers(
            {"content-type": "application/json", "user-agent": "longthread"}
        )
        self._headers.update(headers)

    async def post(
        self, body: bytes, headers: Mapping[str, str] | None = None
    ) -> AsyncGenerator[list[bytes], None]:
        """Yield the data of the events in each read; a plain reply is one event.

        Only an event counts as a sign of life, so endless keep-alives time out too.
        """
        timeout = self._address.timeout
        sent = httpx2.Headers({**headers, **self._headers}) if headers else self._headers
        async with (
            self._address.request("POST", sent, body) as response,
            contextlib.aclosing(response.aiter_bytes()) as reads,
        ):
            streaming = is_stream(response)
            splitter, deadline = EventSplitter(), time.monotonic() + timeout
            buffer = splitter.unfinished
            async for read in reads:
                if not streaming:
                    buffer += read
                elif events := _data_of_all(splitter.feed(read)):
                    yield events
                    deadline = time.monotonic() + timeout
                    continue
                _check_progress(buffer, deadline)
        if not response.is_success:
            text = buffer.decode(errors="replace") or response.reason_phrase
            raise classify(text, response.status_code, response.headers)
        yield _data_of_all([bytes(buffer)]) if streaming else [bytes(buffer)]


def is_stream(response: httpx2.Response) -> bool:
    return response.is_success and "event-stream" in response.headers.get("content-type", "")


def _check_progress(buffer: bytearray, deadline: float) -> None:
    if time.monotonic() > deadline:
        raise httpx2.ReadTimeout("")
    if len(buffer) > _LARGEST_BODY:
        raise httpx2.ReadError(f"the reply is over {_LARGEST_BODY >> 20} MiB")


def _data_of_all(events: list[bytes]) -> list[bytes]:
    return [data for event in events if (data := data_of(event))]
