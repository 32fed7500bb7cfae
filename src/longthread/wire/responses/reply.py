"""A reply of OpenAI's Responses API."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from longthread.encoding import well_formed
from longthread.messages.parts import Json
from longthread.messages.values import AIMessage, AIMessageChunk, Usage
from longthread.wire.reply import ReplyBuilder, ReplyError, decoder
from longthread.wire.responses.items import calls_in, parts_in, text_in, thinking_in

_TEXT = ("response.output_text.delta", "response.refusal.delta")
_THINKING = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_ENDS = ("response.completed", "response.incomplete", "response.failed")
_REASONS = {"max_output_tokens": "length"}


class _Response(Struct):
    status: str | None = None
    output: list[Json] | None = None
    usage: Json | None = None
    error: Any = None
    incomplete_details: Json | None = None


class _Event(_Response):
    """An event; or with no type, a whole response."""

    type: str = ""
    delta: Any = None
    item: Json | None = None
    response: _Response | None = None
    summary_index: int = 0
    output_index: int | None = None


_decode = decoder(_Event)


class ResponsesReply(ReplyBuilder):
    def __init__(self, **options: bool) -> None:
        super().__init__(**options)
        self._items: list[Json] = []
        self._streamed: dict[int, Json] = {}  # by index, since a server may repeat an item
        self._usage: Json = {}

    def add(self, data: bytes) -> AIMessageChunk | None:
        event = _decode(data)
        if event.type in _TEXT:
            return AIMessageChunk(event.delta)
        if event.type in _THINKING:
            return AIMessageChunk(reasoning=event.delta)
        if event.type == "response.reasoning_summary_part.added" and event.summary_index:
            return AIMessageChunk(reasoning="\n\n")
        if event.type == "error" or event.error:
            raise ReplyError(data.decode(errors="replace"))
        if event.type == "response.output_item.done" and event.item:
            index = len(self._streamed) if event.output_index is None else event.output_index
            self._streamed[index] = event.item
        elif event.type in _ENDS and event.response:
            self._finish(event.response)
        elif event.output is not None:
            self._finish(event)
            return AIMessageChunk(text_in(self._items), thinking_in(self._items))
        return None

    def _finish(self, response: _Response) -> None:
        if response.error or response.status in ("failed", "cancelled"):
            raise ReplyError(response.error or f"the response is {response.status}")
        self._items = list(self._streamed.values()) or response.output or []
        self._usage = response.usage or {}
        if reason := (response.incomplete_details or {}).get("reason"):
            self.finish_reason = _REASONS.get(reason, reason)
        elif any(part.get("refusal") for part in parts_in(self._items)):
            self.finish_reason = "refusal"
        else:
            has_calls = any(item["type"] == "function_call" for item in self._items)
            self.finish_reason = "tool_calls" if has_calls else "stop"

    def build(self, **origin: Any) -> AIMessage:
        sent = self._usage.get("input_tokens_details") or {}
        written = self._usage.get("output_tokens_details") or {}
        usage = Usage(
            input_tokens=self._usage.get("input_tokens") or 0,
            output_tokens=self._usage.get("output_tokens") or 0,
            cached_tokens=sent.get("cached_tokens") or 0,
            cache_write_tokens=sent.get("cache_write_tokens") or 0,
            reasoning_tokens=written.get("reasoning_tokens") or 0,
        )
        return AIMessage(
            well_formed(text_in(self._items)),
            tool_calls=tuple(calls_in(self._items)),
            reasoning=well_formed(thinking_in(self._items)),
            items=tuple(self._items),
            finish_reason=self.finish_reason,
            usage=usage,
            **origin,
        )
