"""A model that follows a script, for testing agents offline."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence

from msgspec.structs import replace

from longthread.errors import LongthreadError
from longthread.messages import AIMessage, AIMessageChunk, Request, ToolCall, new_id
from longthread.models.base import Model

ScriptedReply = str | ToolCall | Sequence[ToolCall] | AIMessage | Exception

_WORDS = re.compile(r"\s*\S+|\s+").findall


class ScriptedModel(Model):
    """Gives prepared replies, and streams them word by word.

    Args:
        script: One step for each request, or a function from the request to its step. A step is
            text, a call, a list of calls, a whole `AIMessage`, or an exception to raise.
        window: The context window to claim.

    Attributes:
        requests: Every request so far.
    """

    name = "scripted"

    def __init__(
        self,
        script: Iterable[ScriptedReply] | Callable[[Request], ScriptedReply],
        *,
        window: int = 128_000,
    ) -> None:
        self.window = window
        self.requests: list[Request] = []
        if isinstance(script, str):
            script = [script]
        self._steps = deque(() if callable(script) else script)
        self._next = script if callable(script) else self._take

    @property
    def remaining(self) -> int:
        """The steps that no request has used."""
        return len(self._steps)

    def _take(self, request: Request) -> ScriptedReply:
        if not self._steps:
            raise LongthreadError(f"the script has no step for request {len(self.requests)}")
        return self._steps.popleft()

    async def generate(self, request: Request) -> AsyncGenerator[AIMessageChunk | AIMessage, None]:
        self.requests.append(request)
        match self._next(request):
            case Exception() as error:
                raise error
            case AIMessage() as reply:
                pass
            case str() as text:
                reply = AIMessage(text)
            case ToolCall() as call:
                reply = AIMessage(tool_calls=(call,))
            case calls:
                reply = AIMessage(tool_calls=tuple(calls))
        if request.stream:
            for word in _WORDS(reply.reasoning):
                yield AIMessageChunk(reasoning=word)
            for word in _WORDS(reply.content):
                yield AIMessageChunk(word)
        finish_reason = reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")
        yield replace(
            reply, id=new_id(), model=reply.model or self.name, finish_reason=finish_reason
        )
