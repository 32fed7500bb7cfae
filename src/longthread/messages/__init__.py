"""Messages, requests and events as values that know no provider, and their sizes."""

from longthread.messages.counting import TokenCalculator, calculator, upper_bound
from longthread.messages.events import (
    AssistantEvent,
    StreamEvent,
    StreamEventKind,
    ThinkingEvent,
    ToolCallEvent,
    ToolResultEvent,
)
from longthread.messages.ids import derived_id, new_call_id, new_id
from longthread.messages.parts import Json
from longthread.messages.request import OutputFormat, Request, ToolSpec
from longthread.messages.values import (
    AIMessage,
    AIMessageChunk,
    AnyMessage,
    CompressedMessage,
    HumanMessage,
    Message,
    SystemMessage,
    ToolCall,
    ToolMessage,
    ToolResult,
    Usage,
    calls_of,
    extract_assistant_text,
    extract_thinking,
)

__all__ = [
    "AIMessage",
    "AIMessageChunk",
    "AnyMessage",
    "AssistantEvent",
    "CompressedMessage",
    "HumanMessage",
    "Json",
    "Message",
    "OutputFormat",
    "Request",
    "StreamEvent",
    "StreamEventKind",
    "SystemMessage",
    "ThinkingEvent",
    "TokenCalculator",
    "ToolCall",
    "ToolCallEvent",
    "ToolMessage",
    "ToolResult",
    "ToolResultEvent",
    "ToolSpec",
    "Usage",
    "calculator",
    "calls_of",
    "derived_id",
    "extract_assistant_text",
    "extract_thinking",
    "new_call_id",
    "new_id",
    "upper_bound",
]
