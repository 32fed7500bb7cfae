"""What the agent needs of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator

from longthread import runtime
from longthread.messages import AIMessage, AIMessageChunk, Request


class Model(ABC):
    """A language model. To add a kind, implement `generate`.

    Attributes:
        provider: Who serves it, for looking up its window and prices.
        window: Its context window, if that is known for certain.
        max_tokens: The most that a reply may hold, if that was set.
        takes_tools: False if it cannot be offered any.
    """

    name: str
    provider: str = ""
    window: int | None = None
    max_tokens: int | None = None
    takes_tools: bool = True
    self_hosted: bool = False

    @runtime.loop_free  # noqa: B027
    async def prepare(self) -> None:
        """Do whatever must be done before `window` is right."""

    @abstractmethod
    def generate(self, request: Request) -> AsyncGenerator[AIMessageChunk | AIMessage, None]:
        """Yield the text and thinking as they come, if asked to stream, then the whole reply."""
