"""Tools, and collecting them from their sources."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from longthread.errors import ConfigError
from longthread.messages import ToolCall, ToolCallEvent, ToolMessage
from longthread.tools.base import Tool, ToolError, failure
from longthread.tools.function import tool

__all__ = ["Tool", "ToolError", "ToolSource", "combine_tools", "failure", "run_tool_call", "tool"]

ToolSource = Tool | Callable[..., Any] | Iterable["ToolSource"]

DEFAULT_TIMEOUT = 600.0


def by_name(source: ToolSource) -> dict[str, Tool]:
    """The tools, sorted so that the order they were given in cannot disturb the cache."""
    tools: dict[str, Tool] = {}
    for found in _flatten(source):
        first = tools.setdefault(found.name, found)
        if (first.function or first) != (found.function or found):
            raise ConfigError(f"two tools are called {found.name!r}: use tool(function, name=...)")
    return dict(sorted(tools.items()))


def _flatten(source: ToolSource) -> Iterator[Tool]:
    if isinstance(source, Tool):
        yield source
    elif callable(source):
        yield tool(source)
    elif isinstance(source, Iterable) and not isinstance(source, str | dict):
        for item in source:
            yield from _flatten(item)
    else:
        raise ConfigError(f"a tool is a function or a Tool, not {type(source).__name__}")


async def combine_tools(*sources: ToolSource) -> list[Tool]:
    """One list of the tools from any mix of functions, tools and lists."""
    return list(by_name(sources).values())


async def run_tool_call(call: ToolCall | ToolCallEvent, tools: ToolSource) -> ToolMessage:
    """Run one call, outside any thread."""
    call = call.call if isinstance(call, ToolCallEvent) else call
    return await answer(call, by_name(tools), DEFAULT_TIMEOUT)


async def answer(call: ToolCall, tools: dict[str, Tool], timeout: float | None) -> ToolMessage:
    if call.name not in tools:
        return failure(call, f"no tool is called {call.name!r}; there are: {', '.join(tools)}")
    return await tools[call.name].answer(call, timeout)
