"""Tools, and how one call to a tool becomes a result."""

from __future__ import annotations

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from longthread.errors import ConfigError
from longthread.messages import Json, Message, ToolCall, ToolMessage
from longthread.tools.arguments import BadArguments, arguments_for

MAX_NAME_CHARS = 64  # Providers refuse longer names.
_NAME = re.compile(rf"[A-Za-z0-9_-]{{1,{MAX_NAME_CHARS}}}")


class ToolError(Exception):
    """Raise it in a tool to give the model exactly these words as a failed result."""


@dataclass(frozen=True, eq=False)
class Tool:
    """Something a model can call.

    Attributes:
        parameters: A JSON schema of the arguments.
        run: Takes the model's arguments, in the schema's types. It may return text, anything that
            converts to JSON, or a `Message`, whose text, images and metadata become the result's.
        timeout: Seconds; by default the agent's `tool_timeout`.
        idempotent: A call that was interrupted, as by a crash, is safe to make again.
        function: The function that the tool was made of. Calling the tool calls it.
        read_only: It changes nothing, so it may run beside other such calls, and be run again.
        concurrent: It has effects, but its calls may overlap.
        instructions: Text for the system prompt, such as an MCP server's. Tools may share it.
    """

    name: str
    description: str
    parameters: Json
    run: Callable[[Json], Awaitable[Any]]
    timeout: float | None = None
    function: Callable[..., Any] | None = None
    idempotent: bool = False
    read_only: bool = False
    concurrent: bool = False
    instructions: str = ""

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise ConfigError(
                f"{self.name!r} cannot name a tool: use up to 64 letters, digits, _ and -, "
                "with tool(function, name=...)"
            )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.function is None:
            raise TypeError(f"{self.name} is no local function: await its run(arguments)")
        return self.function(*args, **kwargs)

    async def answer(self, call: ToolCall, default_timeout: float | None) -> ToolMessage:
        """Run a call. Whatever goes wrong becomes a result, so that the model can react."""
        seconds = self.timeout or default_timeout
        try:
            async with asyncio.timeout(seconds) as deadline:
                value = await self.run(arguments_for(call, self.parameters))
            return _as_result(value, call)
        except BadArguments as error:
            return failure(call, f"not run: bad arguments. {error}")
        except ToolError as error:
            return failure(call, str(error))
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise  # The run itself is being cancelled, rather than a task inside the tool.
            if deadline.expired():
                return failure(
                    call, f"timed out after {seconds:g} s; it may still have had effects"
                )
            return failure(call, f"{type(error).__name__}: {error}")


class ToolLoader(ABC):
    """A source whose tools have to be fetched. An agent loads them at the start of each run."""

    @abstractmethod
    async def load_tools(self) -> list[Tool]: ...


def failure(call: ToolCall, reason: str) -> ToolMessage:
    return ToolMessage(f"Error: {reason}", call.id, is_error=True, name=call.name)


def _as_result(value: Any, call: ToolCall) -> ToolMessage:
    if not isinstance(value, Message):
        text, structured = _as_content(value)
        return ToolMessage(text, call.id, structured=structured, name=call.name)
    kept: Json = {"parts": value.parts, "pinned": value.pinned, "metadata": value.metadata}
    if isinstance(value, ToolMessage):
        kept |= {"is_error": value.is_error, "structured": value.structured}
    return ToolMessage(value.content, call.id, name=call.name, **kept)


def _as_content(value: Any) -> tuple[str, bool]:
    """The text, and whether it is JSON that this function serialised."""
    if isinstance(value, str):
        return value, False
    if isinstance(value, bytes):
        return value.decode(errors="replace"), False
    if value is None:
        return "", False
    from pydantic_core import to_json

    try:
        return to_json(value, fallback=str).decode(), True
    except ValueError:  # The tool has done its work, so this must not become a failure.
        return repr(value), False
