"""A JSON array of messages, on its own or in the body of a request."""

from __future__ import annotations

from longthread.errors import MessageError
from longthread.messages import Json, Message
from longthread.text import is_blank
from longthread.wire import dicts
from longthread.wire.registry import codec_named
from longthread.wire.saved.files import Saved, Value, detected_format, json_text, read_item

EXPECTED = "an array of messages, an object with such an array in 'messages'"


def read(values: list[Value], format: str | None) -> Saved | None:
    first, *others = values
    is_body = isinstance(first.data, dict)
    items = first.data.get("messages") if is_body else first.data
    if not isinstance(items, list):
        return None
    if others:
        raise MessageError(
            f"line {others[0].line}: more follows the conversation; give one at a time"
        )
    if not items:
        raise MessageError("it holds no messages")
    body = dicts.plain(first.data | {"messages": []}) if is_body else {}
    format = format or detected_format(items, body)
    system = _system(body, format)
    messages = [
        found for index, item in enumerate(items) for found in read_item(item, format, index)
    ]

    def write(written: list[Json]) -> str:
        if not body:
            return json_text(written)
        return json_text(body | {"messages": written[len(system) :]}, one_line=first.is_one_line)

    return Saved([*system, *messages], format, body, write)


def _system(body: Json, format: str) -> list[tuple[int, Message]]:
    if not (field := codec_named(format).system_field):
        return []
    try:
        found = dicts.read([{"role": "system", "content": body.get(field)}], format, -1)
    except MessageError:
        raise MessageError(f"{field} must be text or a list of text blocks") from None
    return [] if is_blank(found[0][1].content) else found
