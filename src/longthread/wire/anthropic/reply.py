"""A reply of Anthropic's Messages API."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longthread.encoding import well_formed_data
from longthread.messages.parts import Json
from longthread.messages.values import AIMessage, AIMessageChunk, ToolCall, Usage
from longthread.wire.anthropic.dicts import blocks_of, reply_from, usage_from
from longthread.wire.reply import ReplyBuilder, ReplyError, decoder, joined_arguments

_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


class _Delta(Struct):
    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    partial_json: str | None = None
    citation: Json | None = None
    content: Any = None
    encrypted_content: str | None = None
    stop_reason: str | None = None


class _Event(Struct):
    """An event, or a whole message."""

    type: str = ""
    index: int = 0
    delta: _Delta | None = None
    content_block: Json | None = None
    message: Json | str | None = None
    content: list[Json] | None = None
    stop_reason: str | None = None
    usage: Json | None = None
    error: Any = None


_decode = decoder(_Event)


class MessagesReply(ReplyBuilder):
    def __init__(self, **options: bool) -> None:
        super().__init__(**options)
        self._blocks: dict[int, Json] = defaultdict(lambda: {"type": "text"})
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._usage: Json = {}

    def add(self, data: bytes) -> AIMessageChunk | None:
        event = _decode(data)
        if delta := event.delta:
            if delta.text:
                self._pieces[event.index, "text"].append(delta.text)
                return AIMessageChunk(delta.text)
            if delta.thinking:
                self._pieces[event.index, "thinking"].append(delta.thinking)
                return AIMessageChunk(reasoning=delta.thinking)
            self._add_unseen(event.index, delta)
        if event.error:
            raise ReplyError(event.error)
        # Counts are totals so far, so a later one replaces an earlier one.
        usage = event.message.get("usage") if isinstance(event.message, dict) else event.usage
        self._usage |= {name: count for name, count in (usage or {}).items() if count is not None}
        if reason := delta.stop_reason if delta else event.stop_reason:
            if reason == "schema_enforcement_failed":
                raise ReplyError("the reply did not match its schema")
            self.finish_reason = _REASONS.get(reason, reason)
        blocks = (
            {event.index: event.content_block}
            if event.content_block
            else dict(enumerate(event.content or ()))
        )
        self._blocks.update(blocks)
        text, thinking = (
            "".join(b.get(key) or "" for b in blocks.values()) for key in ("text", "thinking")
        )
        return AIMessageChunk(text, thinking) if text or thinking else None

    def _add_unseen(self, index: int, delta: _Delta) -> None:
        if delta.signature:
            self._pieces[index, "signature"].append(delta.signature)
        if delta.partial_json:
            self._pieces[index, "raw"].append(delta.partial_json)
        if delta.citation:
            block = self._blocks[index]
            block["citations"] = [*(block.get("citations") or ()), delta.citation]
        if delta.type == "compaction_delta":
            self._blocks[index]["content"] = delta.content
            if delta.encrypted_content:
                self._blocks[index]["encrypted_content"] = delta.encrypted_content

    def build(self, **origin: Any) -> AIMessage:
        for (index, field), pieces in self._pieces.items():
            text = joined_arguments(pieces) if field == "raw" else "".join(pieces)
            self._blocks[index][field] = (self._blocks[index].get(field) or "") + text
        blocks: list[Json] = well_formed_data([self._blocks[i] for i in sorted(self._blocks)])
        raws = []
        for block in blocks:
            raw = block.pop("raw", None)
            if raw:
                block["input"] = ToolCall.parse("", raw, "").args
            if block["type"] == "tool_use":
                raws.append(
                    (raw or "{") if block is blocks[-1] and self.finish_reason == "length" else raw
                )
        # Thinking that was cut off has no signature, and would be refused.
        whole = [block for block in blocks if block["type"] != "thinking" or block.get("signature")]
        reply = reply_from(
            whole, finish_reason=self.finish_reason, usage=usage_from(self._usage), **origin
        )
        is_plain = len(reply.parts) == 1 and reply.parts[0].keys() == {"type", "text"}
        return replace(
            reply,
            content="".join(block.get("text") or "" for block in blocks),
            parts=() if is_plain else reply.parts,
            reasoning="".join(block.get("thinking") or "" for block in blocks),
            tool_calls=tuple(
                ToolCall.parse(c.name, raw, c.id, c.extra) if raw else c
                for c, raw in zip(reply.tool_calls, raws, strict=True)
            ),
        )


def join_paused(pieces: list[AIMessage]) -> AIMessage:
    whole = reply_from(block for piece in pieces for block in blocks_of(piece))
    return replace(
        pieces[-1],
        content="".join(piece.content for piece in pieces),
        usage=sum((piece.usage for piece in pieces), Usage()),
        **{name: getattr(whole, name) for name in ("parts", "signed", "reasoning", "order")},
    )
