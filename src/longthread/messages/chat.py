"""Messages to and from the dicts of OpenAI's Chat Completions."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from longthread.errors import MessageError
from longthread.messages.values import (
    AIMessage,
    HumanMessage,
    Json,
    Message,
    SystemMessage,
    ToolCall,
    ToolMessage,
    image_of,
    to_json,
)

T = TypeVar("T")

_KINDS: dict[str, type[Message]] = {
    "system": SystemMessage,
    "developer": SystemMessage,
    "user": HumanMessage,
    "assistant": AIMessage,
    "tool": ToolMessage,
}
_KIND_NAMES: dict[type, str] = {str: "text", list: "a list", dict: "an object", bool: "a boolean"}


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


def decode(data: Mapping[str, Any], id: str) -> Message:
    """Raises MessageError, naming the field at fault."""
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
    return _KINDS[role](**fields, id=id, extra=rest)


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


def take(data: Json, key: str, kind: type[T], place: str = "") -> T | None:
    """Remove and return an optional field, having checked its type."""
    value = data.pop(key, None)
    if value is None or isinstance(value, kind):
        return value
    raise MessageError(f"{place}{key} must be {_KIND_NAMES[kind]}, not {type(value).__name__}")


def is_prefix_bound(details: object) -> bool:
    """Whether OpenRouter's `reasoning_details` hold Claude's signed thinking."""
    return isinstance(details, list) and any(
        isinstance(detail, dict) and str(detail.get("format")).startswith("anthropic")
        for detail in details
    )
