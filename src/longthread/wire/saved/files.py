"""What the readers of saved conversations share."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from longthread.errors import MessageError
from longthread.messages.parts import Json
from longthread.messages.values import Message
from longthread.wire import dicts
from longthread.wire.fields import part_types
from longthread.wire.registry import BY_DICT_NAME, codec_named

MOST_BYTES = 128 * 2**20  # some 30 million tokens; a file is read whole

_NEXT_VALUE = re.compile(r"\S").search
_CONTROL = re.compile(r"[\x7f-\x9f]")
_RESPONSES_PARTS = {"input_text", "output_text"}


class Value(NamedTuple):
    """A JSON value in a file, and the line on which it starts."""

    data: Any
    line: int
    is_one_line: bool


class Saved(Struct, frozen=True):
    """
    Attributes:
        messages: Each with its index in the file. A body's own system text leads them, at -1.
        body: The request body that held them; empty if there was none.
        write: Gives the same kind of file for other messages, which the system text must lead.
    """

    messages: list[tuple[int, Message]]
    format: str
    body: Json
    write: Callable[[list[Json]], str]


def json_text(value: Any, *, one_line: bool = False) -> str:
    """JSON that is readable, and has nothing that could drive a terminal."""
    text = json.dumps(value, ensure_ascii=False, indent=None if one_line else 2)
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def values_in(data: bytes) -> list[Value]:
    if len(data) > MOST_BYTES:
        raise MessageError(f"it is larger than {MOST_BYTES >> 20} MiB")
    return list(_values(_decoded(data)))


def detected_format(items: list[Any], body: Json) -> str:
    messages = [item for item in items if isinstance(item, dict)]
    matching = (name for name in BY_DICT_NAME if codec_named(name).recognises(messages, body))
    return next(matching, dicts.DEFAULT_FORMAT)


def read_item(item: Any, format: str, index: int) -> list[tuple[int, Message]]:
    messages = dicts.read([item], format, index)
    # Other formats keep their text elsewhere, and would pass for messages without any.
    if "content" not in item and not item.get("tool_calls"):
        raise MessageError(f"message {index}: content is missing")
    if part_types(item) & _RESPONSES_PARTS:
        raise MessageError(
            f"message {index}: this is the Responses format; give Chat Completions or Anthropic's"
        )
    return messages


def _decoded(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise MessageError(f"line {line}: it is not {error.encoding}; save it as UTF-8") from None


def _values(text: str) -> Iterator[Value]:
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
        yield Value(value, line, text.find("\n", start, end) < 0)
