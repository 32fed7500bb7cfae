"""The public client, which gathers the tools, prompts and resources of any number of servers."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from longthread import runtime
from longthread.errors import ConfigError
from longthread.messages import Json, Message
from longthread.tools.base import Tool, ToolLoader
from longthread.tools.mcp.connection import Connection, Kind
from longthread.tools.mcp.content import as_message, as_tool
from longthread.tools.mcp.servers import Servers, read_servers
from longthread.validation import PositiveFloat, checked

T = TypeVar("T")


@dataclass(frozen=True)
class MCPPromptInfo:
    """A prompt that a server lists. Each argument has a name, a description and `required`."""

    name: str
    server: str
    description: str | None
    arguments: list[Json]


@dataclass(frozen=True)
class MCPResourceInfo:
    """A resource that a server lists."""

    uri: str
    server: str
    name: str
    description: str | None
    mime_type: str | None


class MCPClient(ToolLoader):
    """Connects to MCP servers when they are first needed. Put it in an agent's `tools`.

    Any thread or event loop may use it. Its processes end when it is closed or dropped, or when
    the program ends.

    Args:
        servers: Each server's settings by name, or the path of an `mcpServers` JSON file.
        tool_name_prefix: Call each tool `<server>_<name>`.
        timeout: Seconds for a server to start, and for each request other than a tool call.
    """

    @checked(skip=("servers",))
    def __init__(
        self,
        servers: Servers | None = None,
        *,
        tool_name_prefix: bool = False,
        timeout: PositiveFloat = 60,
    ) -> None:
        found = read_servers({} if servers is None else servers)
        self._connections = {server.name: Connection(server, timeout) for server in found}
        self._prefixed = tool_name_prefix
        self._lists: dict[Kind, list[Any]] = {}

    def __repr__(self) -> str:
        return f"MCPClient({', '.join(self._connections)})"

    # Connecting

    @property
    def connected(self) -> bool:
        return all(connection.connected for connection in self._connections.values())

    async def connect(self) -> None:
        """Connect now to each server that is not connected."""
        await self._each(Connection.open)

    ensure_connected = connect

    async def disconnect(self) -> None:
        """End every connection and process. A later request connects again."""
        await self._each(Connection.close)

    async def __aenter__(self) -> Self:
        try:
            await self.connect()
        except BaseException:
            await self.disconnect()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.disconnect()

    def __enter__(self) -> Self:
        return runtime.run(self.__aenter__())

    def __exit__(self, *_: object) -> None:
        runtime.run(self.disconnect())

    # Each list is fetched once, unless `reload` is given.

    async def load_tools(self, *, reload: bool = False) -> list[Tool]:
        owners: dict[str, str] = {}

        def make(connection: Connection, item: Any) -> Tool | None:
            server = connection.server
            if item.name in server.disabled_tools:
                return None
            tool = as_tool(connection, item, f"{server.name}_" if self._prefixed else "")
            if (first := owners.setdefault(tool.name, server.name)) != server.name:
                advice = "rename a server" if self._prefixed else "pass tool_name_prefix=True"
                raise ConfigError(
                    f"MCP servers {first!r} and {server.name!r} both have {tool.name!r}: {advice}"
                )
            return tool

        return await self._load("tools", make, reload)

    async def load_prompts(self, *, reload: bool = False) -> list[MCPPromptInfo]:
        def make(connection: Connection, item: Any) -> MCPPromptInfo:
            arguments = [
                {"name": a.name, "description": a.description, "required": bool(a.required)}
                for a in item.arguments or ()
            ]
            return MCPPromptInfo(item.name, connection.server.name, item.description, arguments)

        return await self._load("prompts", make, reload)

    async def load_resources(self, *, reload: bool = False) -> list[MCPResourceInfo]:
        def make(connection: Connection, item: Any) -> MCPResourceInfo:
            server = connection.server.name
            return MCPResourceInfo(item.uri, server, item.name, item.description, item.mime_type)

        return await self._load("resources", make, reload)

    get_tools, get_prompts, get_resources = load_tools, load_prompts, load_resources

    async def load(self, *, reload: bool = False) -> None:
        """Fetch the lists of tools, prompts and resources."""
        await self.load_tools(reload=reload)
        await self.load_prompts(reload=reload)
        await self.load_resources(reload=reload)

    @property
    def tools(self) -> list[Tool]:
        return self._loaded("tools")

    @property
    def prompts(self) -> list[MCPPromptInfo]:
        return self._loaded("prompts")

    @property
    def resources(self) -> list[MCPResourceInfo]:
        return self._loaded("resources")

    @property
    def loaded(self) -> bool:
        return "tools" in self._lists

    @property
    def prompts_loaded(self) -> bool:
        return "prompts" in self._lists

    @property
    def resources_loaded(self) -> bool:
        return "resources" in self._lists

    # Contents

    async def get_prompt(
        self, name: str, *, server: str | None = None, arguments: Mapping[str, object] | None = None
    ) -> list[Message]:
        """A prompt's messages, with its arguments filled in."""

        async def owners() -> list[str]:
            return [prompt.server for prompt in await self.load_prompts() if prompt.name == name]

        connection = await self._pick(server, name, owners)
        texts = {key: str(value) for key, value in (arguments or {}).items()}
        result = await connection.request(lambda client: client.get_prompt(name, texts))
        return [as_message(message) for message in result.messages]

    async def get_resource(self, uri: str, *, server: str | None = None) -> list[str | bytes]:
        """A resource's contents, each as text or bytes."""

        async def owners() -> list[str]:
            return [item.server for item in await self.load_resources() if item.uri == uri]

        connection = await self._pick(server, uri, owners)
        result = await connection.request(lambda client: client.read_resource(uri))
        contents: list[Any] = result.contents
        return [c.text if hasattr(c, "text") else base64.b64decode(c.blob) for c in contents]

    async def _pick(
        self, server: str | None, wanted: str, owners: Callable[[], Awaitable[list[str]]]
    ) -> Connection:
        names = list(self._connections)
        if server is None:
            found = names if len(names) == 1 else await owners()
            if len(found) != 1:
                raise ConfigError(
                    f"{len(found)} MCP servers list {wanted!r}: pass server=, "
                    f"one of {', '.join(found or names)}"
                )
            server = found[0]
        if server not in names:
            raise ConfigError(f"no MCP server is called {server!r}; there are: {', '.join(names)}")
        return self._connections[server]

    async def _load(
        self, kind: Kind, make: Callable[[Connection, Any], T | None], reload: bool
    ) -> list[T]:
        if reload or kind not in self._lists:
            lists = await self._each(lambda connection: connection.list_all(kind))
            self._lists[kind] = [
                made
                for connection, items in zip(self._connections.values(), lists, strict=True)
                for item in items
                if (made := make(connection, item))
            ]
        return self._loaded(kind)

    def _loaded(self, kind: Kind) -> list[Any]:
        if kind not in self._lists:
            raise ConfigError(f"the {kind} are not loaded yet: await load_{kind}() first")
        return list(self._lists[kind])

    async def _each(self, action: Callable[[Connection], Awaitable[T]]) -> list[T]:
        """Do something with all servers at once. One failure cancels the rest."""
        tasks = [asyncio.ensure_future(action(c)) for c in self._connections.values()]
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
