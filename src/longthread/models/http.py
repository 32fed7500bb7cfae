"""Sends requests to one address, over connections that all models of an event loop share."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import re
import ssl
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import ClassVar
from urllib.request import getproxies, proxy_bypass

import httpx2

from longthread.errors import ConfigError, ModelConnectionError, ModelTimeoutError
from longthread.models.failures import classify

_CONNECT_SECONDS = 10
_LARGEST_BODY = 2**28  # bytes, of a whole reply or of one event
_LOOPBACK = ("127.0.0.1", "localhost", "::1")

_MOST_IDLE = 256

_Route = tuple[str, str | None]  # an origin, and the proxy to reach it through


class Address:
    """It uses httpx2's transport without its client, so there are no cookies and no redirects."""

    def __init__(self, base_url: str, path: str, timeout: float) -> None:
        try:
            base = httpx2.URL(base_url.strip())
        except httpx2.InvalidURL:
            base = httpx2.URL()
        if base.scheme not in ("http", "https") or not base.host or base.userinfo:
            raise ConfigError("the base URL must look like https://host/v1, with no password in it")
        folder = base.path.rstrip("/").removesuffix(path)
        if path.startswith("/messages") and not re.search(r"/v\d+$", folder):
            folder += "/v1"  # Anthropic's SDK takes the address without it
        self.url, self.timeout = base.copy_with(path=folder + path), timeout
        origin = f"{self.url.scheme}://{self.url.netloc.decode()}"
        self._shown = origin + self.url.path  # a query may hold a key
        self._route = origin, _proxy_for(self.url)
        limits = httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS))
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
                (await _Connections.current()).lend(self._route) as transport,
                contextlib.aclosing(await transport.handle_async_request(request)) as response,
            ):
                yield response
        except httpx2.TimeoutException:
            raise ModelTimeoutError(f"{self._shown} did not answer in time") from None
        except httpx2.RequestError as error:
            cause = str(error) or type(error).__name__
            raise ModelConnectionError(f"the connection to {self._shown} failed: {cause}") from None


class Poster:
    def __init__(
        self, base_url: str, path: str, headers: Mapping[str, str], timeout: float
    ) -> None:
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ConfigError(f"the key or {name} header has a character that is not allowed")
        self._address = Address(base_url, path, timeout)
        self._headers = httpx2.Headers(
            {"content-type": "application/json", "user-agent": "longthread"}
        )
        self._headers.update(headers)

    async def post(self, body: bytes) -> AsyncGenerator[list[bytes], None]:
        """Yield the data of the events in each read; a plain reply is one event.

        Only an event counts as a sign of life, so endless keep-alives time out too.
        """
        timeout = self._address.timeout
        async with (
            self._address.request("POST", self._headers, body) as response,
            contextlib.aclosing(response.aiter_bytes()) as reads,
        ):
            streaming = is_stream(response)
            buffer, deadline = bytearray(), time.monotonic() + timeout
            async for read in reads:
                if not streaming:
                    buffer += read
                elif events := _data_of_all(complete_events(buffer, read)):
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


def complete_events(buffer: bytearray, read: bytes) -> list[bytes]:
    """Add a read to the buffer of a server-sent event stream, and take out what is complete.

    httpx2's own parser hides the keep-alives and hands over events one at a time.
    """
    read = read.replace(b"\r", b"")
    ends_event = b"\n\n" in read or (read.startswith(b"\n") and buffer.endswith(b"\n"))
    if not ends_event:
        buffer += read
        return []
    *blocks, rest = (bytes(buffer) + read).split(b"\n\n")
    buffer[:] = rest
    return blocks


def _data_of_all(events: list[bytes]) -> list[bytes]:
    return [data for event in events if (data := data_of(event))]


def data_of(block: bytes) -> bytes:
    if b"\n" not in block:
        return block[5:] if block.startswith(b"data:") else b""
    return b"\n".join(line[5:] for line in block.split(b"\n") if line.startswith(b"data:"))


def _proxy_for(url: httpx2.URL) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or url.host in _LOOPBACK or proxy_bypass(url.host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@functools.cache
def _tls(needed: bool) -> ssl.SSLContext:
    """Loading the trusted certificates is slow, and plain HTTP needs none."""
    return httpx2.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class _Connections:
    """One event loop's idle connections.

    httpx2's pool looks at all its connections for each request, which with hundreds of
    conversations costs more than the request. So each transport here holds just one.
    """

    _of_loop: ClassVar[dict[asyncio.AbstractEventLoop, _Connections]] = {}

    def __init__(self) -> None:
        self._idle: dict[_Route, list[httpx2.AsyncHTTPTransport]] = defaultdict(list)
        self._lifetime = self._live()
        self._closed = False

    @classmethod
    async def current(cls) -> _Connections:
        loop = asyncio.get_running_loop()
        if loop not in cls._of_loop:
            cls._of_loop[loop] = cls()
            await anext(cls._of_loop[loop]._lifetime)
        return cls._of_loop[loop]

    @contextlib.asynccontextmanager
    async def lend(self, route: _Route) -> AsyncIterator[httpx2.AsyncHTTPTransport]:
        origin, proxy = route
        idle, secure = self._idle[route], origin.startswith("https")
        transport = idle.pop() if idle else httpx2.AsyncHTTPTransport(_tls(secure), proxy=proxy)
        try:
            yield transport
        finally:
            if self._closed or len(idle) >= _MOST_IDLE:
                await transport.aclose()
            else:
                idle.append(transport)

    async def _live(self) -> AsyncGenerator[None, None]:
        """A loop that shuts down closes its async generators; it offers no other hook."""
        loop = asyncio.get_running_loop()
        try:
            yield
        finally:
            self._closed = True
            del self._of_loop[loop]
            for transport in [t for idle in self._idle.values() for t in idle]:
                await transport.aclose()
