"""Messages to and from the items of OpenAI's Responses API."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from longthread.messages.parts import Json, image_of
from longthread.messages.values import AIMessage, Message, ToolCall, ToolMessage


def encode(message: Message) -> list[Json]:
    if isinstance(message, AIMessage):
        return _replayed(message) or list(_plain(message))
    content = list(map(_part, message.parts)) or message.content
    if isinstance(message, ToolMessage):
        return [
            {"type": "function_call_output", "call_id": message.tool_call_id, "output": content}
        ]
    return [{"type": "message", "role": message.role, "content": content}]


def parts_in(items: Sequence[Json]) -> Iterator[Json]:
    messages = (item for item in items if item["type"] == "message")
    return (part for item in messages for part in item.get("content") or ())


def text_in(items: Sequence[Json]) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in parts_in(items))


def thinking_in(items: Sequence[Json]) -> str:
    thoughts = (item for item in items if item["type"] == "reasoning")
    parts = (part for item in thoughts for part in item.get("content") or item.get("summary") or ())
    return "\n\n".join(part.get("text") or "" for part in parts)


def calls_in(items: Sequence[Json]) -> Iterator[ToolCall]:
    for item in items:
        if item["type"] == "function_call":
            cut_off = "{" if item.get("status") == "incomplete" else ""
            raw = item.get("arguments") or cut_off
            yield ToolCall.parse(item.get("name") or "", raw, item.get("call_id") or "")


def _replayed(reply: AIMessage) -> list[Json]:
    """The reply's own items. Reasoning is tied to the items after it, so it is all or none."""
    items = list(reply.items)
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    thoughts = (item for item in items if item["type"] == "reasoning")
    sent = [
        (item.get("call_id"), item.get("name"), item.get("arguments"))
        for item in items
        if item["type"] == "function_call"
    ]
    intact = (
        all(item.get("encrypted_content") or item.get("content") for item in thoughts)
        and sent == [(call.id, call.name, call.arguments) for call in reply.tool_calls]
        and text_in(items) == reply.content
    )
    return items if intact else []


def _plain(reply: AIMessage) -> Iterator[Json]:
    if reply.content:
        phase = next(({"phase": item["phase"]} for item in reply.items if item.get("phase")), {})
        yield {"type": "message", "role": "assistant", "content": reply.content, **phase}
    for call in reply.tool_calls:
        yield {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        }


def _part(part: Json) -> Json:
    if image := image_of(part):
        detail = image.get("detail", "auto")
        return {"type": "input_image", "image_url": image["url"], "detail": detail}
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    return {"type": "input_file", **part["file"]} if part["type"] == "file" else part
