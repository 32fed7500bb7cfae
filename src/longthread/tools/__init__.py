"""Collects tools from functions and MCP servers, and routes each call to its tool."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from longthread import tracing
from longthread.adapters import adapted
from longthread.errors import ConfigError
from longthread.messages import ToolCall, ToolCallEvent, ToolMessage
from longthread.tools.base import Tool, ToolError, ToolLoader, failure
from longthread.tools.function import tool

__all__ = ["Tool", "ToolError", "ToolSource", "combine_tools", "failure", "run_tool_call", "tool"]

ToolSource = Tool | ToolLoader | Callable[..., Any] | Iterable["ToolSource"]

DEFAULT_TIMEOUT = 600.0  # In seconds. It allows for slow tools, but ends one that hangs.


def by_name(given: Iterable[Tool]) -> dict[str, Tool]:
    """The tools, sorted so that the order they were given in cannot change the cached prompt."""
    tools: dict[str, Tool] = {}
    for found in given:
        first = tools.setdefault(found.name, found)
        if (first.function or first) != (found.function or found):
            raise ConfigError(f"two tools are called {found.name!r}: use tool(function, name=...)")
    return dict(sorted(tools.items()))


async def load(source: ToolSource) -> dict[str, Tool]:
    """The tools by name, after fetching those of any `ToolLoader`."""
    tools: list[Tool] = []
    for found in flatten(source):
        tools += [found] if isinstance(found, Tool) else await found.load_tools()
    return by_name(tools)


def flatten(source: ToolSource) -> Iterator[Tool | ToolLoader]:
    source = adapted("tool", source)
    if isinstance(source, Tool | ToolLoader):
        yield source
    elif callable(source):
        yield tool(source)
    elif isinstance(source, Iterable) and not isinstance(source, str | dict):
        for item in source:
            yield from flatten(item)
    else:
        raise ConfigError(f"a tool is a function or a Tool, not {type(source).__name__}")


async def combine_tools(*sources: ToolSource) -> list[Tool]:
    """One list of the tools from any mix of functions, tools, MCP clients and lists."""
    return list((await load(sources)).values())


async def run_tool_call(call: ToolCall | ToolCallEvent, tools: ToolSource) -> ToolMessage:
    """Run one call, outside any thread."""
    return await answer(as_call(call), await load(tools), DEFAULT_TIMEOUT)


def as_call(call: ToolCall | ToolCallEvent) -> ToolCall:
    return call.call if isinstance(call, ToolCallEvent) else call


async def answer(call: ToolCall, tools: dict[str, Tool], timeout: float | None) -> ToolMessage:
    """Run a call with the tool that it names, in a tracing span."""
    with tracing.span(call.name, "TOOL", call.args) as span:
        if call.name in tools:
            result = await tools[call.name].answer(call, timeout)
        else:
            known = ", ".join(tools)
            result = failure(call, f"no tool is called {call.name!r}; there are: {known}")
        if span:
            span.facts |= {"tool.name": call.name, "tool.id": call.id}
            span.output(result.content)
            if result.is_error:
                span.fail("ToolError", result.content)
        return result
