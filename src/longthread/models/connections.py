"""The connections that all models share: a set for each event loop, and one for blocking calls."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import functools
import os
import socket
import ssl
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any, NamedTuple, cast
from urllib.request import getproxies, proxy_bypass

import httpx2

from longthread import runtime

LOOPBACK = ("127.0.0.1", "localhost", "::1")
_MOST_IDLE = 256  # connections to one address; well below the usual limit of 1,024 open files
# A model may think for minutes in silence, and gateways drop connections that look idle.
_KEEP_ALIVE_SECONDS = 60
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, getattr(socket, name), _KEEP_ALIVE_SECONDS)
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL")  # each system has two of them
    if hasattr(socket, name)
]


class Route(NamedTuple):
    origin: str
    proxy: str | None

    @classmethod
    def to(cls, url: httpx2.URL) -> Route:
        origin, proxies = f"{url.scheme}://{url.netloc.decode()}", getproxies()
        proxy = proxies.get(url.scheme) or proxies.get("all")
        port = url.port or (443 if url.scheme == "https" else 80)
        if not proxy or url.host in LOOPBACK or proxy_bypass(f"{url.host}:{port}"):
            return cls(origin, None)
        return cls(origin, proxy if "://" in proxy else f"http://{proxy}")


@contextlib.asynccontextmanager
async def lend(route: Route) -> AsyncIterator[httpx2.AsyncBaseTransport]:
    """A transport for one request at a time."""
    pool = _blocking if runtime.may_block() else await _pool_of(asyncio.get_running_loop())
    idle = pool.idle[route]
    try:
        transport = idle.pop()
    except IndexError:
        tls = _tls(route.origin.startswith("https"))
        transport = pool.kind(tls, proxy=route.proxy, socket_options=_KEEP_ALIVE)
    try:
        yield transport
    except BaseException:  # such as a Ctrl-C, which may have left it in any state
        await transport.aclose()
        raise
    if pool.closed or len(idle) >= _MOST_IDLE:
        await transport.aclose()
    else:
        idle.append(transport)


class _BlockingTransport(httpx2.AsyncBaseTransport):
    """httpx2's blocking transport behind its async interface, for a caller that may block."""

    def __init__(self, verify: ssl.SSLContext, **options: Any) -> None:
        self._transport = httpx2.HTTPTransport(verify, **options)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = self._transport.handle_request(request)
        response.stream = _BlockingBody(cast(httpx2.SyncByteStream, response.stream))
        return response

    async def aclose(self) -> None:
        self._transport.close()


class _BlockingBody(httpx2.AsyncByteStream):
    def __init__(self, body: httpx2.SyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for read in self._body:
            yield read

    async def aclose(self) -> None:
        self._body.close()


class _Pool:
    """httpx2's own pool looks at all its connections for each request, which with hundreds of
    conversations costs more than the request. So each transport here holds just one.
    """

    def __init__(self, kind: type[httpx2.AsyncHTTPTransport | _BlockingTransport]) -> None:
        self.kind, self.closed = kind, False
        self.idle: dict[Route, list[httpx2.AsyncBaseTransport]] = defaultdict(list)

    async def close(self) -> None:
        self.closed = True
        for transport in [t for idle in self.idle.values() for t in idle]:
            await transport.aclose()


_blocking = _Pool(_BlockingTransport)
atexit.register(lambda: runtime.finish(_blocking.close()))
if hasattr(os, "register_at_fork"):  # a child must not speak on its parent's connections
    os.register_at_fork(after_in_child=_blocking.idle.clear)

_of_loop: dict[asyncio.AbstractEventLoop, tuple[_Pool, AsyncGenerator[None, None]]] = {}


async def _pool_of(loop: asyncio.AbstractEventLoop) -> _Pool:
    if loop not in _of_loop:
        _of_loop[loop] = _Pool(httpx2.AsyncHTTPTransport), (lifetime := _lifetime(loop))
        await anext(lifetime)
    return _of_loop[loop][0]


async def _lifetime(loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
    """A loop that shuts down closes its async generators; it offers no other hook."""
    try:
        yield
    finally:
        await _of_loop.pop(loop)[0].close()


@functools.cache
def _tls(needed: bool) -> ssl.SSLContext:
    """Loading the trusted certificates is slow, and plain HTTP needs none."""
    return httpx2.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
