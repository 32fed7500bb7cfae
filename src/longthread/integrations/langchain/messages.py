"""Messages to and from LangChain's."""

from __future__ import annotations

import contextlib
import time
from typing import Any

from langchain_core import messages as lc
from msgspec.structs import replace

from longthread.errors import MessageError
from longthread.messages import values as ours
from longthread.messages.caches import MessageCache
from longthread.messages.ids import derived_id, new_id
from longthread.messages.parts import Json
from longthread.messages.values import Message, ToolCall, Usage

PREFIX_KEY = "longthread_prefix"  # in a reply's `response_metadata`

# A message in LangChain's form: with what only its own model takes back, and without.
_WITH_OWN: MessageCache[lc.BaseMessage] = MessageCache("LangChain message")
_PLAIN: MessageCache[lc.BaseMessage] = MessageCache("plain LangChain message")
_CALL_COPIES = ("tool_calls", "function_call", "parsed")


def decode(source: lc.BaseMessage, id: str | None = None) -> Message:
    """The message as ours. While it is unchanged, `encode` gives the very same object back."""
    if not isinstance(source, lc.BaseMessage):
        raise MessageError(f"a LangChain message is needed, not {type(source).__name__}")
    fields: Json = {"id": id or new_id(), "name": source.name}
    message: Message
    if isinstance(source, lc.AIMessage):
        message = _decode_reply(source, fields)
    else:
        content = source.content
        fields["content"] = content if isinstance(content, str) else list(map(_part, content))
        fields["pinned"] = bool(source.additional_kwargs.get("pinned"))
        role = getattr(source, "role", source.type)
        if isinstance(source, lc.ToolMessage):
            failed = source.status == "error"
            message = ours.ToolMessage(**fields, tool_call_id=source.tool_call_id, is_error=failed)
        elif isinstance(source, lc.SystemMessage) or role in ("system", "developer"):
            message = ours.SystemMessage(**fields)
        else:
            message = (ours.AIMessage if role == "assistant" else ours.HumanMessage)(**fields)
    if not isinstance(source, lc.BaseMessageChunk):
        _WITH_OWN.put(message, source)
    return message


def _part(block: str | Json) -> str | Json:
    if isinstance(block, dict) and lc.is_data_content_block(block):
        with contextlib.suppress(ValueError):  # a video, say, has no OpenAI form
            return lc.convert_to_openai_data_block(block)
    return block


def _decode_reply(source: lc.AIMessage, fields: Json) -> ours.AIMessage:
    facts = source.response_metadata
    reply = ours.AIMessage(
        str(source.text),
        tool_calls=tuple(_calls(source)),
        reasoning=reasoning_of(source),
        signed=signed_in(source),
        prefix=facts.get(PREFIX_KEY),
        finish_reason=facts.get("finish_reason") or facts.get("stop_reason"),
        usage=_usage(source.usage_metadata or {}),
        created=time.time(),
        **fields,
    )
    extras = {k: v for k, v in source.additional_kwargs.items() if k not in _CALL_COPIES}
    native = {"content": source.content, "extras": extras, "facts": facts, "of": _gist(reply)}
    return replace(reply, foreign=native)


def _calls(source: lc.AIMessage) -> list[ToolCall]:
    """LangChain completes the arguments of a stream that was cut off; such a call must not run."""
    unparsed: list[Any] = getattr(source, "tool_call_chunks", [])
    parsed = [] if unparsed else source.tool_calls
    return [ToolCall(call["name"], call["args"], call["id"] or "") for call in parsed] + [
        ToolCall.parse(call["name"] or "", call["args"] or "", call["id"] or "")
        for call in unparsed or source.invalid_tool_calls
    ]


def signed_in(source: lc.BaseMessage) -> tuple[Json, ...]:
    """The thinking blocks that are bound to their prefix."""
    blocks = [] if isinstance(source.content, str) else source.content
    signed = (block for block in blocks if isinstance(block, dict) and _is_signed(block))
    return tuple({k: v for k, v in block.items() if k != "index"} for block in signed)


def _is_signed(block: Json) -> bool:
    if block.get("type") == "reasoning":
        return "signature" in (block.get("extras") or {})
    return block.get("type") in ("thinking", "redacted_thinking")


def _usage(counts: Any) -> Usage:
    read, written = counts.get("input_token_details", {}), counts.get("output_token_details", {})
    return Usage(
        counts.get("input_tokens", 0),
        counts.get("output_tokens", 0),
        read.get("cache_read") or 0,
        read.get("cache_creation") or 0,
        written.get("reasoning") or 0,
    )


def _gist(reply: ours.AIMessage) -> str:
    """Changes whenever a view changes the reply."""
    calls = (call.id + call.arguments for call in reply.tool_calls)
    return derived_id(reply.content, str(len(reply.signed)), *calls)


def reasoning_of(source: lc.BaseMessage) -> str:
    """The thinking in a reply, or in a chunk of one."""
    if isinstance(source.content, str):
        return str(source.additional_kwargs.get("reasoning_content") or "")
    return "".join(
        block.get("reasoning") or ""
        for block in source.content_blocks
        if block["type"] == "reasoning"
    )


def encode(message: Message, model: str | None = None) -> lc.BaseMessage:
    """With `model`, the opaque fields of other models' replies are left out."""
    if model and isinstance(message, ours.AIMessage) and message.model != model:
        return _PLAIN.get(message) or _PLAIN.put(message, _encode(message, {}))
    native = message.foreign if isinstance(message, ours.AIMessage) else {}
    return _WITH_OWN.get(message) or _WITH_OWN.put(message, _encode(message, native))


def _encode(message: Message, native: Json) -> lc.BaseMessage:
    if isinstance(message, ours.AIMessage):
        return _encode_reply(message, native)
    content: Any = [*map(dict, message.parts)] or message.content
    if isinstance(message, ours.ToolMessage):
        return lc.ToolMessage(
            content,
            name=message.name,
            tool_call_id=message.tool_call_id,
            status="error" if message.is_error else "success",
        )
    kind = lc.SystemMessage if message.role == "system" else lc.HumanMessage
    return kind(content, name=message.name)


def _encode_reply(reply: ours.AIMessage, native: Json) -> lc.AIMessage:
    content: Any = reply.content
    if native and native["of"] == _gist(reply):
        content = native["content"]
    elif native and reply.signed:
        text = [{"type": "text", "text": content}] if content else []
        content = [*reply.signed, *text]
    return lc.AIMessage(
        content,
        name=reply.name,
        tool_calls=[{"name": c.name, "args": c.args, "id": c.id} for c in reply.tool_calls],
        additional_kwargs=native.get("extras", {}),
        response_metadata=native.get("facts", {}),
    )
