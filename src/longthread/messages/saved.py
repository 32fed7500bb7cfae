"""Conversations as people save them: a JSON array, a request body, or JSON Lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from longthread.errors import MessageError
from longthread.messages import formats
from longthread.messages.formats import Format
from longthread.messages.values import Json, Message
from longthread.text import is_blank

MOST_BYTES = 128 * 2**20

_NEXT_VALUE = re.compile(r"\S").search
_CONTROL = re.compile(r"[\x7f-\x9f]")
_ANTHROPIC_PARTS = {"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"}
_RESPONSES_PARTS = {"input_text", "output_text"}


class Saved(Struct, frozen=True):
    """
    Attributes:
        messages: Each with its index in the file. Anthropic's `system` leads them, at index -1.
        body: The request body that held them; empty if there was none.
        lines: Whether the file had one value a line.
    """

    messages: list[tuple[int, Message]]
    format: Format
    body: Json
    lines: bool

    def holding(self, messages: list[Json]) -> str:
        """The file, with a new form of its messages. `system` must still lead them."""
        if self.body:
            start = 1 if self.messages[0][0] < 0 else 0
            return json_text(self.body | {"messages": messages[start:]}, one_line=self.lines)
        if self.lines:
            return "".join(json_text(message, one_line=True) for message in messages)
        return json_text(messages)


def json_text(value: Any, *, one_line: bool = False) -> str:
    """JSON that is readable, and has nothing that could drive a terminal."""
    text = json.dumps(value, ensure_ascii=False, indent=None if one_line else 2)
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def load(data: bytes, format: Format | None = None) -> Saved:
    """Read a file's bytes. Without `format`, its fields and blocks decide.

    Raises:
        MessageError: Naming the place and the cause.
    """
    if len(data) > MOST_BYTES:
        raise MessageError(f"it is larger than {MOST_BYTES >> 20} MiB")
    text = _decoded(data)
    values = list(_values(text))
    items, body = _contents(values)
    if not items:
        raise MessageError("it holds no messages")
    format = format or _detected(items, body)
    messages = _system(body) if format == "anthropic" else []
    is_lines = not body and not isinstance(values[0][1], list)
    for index, item in enumerate(items):
        try:
            messages += formats.read([item], format, index)
            _check_is_read_whole(item, index)
        except MessageError as error:
            place = f"line {values[index][0]}, " if is_lines else ""
            raise MessageError(f"{place}{error}") from None
    return Saved(messages, format, body, is_lines or (bool(body) and "\n" not in text.strip()))


def _decoded(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise MessageError(f"line {line}: it is not {error.encoding}; save it as UTF-8") from None


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value, with the line that it starts on."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while found := _NEXT_VALUE(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            place, cause = f"line {error.lineno}, column {error.colno}", error.msg
            raise MessageError(f"{place}: not JSON ({cause.removesuffix(' at')})") from None
        except RecursionError:
            raise MessageError(f"line {line}: it is nested too deep") from None
        except ValueError:
            raise MessageError(f"line {line}: a number is too long") from None
        yield line, value


def _contents(values: list[tuple[int, Any]]) -> tuple[list[Any], Json]:
    """The messages, and the request body around them."""
    first = values[0][1] if values else []
    if isinstance(first, dict) and "role" in first:
        return [value for _, value in values], {}
    items = first.get("messages") if isinstance(first, dict) else first
    if not isinstance(items, list):
        raise MessageError(
            "it must be an array of messages, an object with such an array in 'messages', "
            "or one message with a 'role' on each line"
        )
    if len(values) > 1:
        raise MessageError(
            f"line {values[1][0]}: more follows the conversation; give one at a time"
        )
    return items, formats.plain(first | {"messages": []}) if isinstance(first, dict) else {}


def _detected(items: list[Any], body: Json) -> Format:
    messages = [item for item in items if isinstance(item, dict)]
    if any(m.get("tool_calls") or m.get("role") in ("tool", "developer") for m in messages):
        return "openai"
    if body.get("system") or any(
        "stop_reason" in m or _part_types(m) & _ANTHROPIC_PARTS for m in messages
    ):
        return "anthropic"
    return "openai"


def _system(body: Json) -> list[tuple[int, Message]]:
    try:
        found = formats.read([{"role": "system", "content": body.get("system")}], "anthropic", -1)
    except MessageError:
        raise MessageError("system must be text or a list of text blocks") from None
    return [] if is_blank(found[0][1].content) else found


def _check_is_read_whole(item: Json, index: int) -> None:
    """Other formats keep their text elsewhere, and would pass for messages without any."""
    if "content" not in item and not item.get("tool_calls"):
        raise MessageError(f"message {index}: content is missing")
    if _part_types(item) & _RESPONSES_PARTS:
        raise MessageError(
            f"message {index}: this is the Responses format; give Chat Completions or Anthropic's"
        )


def _part_types(item: Json) -> set[str]:
    parts = item.get("content")
    if not isinstance(parts, list):
        return set()
    return {str(part.get("type")) for part in parts if isinstance(part, dict)}
