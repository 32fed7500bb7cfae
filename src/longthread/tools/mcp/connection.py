"""Requests to one server, from any loop. It connects when it has to."""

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

    from longthread.tools.mcp.link import Link

T = TypeVar("T")
Kind = Literal["tools", "prompts", "resources"]

_MOST_PAGES = 1_000


class Connection:
    def __init__(self, server: Server, timeout: float) -> None:
        self.server = server
        self.instructions = ""  # known once a catalogue has been fetched
        self._timeout = timeout
        self._link: Link | None = None

    @property
    def connected(self) -> bool:
        return self._link is not None and self._link.connected

    async def open(self) -> None:
        async def nothing(client: Client) -> None: ...

        await self.ask(nothing)

    async def close(self) -> None:
        if self._link:
            await runtime.on_library_loop(self._link.close())

    async def ask(self, request: Callable[[Client], Awaitable[T]], *, timed: bool = True) -> T:
        if self._link is None:
            with needs_extra("mcp"):  # the SDK is slow to import, and no loop should wait for it
                await runtime.in_thread(lambda: import_module("longthread.tools.mcp.link"))
        return await runtime.on_library_loop(self._ask(request, self._timeout if timed else None))

    async def catalogue(self, kind: Kind) -> list[Any]:
        """Every page of a list, with each item once."""

        async def pages(client: Client) -> list[Any]:
            self.instructions = (client.instructions or "").strip()
            if getattr(client.server_capabilities, kind) is None:
                return []
            items: dict[str, Any] = {}
            cursor: str | None = None
            asked: set[str | None] = set()
            while cursor not in asked:  # the last page's cursor is None, as the first one's was
                if len(asked) == _MOST_PAGES:
                    raise ValueError(f"its {kind} run past {_MOST_PAGES:,} pages")
                asked.add(cursor)
                page = await getattr(client, f"list_{kind}")(cursor=cursor)
                for item in getattr(page, kind):
                    items.setdefault(item.uri if kind == "resources" else item.name, item)
                cursor = page.next_cursor or None
            return list(items.values())

        return await self.ask(pages)

    async def _ask(self, request: Callable[[Client], Awaitable[T]], timeout: float | None) -> T:
        from longthread.tools.mcp.link import Link, SessionExpired

        async def attempt() -> T:
            if self._link is None or not self._link.usable:
                self._link = Link(self.server, self._timeout)
                weakref.finalize(self, self._link.stop)  # a dropped client leaves no process
            async with self._link.use(timeout) as client:
                return await request(client)

        try:
            return await attempt()
        except SessionExpired:
            return await attempt()
