"""What a run reports as it goes."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from longthread.messages.values import ToolCall, ToolMessage

StreamEventKind = Literal["thinking", "assistant", "tool_call", "tool_result"]


class ThinkingEvent(Struct, frozen=True):
    """The next piece of the model's thinking."""

    text: str
    kind: Literal["thinking"] = "thinking"


class AssistantEvent(Struct, frozen=True):
    """The next piece of the model's answer."""

    text: str
    kind: Literal["assistant"] = "assistant"


class ToolCallEvent(Struct, frozen=True):
    """A complete call. Its tool does not start before you take the next event."""

    call: ToolCall
    kind: Literal["tool_call"] = "tool_call"


class ToolResultEvent(Struct, frozen=True):
    """A result, which is already in the thread."""

    result: ToolMessage
    kind: Literal["tool_result"] = "tool_result"

    @property
    def text(self) -> str:
        return self.result.content


StreamEvent = ThinkingEvent | AssistantEvent | ToolCallEvent | ToolResultEvent
