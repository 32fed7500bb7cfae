"""What a model is asked."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from longthread.messages.parts import Json
from longthread.messages.values import Message


class ToolSpec(Struct, frozen=True):
    """A tool as a model sees it."""

    name: str
    description: str
    parameters: Json


class OutputFormat(Struct, frozen=True):
    """The reply's text must be JSON: of this schema, or if there is none, any object."""

    name: str
    schema: Json | None = None
    strict: bool = False


class Request(Struct, frozen=True):
    """
    Attributes:
        messages: A valid conversation that opens and ends with the user or a tool.
        stream: Someone is waiting for the chunks.
        allow_calls: False keeps the tools in the prompt, for the cache's sake, but forbids calls.
        require_call: The reply must be a call.
        cache_key: The same for all requests of a conversation, so that they reach the same cache.
    """

    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    stream: bool = False
    allow_calls: bool = True
    require_call: bool = False
    output: OutputFormat | None = None
    cache_key: str = ""
