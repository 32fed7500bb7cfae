"""Messages to and from the dicts of Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from longthread.errors import MessageError
from longthread.messages.parts import Json, image_of
from longthread.messages.values import (
    AIMessage,
    HumanMessage,
    Message,
    SystemMessage,
    ToolCall,
    ToolMessage,
    Usage,
)
from longthread.wire.fields import part_types, take
from longthread.wire.format import DictCodec

_THINKING = ("thinking", "redacted_thinking")
_OWN_PARTS = {*_THINKING, "tool_use", "tool_result", "image", "document"}


def encode_all(messages: Iterable[Message]) -> list[Json]:
    """The results of one reply's calls, and what the user says next, share one message."""
    encoded: list[Json] = []
    after_result = False
    for message in _with_system_in_place(messages):
        if after_result and message.role in ("tool", "user"):
            encoded[-1]["content"] += blocks_of(message)
            if message.role == "user":
                encoded[-1] |= message.extra
        elif message.role == "tool":
            encoded.append({"role": "user", "content": blocks_of(message)})
        else:
            blocks = blocks_of(message)
            is_text = not message.parts and [block["type"] for block in blocks] == ["text"]
            content = message.content if is_text else blocks
            encoded.append({"role": message.role, "content": content, **message.extra})
        after_result = message.role == "tool"
    return encoded


def _with_system_in_place(messages: Iterable[Message]) -> Iterator[Message]:
    """Within a conversation, a system message must follow the user and precede a reply or the end.

    A compaction can put a digest after it, or take its neighbours away. It then waits for the next
    place where it may stand.
    """
    waiting: list[Message] = []
    previous: Message | None = None
    for message in messages:
        if message.role == "system" and previous:
            waiting.append(message)
            continue
        if message.role == "assistant" and previous and previous.role != "assistant":
            yield from waiting
            waiting.clear()
        yield message
        previous = None if message.role == "system" else message
    yield from waiting


def blocks_of(message: Message) -> list[Json]:
    parts = list(map(_encode_part, message.parts))
    if isinstance(message, ToolMessage):
        result = {"tool_use_id": message.tool_call_id, "content": parts or message.content}
        failed = {"is_error": True} if message.is_error else {}
        return [{"type": "tool_result", **result, **failed, **message.extra}]
    if message.content and not parts:
        parts = [{"type": "text", "text": message.content}]
    if not isinstance(message, AIMessage):
        return parts
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.args, **call.extra}
        for call in message.tool_calls
    ]
    queues = {"s": iter(message.signed), "p": iter(parts), "c": iter(calls)}
    in_order = [block for kind in message.order for block in islice(queues[kind], 1)]
    return [*queues["s"], *in_order, *queues["p"], *queues["c"]]


def _encode_part(part: Json) -> Json:
    if part["type"] != "image_url" or not (image := image_of(part)):
        return dict(part)
    url = image["url"]
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    header, _, data = url.partition(",")
    media_type = header.removeprefix("data:").partition(";")[0]
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def decode(data: Json, ids: Iterator[str]) -> list[Message]:
    """The messages in one of the API's, or in a whole response with its usage."""
    if data.get("tool_calls") or data.get("role") == "tool":
        raise MessageError("tool_calls and the role 'tool' need the format 'openai'")
    if data.get("type") != "message":
        return _decode(data, ids)
    found = _decode({"role": data.get("role"), "content": data.get("content")}, ids)
    usage = usage_from(data["usage"]) if isinstance(data.get("usage"), dict) else Usage()
    return [replace(m, usage=usage) if isinstance(m, AIMessage) else m for m in found]


def _decode(data: Json, ids: Iterator[str]) -> list[Message]:
    rest = dict(data)
    role, pinned = take(rest, "role", str), bool(take(rest, "pinned", bool))
    if role not in ("system", "user", "assistant"):
        raise MessageError(f"role must be one of system, user, assistant, not {role!r}")
    kind = {"system": SystemMessage, "user": HumanMessage, "assistant": AIMessage}[role]
    whole = kind(rest.pop("content", None), id=next(ids), pinned=pinned, extra=rest)
    if role == "assistant" and whole.parts:
        return [reply_from(whole.parts, id=whole.id, pinned=pinned, extra=rest)]
    if not any(part["type"] == "tool_result" for part in whole.parts):
        return [whole]
    results: list[Message] = [
        _decode_result(dict(part), f"content[{index}].", next(ids), pinned)
        for index, part in enumerate(whole.parts)
        if part["type"] == "tool_result"
    ]
    said: Any = [part for part in whole.parts if part["type"] != "tool_result"]
    if said:
        results.append(HumanMessage(said, id=whole.id, pinned=pinned, extra=rest))
    return results


def reply_from(blocks: Iterable[Json], **fields: Any) -> AIMessage:
    """A reply that encodes to the same blocks, in the same order."""
    signed: list[Json] = []
    parts: Any = []
    calls: list[ToolCall] = []
    order = ""
    for index, block in enumerate(blocks):
        if block["type"] in _THINKING:
            signed.append(block)
            order += "s"
        elif block["type"] == "tool_use":
            calls.append(_decode_call(dict(block), f"content[{index}]."))
            order += "c"
        else:
            parts.append(block)
            order += "p"
    reasoning = "".join(str(block.get("thinking") or "") for block in signed)
    return AIMessage(
        parts,
        tool_calls=tuple(calls),
        signed=tuple(signed),
        reasoning=reasoning,
        order=order,
        **fields,
    )


def _decode_call(block: Json, place: str) -> ToolCall:
    del block["type"]
    name = take(block, "name", str, place)
    if name is None:
        raise MessageError(f"{place}name is missing")
    args, id = take(block, "input", dict, place), take(block, "id", str, place)
    return ToolCall(name, args or {}, id or "", extra=block)


def _decode_result(block: Json, place: str, id: str, pinned: bool) -> ToolMessage:
    del block["type"]
    call_id = take(block, "tool_use_id", str, place) or ""
    is_error = bool(block.get("is_error") and take(block, "is_error", bool, place))
    try:
        return ToolMessage(
            block.pop("content", None), call_id, is_error, id=id, pinned=pinned, extra=block
        )
    except MessageError as error:
        raise MessageError(f"{place}{error}") from None


def usage_from(usage: Json) -> Usage:
    read, written = (usage.get(f"cache_{way}_input_tokens") or 0 for way in ("read", "creation"))
    return Usage(
        input_tokens=usage.get("input_tokens", 0) + read + written,
        output_tokens=usage.get("output_tokens", 0),
        cached_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=(usage.get("output_tokens_details") or {}).get("thinking_tokens", 0),
    )


def _recognises(items: list[Json], body: Json) -> bool:
    has_own = any("stop_reason" in item or part_types(item) & _OWN_PARTS for item in items)
    return has_own or bool(body.get("system"))


CODEC = DictCodec(
    name="anthropic",
    decode=decode,
    encode=encode_all,
    recognises=_recognises,
    system_field="system",
)
