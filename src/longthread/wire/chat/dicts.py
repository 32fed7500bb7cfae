"""Messages to and from the dicts of OpenAI's Chat Completions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from longthread.encoding import to_json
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

_KINDS: dict[str, type[Message]] = {
    "system": SystemMessage,
    "developer": SystemMessage,
    "user": HumanMessage,
    "assistant": AIMessage,
    "tool": ToolMessage,
}


def encode(message: Message) -> Json:
    content = [*map(encode_part, message.parts)] or message.content
    data: Json = {"role": message.role, "content": content}
    if message.name:
        data["name"] = message.name
    if isinstance(message, ToolMessage):
        data["tool_call_id"] = message.tool_call_id
    elif isinstance(message, AIMessage):
        if message.tool_calls:
            data["content"] = data["content"] or None
            data["tool_calls"] = [_encode_call(call) for call in message.tool_calls]
        if message.signed:
            data["reasoning_details"] = list(message.signed)
    return data | message.extra


def encode_part(part: Json) -> Json:
    image = part["type"] == "image" and image_of(part)
    return {"type": "image_url", "image_url": image} if image else dict(part)


def _encode_call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function, **call.extra}


def decode(data: Json, ids: Iterator[str]) -> list[Message]:
    """A message, or the first choice of a whole response with its usage."""
    match data:
        case {"choices": [{"message": dict(reply)}, *_], "usage": dict(usage)}:
            return [_decode({**reply, "role": "assistant"}, next(ids), usage=usage_from(usage))]
        case {"choices": [{"message": dict(reply)}, *_]}:
            data = reply
    if part_types(data) & {"tool_use", "tool_result"}:
        raise MessageError("content has tool blocks, which need the format 'anthropic'")
    return [_decode(data, next(ids))]


def _decode(data: Json, id: str, **known: Any) -> Message:
    rest = dict(data)
    role = take(rest, "role", str)
    if role not in _KINDS:
        raise MessageError(f"role must be one of {', '.join(_KINDS)}, not {role!r}")
    if role == "developer":
        rest["role"] = role
    fields: Json = {
        "content": rest.pop("content", None),
        "name": take(rest, "name", str),
        "pinned": bool(take(rest, "pinned", bool)),
    }
    if role == "tool":
        fields["tool_call_id"] = take(rest, "tool_call_id", str) or ""
    elif role == "assistant":
        calls = take(rest, "tool_calls", list) or ()
        fields["tool_calls"] = tuple(_decode_call(call, i) for i, call in enumerate(calls))
        thinking = rest.get("reasoning_content") or rest.get("reasoning")
        fields["reasoning"] = thinking if isinstance(thinking, str) else ""
        if is_prefix_bound(rest.get("reasoning_details")):
            fields["signed"] = tuple(rest.pop("reasoning_details"))
    return _KINDS[role](**fields, **known, id=id, extra=rest)


def _decode_call(data: object, index: int) -> ToolCall:
    place = f"tool_calls[{index}]"
    if not isinstance(data, dict):
        raise MessageError(f"{place} must be an object")
    rest = {key: value for key, value in data.items() if key != "type"}
    function = dict(take(rest, "function", dict, f"{place}.") or {})
    name = take(function, "name", str, f"{place}.function.")
    if name is None:
        raise MessageError(f"{place}.function.name is missing")
    if isinstance(function.get("arguments"), dict):
        function["arguments"] = to_json(function["arguments"]).decode()
    arguments = take(function, "arguments", str, f"{place}.function.") or ""
    return ToolCall.parse(name, arguments, take(rest, "id", str, f"{place}.") or "", rest)


def is_prefix_bound(details: object) -> bool:
    """Whether OpenRouter's `reasoning_details` hold Claude's signed thinking."""
    return isinstance(details, list) and any(
        isinstance(detail, dict) and str(detail.get("format")).startswith("anthropic")
        for detail in details
    )


def usage_from(usage: Json) -> Usage:
    prompt = usage.get("prompt_tokens_details") or {}
    completion = usage.get("completion_tokens_details") or {}
    sent = usage.get("prompt_tokens") or 0
    return Usage(
        input_tokens=sent,
        # Gemini counts its thinking in the total only.
        output_tokens=max(
            usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - sent
        ),
        cached_tokens=prompt.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        cache_write_tokens=prompt.get("cache_write_tokens") or 0,
        reasoning_tokens=completion.get("reasoning_tokens") or 0,
    )


def _recognises(items: list[Json], body: Json) -> bool:
    return any(
        item.get("tool_calls") or item.get("role") in ("tool", "developer") for item in items
    )


CODEC = DictCodec(
    name="openai",
    decode=decode,
    encode=lambda messages: list(map(encode, messages)),
    recognises=_recognises,
)
