"""JSON Lines, with one message on each line."""

from __future__ import annotations

from longthread.errors import MessageError
from longthread.messages import Json
from longthread.wire.saved.files import Saved, Value, detected_format, json_text, read_item

EXPECTED = "one message with a 'role' on each line"


def read(values: list[Value], format: str | None) -> Saved | None:
    if not (isinstance(values[0].data, dict) and "role" in values[0].data):
        return None
    format = format or detected_format([value.data for value in values], {})
    messages = []
    for index, value in enumerate(values):
        try:
            messages += read_item(value.data, format, index)
        except MessageError as error:
            raise MessageError(f"line {value.line}, {error}") from None
    return Saved(messages, format, {}, _write)


def _write(messages: list[Json]) -> str:
    return "".join(json_text(message, one_line=True) for message in messages)
