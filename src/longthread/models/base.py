"""What the agent needs of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence

from msgspec import Struct

from longthread.messages import AIMessage, AIMessageChunk, Json, Message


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


class Model(ABC):
    """A language model. To add a kind, implement `generate`.

    Attributes:
        provider: Who serves it, for looking up its window and prices.
        window: Its context window, if that is known for certain.
        max_tokens: The most that a reply may hold, if that was set.
        takes_tools: False if it cannot be offered any.
        needs_loop: False if a blocking call can drive it on its own thread; see `runtime`.
    """

    name: str
    provider: str = ""
    window: int | None = None
    max_tokens: int | None = None
    takes_tools: bool = True
    self_hosted: bool = False
    needs_loop: bool = True

    async def prepare(self) -> None:  # noqa: B027
        """Do whatever must be done before `window` is right."""

    @abstractmethod
    def generate(self, request: Request) -> AsyncGenerator[AIMessageChunk | AIMessage, None]:
        """Yield the text and thinking as they come, if asked to stream, then the whole reply."""
