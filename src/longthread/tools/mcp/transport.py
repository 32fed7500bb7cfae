"""One open connection to a server, owned by one task on the library's event loop.

The SDK's contexts must be left by the task that entered them, in order. So a task of its own
enters them and waits, and everyone else only sends requests or asks it to stop.
"""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import logging
import math
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from typing import Any, TextIO
from urllib.parse import urlsplit

import anyio
import anyio.abc
import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from longthread import runtime
from longthread.errors import MCPError
from longthread.text import one_line, without_colour
from longthread.tools.mcp.servers import Server

_MAX_EVENT_BYTES = 64 * 2**20  # The SDK's own limit is smaller than a screenshot.
_STDERR_KEPT_BYTES = 16_384  # More is kept than shown, so that secrets are whole when redacted.
_STDERR_SHOWN_CHARS = 400  # The last lines usually say why a server exited.
_ERROR_CHARS = 300  # An error from the SDK may quote a whole response.
_CLOSED = "the connection closed"

_transports: set[Transport] = set()

# Without a handler, a banner on a server's stdout would put a traceback on the user's terminal.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


def _without_secrets(record: logging.LogRecord) -> bool:
    """These loggers name the whole URL of a request, where a hosted server has its key."""
    for server in [transport.server for transport in tuple(_transports)]:
        if server.url and str(urlsplit(server.url).hostname) in (text := record.getMessage()):
            record.msg, record.args = server.redact(text), ()
    return True


for _logger in ("httpx2", "mcp.client.sse", "mcp.client.streamable_http"):
    logging.getLogger(_logger).addFilter(_without_secrets)


class Transport:
    def __init__(self, server: Server, timeout: float) -> None:
        self.server, self._timeout = server, timeout
        self._client: Client | None = None
        self._ready_or_failed = asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + timeout)
        self._error = self._http_error = ""
        self._stderr = b""
        self._task = asyncio.create_task(self._run(), context=contextvars.Context())
        _transports.add(self)

    @property
    def usable(self) -> bool:
        return self in _transports and not self._scope.cancel_called

    @property
    def connected(self) -> bool:
        return self._client is not None and self.usable

    def stop(self) -> None:
        """Cancel the task that owns the connection. Any thread may call this."""
        self._task.get_loop().call_soon_threadsafe(self._scope.cancel)

    async def close(self) -> None:
        if self in _transports:
            self._scope.cancel()
            await asyncio.wait([self._task])

    @asynccontextmanager
    async def use(self, timeout: float | None) -> AsyncIterator[Client]:
        """The SDK's client, once it is ready. Every failure comes out as one `MCPError`."""
        await self._ready_or_failed.wait()
        if self._client is None:
            raise self._ended("could not be started" if self.server.command else "cannot be used")
        self._http_error = ""
        try:
            async with asyncio.timeout(timeout):
                yield self._client
            return
        except SessionNotFoundError:
            await self.close()
            failure: MCPError = SessionExpired(self._message("forgot its session"))
        except ConnectionClosedError:
            await self.close()
            failure = self._ended("was lost before it answered, and may have acted on the request")
        except TimeoutError:
            failure = MCPError(self._message(f"gave no answer in {timeout:g} s"))
        except Exception as error:
            failure = MCPError(self._message(f"failed: {self._describe(error)}"))
        raise failure  # Outside `except`, it has no `__context__` that could hold a secret.

    async def _run(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                streams = await self._open_streams(stack)
                with self._scope:
                    async with streams as (read, write), anyio.create_task_group() as tasks:
                        await self._serve(read, write, tasks)
            if self._client is None and anyio.current_time() >= self._scope.deadline:
                self._error = f"no answer in {self._timeout:g} s"
        except Exception as error:
            self._error = self._describe(error)
        finally:
            _transports.discard(self)
            self._ready_or_failed.set()

    async def _serve(self, read: Any, write: Any, tasks: anyio.abc.TaskGroup) -> None:
        sender, receiver = anyio.create_memory_object_stream[Any]()

        async def relay() -> None:
            """The SDK does not tell when a server goes away while idle, so watch its messages."""
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in read:
                    await sender.send(message)
            self._scope.cancel()

        tasks.start_soon(relay)
        with sender, receiver:
            # A result that breaks its schema is still of use, and the tool has already acted.
            client = Client(nullcontext((receiver, write)), cache=None, validate_tool_results=False)
            async with client:
                self._client, self._scope.deadline = client, math.inf
                self._ready_or_failed.set()
                await anyio.sleep_forever()

    async def _open_streams(self, stack: AsyncExitStack) -> Any:
        server = self.server
        if server.transport == "stdio":
            process = StdioServerParameters(
                command=server.command, args=server.args, env=server.env, cwd=server.cwd
            )
            return stdio_client(process, await stack.enter_async_context(self._keeping_stderr()))
        http = httpx2.AsyncClient(
            headers=server.headers,
            timeout=httpx2.Timeout(self._timeout, read=None),
            event_hooks={"response": [self._record_http_error]},
        )
        if server.transport == "sse":
            return sse_client(
                server.url,
                httpx_client_factory=lambda headers=None, timeout=None, auth=None: http,
                max_sse_event_size=_MAX_EVENT_BYTES,
            )
        return streamable_http_client(
            server.url,
            http_client=await stack.enter_async_context(http),
            max_sse_event_size=_MAX_EVENT_BYTES,
        )

    @asynccontextmanager
    async def _keeping_stderr(self) -> AsyncIterator[TextIO]:
        source, sink = os.pipe()

        def drain() -> None:
            with os.fdopen(source, "rb", buffering=0) as pipe:
                while data := pipe.read(_STDERR_KEPT_BYTES):
                    self._stderr = (self._stderr + data)[-_STDERR_KEPT_BYTES:]

        draining = asyncio.create_task(runtime.in_thread(drain))
        try:
            with os.fdopen(sink, "w") as file:
                yield file
        finally:
            await asyncio.wait([draining], timeout=1)  # The server's child may hold the pipe open.
            draining.cancel()

    async def _record_http_error(self, response: httpx2.Response) -> None:
        """The SDK's errors leave out the status, which tells a wrong key from a wrong URL."""
        if response.request.method == "POST" or self.server.transport == "sse":
            status = f"HTTP {response.status_code} {response.reason_phrase}"
            self._http_error = status if response.is_error else ""

    def _describe(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, httpx2.HTTPStatusError):
            return f"HTTP {error.response.status_code} {error.response.reason_phrase}"
        text = one_line(self.server.redact(str(error)), _ERROR_CHARS) or type(error).__name__
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            host = urlsplit(self.server.url).netloc.rpartition("@")[2]
            return f"no connection to {host} ({text})"
        return f"{self._http_error} ({text})" if self._http_error else text

    def _ended(self, what: str) -> MCPError:
        text = self._message(f"{what}: {self._error or _CLOSED}")
        stderr = self.server.redact(without_colour(self._stderr.decode(errors="replace")))
        if last := " ".join(stderr.split())[-_STDERR_SHOWN_CHARS:]:
            text += f". Its stderr ends: {last}"
        return MCPError(text)

    def _message(self, what: str) -> str:
        return f"MCP server {self.server.name!r} {what}"


class SessionExpired(MCPError):
    """The server rejected a request without reading it, so it is safe to send again."""


@atexit.register
def _close_all() -> None:
    async def close() -> None:
        await asyncio.gather(*(transport.close() for transport in _transports))

    if _transports:
        runtime.run(close())


if hasattr(os, "register_at_fork"):  # A child has none of the tasks, and must reconnect.
    os.register_at_fork(after_in_child=_transports.clear)
