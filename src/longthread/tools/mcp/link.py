"""One spell of being connected to a server, owned by one task on the library's loop.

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

_MOST_EVENT_BYTES = 64 * 2**20  # the SDK's own limit is smaller than a screenshot
_STDERR_KEPT, _STDERR_SHOWN = 16_384, 400
_CLOSED = "the connection closed"

_links: set[Link] = set()

# Without a handler, a banner on a server's stdout would put a traceback on the user's terminal.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


def _without_secrets(record: logging.LogRecord) -> bool:
    """These loggers name the whole URL of a request, where a hosted server has its key."""
    for server in [link.server for link in tuple(_links)]:
        if server.url and str(urlsplit(server.url).hostname) in (text := record.getMessage()):
            record.msg, record.args = server.redact(text), ()
    return True


for _logger in ("httpx2", "mcp.client.sse", "mcp.client.streamable_http"):
    logging.getLogger(_logger).addFilter(_without_secrets)


class Link:
    def __init__(self, server: Server, timeout: float) -> None:
        self.server, self._timeout = server, timeout
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + timeout)
        self._fault = self._refusal = ""
        self._stderr = b""
        self._owner = asyncio.create_task(self._own(), context=contextvars.Context())
        _links.add(self)

    @property
    def usable(self) -> bool:
        return self in _links and not self._scope.cancel_called

    @property
    def connected(self) -> bool:
        return self._client is not None and self.usable

    def stop(self) -> None:
        """Ask the owner to end. Any thread may call it."""
        self._owner.get_loop().call_soon_threadsafe(self._scope.cancel)

    async def close(self) -> None:
        if self in _links:
            self._scope.cancel()
            await asyncio.wait([self._owner])

    @asynccontextmanager
    async def use(self, timeout: float | None) -> AsyncIterator[Client]:
        """The SDK's client, once it is ready. Every failure comes out as one `MCPError`."""
        await self._settled.wait()
        if self._client is None:
            raise self._ended("could not be started" if self.server.command else "cannot be used")
        self._refusal = ""
        try:
            async with asyncio.timeout(timeout):
                yield self._client
            return
        except SessionNotFoundError:
            await self.close()
            failure: MCPError = SessionExpired(self._say("forgot its session"))
        except ConnectionClosedError:
            await self.close()
            failure = self._ended("was lost before it answered, and may have acted on the request")
        except TimeoutError:
            failure = MCPError(self._say(f"gave no answer in {timeout:g} s"))
        except Exception as error:
            failure = MCPError(self._say(f"failed: {self._describe(error)}"))
        raise failure  # out here, it has no hidden context that could hold a secret

    async def _own(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                transport = await self._transport(stack)
                with self._scope:
                    async with transport as (read, write), anyio.create_task_group() as tasks:
                        await self._serve(read, write, tasks)
            if self._client is None and anyio.current_time() >= self._scope.deadline:
                self._fault = f"no answer in {self._timeout:g} s"
        except Exception as error:
            self._fault = self._describe(error)
        finally:
            _links.discard(self)
            self._settled.set()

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
            # A result that strays from its schema is still of use, and the tool has acted.
            client = Client(nullcontext((receiver, write)), cache=None, validate_tool_results=False)
            async with client:
                self._client, self._scope.deadline = client, math.inf
                self._settled.set()
                await anyio.sleep_forever()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self.server
        if server.transport == "stdio":
            process = StdioServerParameters(
                command=server.command, args=server.args, env=server.env, cwd=server.cwd
            )
            return stdio_client(process, await stack.enter_async_context(self._keeping_stderr()))
        http = httpx2.AsyncClient(
            headers=server.headers,
            timeout=httpx2.Timeout(self._timeout, read=None),
            event_hooks={"response": [self._note_refusal]},
        )
        if server.transport == "sse":
            return sse_client(
                server.url,
                httpx_client_factory=lambda headers=None, timeout=None, auth=None: http,
                max_sse_event_size=_MOST_EVENT_BYTES,
            )
        return streamable_http_client(
            server.url,
            http_client=await stack.enter_async_context(http),
            max_sse_event_size=_MOST_EVENT_BYTES,
        )

    @asynccontextmanager
    async def _keeping_stderr(self) -> AsyncIterator[TextIO]:
        source, sink = os.pipe()

        def drain() -> None:
            with os.fdopen(source, "rb", buffering=0) as pipe:
                while data := pipe.read(_STDERR_KEPT):
                    self._stderr = (self._stderr + data)[-_STDERR_KEPT:]

        draining = asyncio.create_task(runtime.in_thread(drain))
        try:
            with os.fdopen(sink, "w") as file:
                yield file
        finally:
            await asyncio.wait([draining], timeout=1)  # a grandchild may hold the pipe open
            draining.cancel()

    async def _note_refusal(self, response: httpx2.Response) -> None:
        """The SDK's errors leave out the status, which tells a wrong key from a wrong URL."""
        if response.request.method == "POST" or self.server.transport == "sse":
            status = f"HTTP {response.status_code} {response.reason_phrase}"
            self._refusal = status if response.is_error else ""

    def _describe(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, httpx2.HTTPStatusError):
            return f"HTTP {error.response.status_code} {error.response.reason_phrase}"
        text = one_line(self.server.redact(str(error)), 300) or type(error).__name__
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            host = urlsplit(self.server.url).netloc.rpartition("@")[2]
            return f"no connection to {host} ({text})"
        return f"{self._refusal} ({text})" if self._refusal else text

    def _ended(self, what: str) -> MCPError:
        text = self._say(f"{what}: {self._fault or _CLOSED}")
        stderr = self.server.redact(without_colour(self._stderr.decode(errors="replace")))
        if last := " ".join(stderr.split())[-_STDERR_SHOWN:]:
            text += f". Its stderr ends: {last}"
        return MCPError(text)

    def _say(self, what: str) -> str:
        return f"MCP server {self.server.name!r} {what}"


class SessionExpired(MCPError):
    """The server turned a request away unread, so it is safe to send again."""


@atexit.register
def _close_all() -> None:
    async def close() -> None:
        await asyncio.gather(*(link.close() for link in _links))

    if _links:
        runtime.run(close())


if hasattr(os, "register_at_fork"):  # a child has none of the owners, and must connect afresh
    os.register_at_fork(after_in_child=_links.clear)
