"""Sends requests to one server from any event loop, connecting and reconnecting as needed."""

from __future__ import annotations

import weakref
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from longthread import runtime
from longthread.errors import needs_extra
from longthread.tools.mcp.servers import Server

if TYPE_CHECKING:
    from mcp import Client

    from longthread.tools.mcp.transport import Transport

T = TypeVar("T")
Kind = Literal["tools", "prompts", "resources"]

_MAX_PAGES = 1_000  # A faulty server could hand out new cursors for ever.


class Connection:
    def __init__(self, server: Server, timeout: float) -> None:
        self.server = server
        self.instructions = ""  # They are known once a list has been fetched.
        self._timeout = timeout
        self._transport: Transport | None = None

    @property
    def connected(self) -> bool:
        return self._transport is not None and self._transport.connected

    async def open(self) -> None:
        async def nothing(client: Client) -> None: ...

        await self.request(nothing)

    async def close(self) -> None:
        if self._transport:
            await runtime.on_library_loop(self._transport.close())

    async def request(self, send: Callable[[Client], Awaitable[T]], *, timed: bool = True) -> T:
        if self._transport is None:
            with needs_extra("mcp"):  # The SDK is slow to import, and would stall the event loop.
                await runtime.in_thread(lambda: import_module("longthread.tools.mcp.transport"))
        return await runtime.on_library_loop(self._request(send, self._timeout if timed else None))

    async def list_all(self, kind: Kind) -> list[Any]:
        """Every page of a list, with each item once."""

        async def pages(client: Client) -> list[Any]:
            self.instructions = (client.instructions or "").strip()
            if getattr(client.server_capabilities, kind) is None:
                return []
            items: dict[str, Any] = {}
            cursor: str | None = None
            seen: set[str | None] = set()
            while cursor not in seen:  # The last page's cursor is None, as the first one's was.
                if len(seen) == _MAX_PAGES:
                    raise ValueError(f"its {kind} run past {_MAX_PAGES:,} pages")
                seen.add(cursor)
                page = await getattr(client, f"list_{kind}")(cursor=cursor)
                for item in getattr(page, kind):
                    items.setdefault(item.uri if kind == "resources" else item.name, item)
                cursor = page.next_cursor or None
            return list(items.values())

        return await self.request(pages)

    async def _request(self, send: Callable[[Client], Awaitable[T]], timeout: float | None) -> T:
        from longthread.tools.mcp.transport import SessionExpired, Transport

        async def attempt() -> T:
            if self._transport is None or not self._transport.usable:
                self._transport = Transport(self.server, self._timeout)
                # A client that is dropped must leave no server process behind.
                weakref.finalize(self, self._transport.stop)
            async with self._transport.use(timeout) as client:
                return await send(client)

        try:
            return await attempt()
        except SessionExpired:
            return await attempt()
