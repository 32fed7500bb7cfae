"""Reads and writes whole conversations as the dicts that providers' SDKs take."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from longthread.encoding import well_formed
from longthread.errors import MessageError
from longthread.messages.counting import upper_bound
from longthread.messages.ids import id_at
from longthread.messages.values import Message, calls_of
from longthread.wire.format import DictCodec
from longthread.wire.registry import codec_named

DEFAULT_FORMAT = "openai"

_DEEPEST = 100  # levels of nesting: far above real use, and far below Python's recursion limit


def read(
    items: Iterable[Any], format: str = DEFAULT_FORMAT, start: int = 0
) -> list[tuple[int, Message]]:
    """The messages in dicts or SDK objects, each with the index of the item that it came from.

    `start` is the index of the first item. Ids follow from the indexes, so the same conversation
    has the same ids wherever it is read.

    Raises:
        MessageError: Naming the index and the field at fault.
    """
    codec = codec_named(format)
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise MessageError(f"messages must be a list, not {type(items).__name__}")
    found: list[tuple[int, Message]] = []
    for index, item in enumerate(items, start):
        try:
            found += [(index, _countable(m)) for m in _decode(item, codec, _ids(index))]
        except MessageError as error:
            raise MessageError(f"message {index}: {error}") from None
    return found


def to_dicts(messages: Iterable[Message], format: str = DEFAULT_FORMAT) -> list[Any]:
    """Messages as a provider's SDK takes them."""
    return codec_named(format).encode(messages)


def _countable(message: Message) -> Message:
    """Refuse now what would otherwise fail every later view."""
    if message.media or any(call.raw is None for call in calls_of(message)):
        try:
            upper_bound(message)
        except TypeError as error:
            raise MessageError(f"content is not JSON: {error}") from None
    return message


def _ids(index: int) -> Iterator[str]:
    return (id_at(index, part) for part in itertools.count())


def _decode(item: Any, codec: DictCodec, ids: Iterator[str]) -> list[Message]:
    if isinstance(item, Message):
        return [replace(item, id=next(ids))]
    data = plain(item)
    if not isinstance(data, dict):
        raise MessageError(f"it must be an object with a role, not {type(item).__name__}")
    if data.get("role") in ("user", "system") and "content" not in data:
        raise MessageError("content is missing")
    return codec.decode(data, ids)


def plain(value: Any, depth: int = 0) -> Any:
    """A copy that the caller cannot change, with SDK objects as dicts and Unicode repaired."""
    if isinstance(value, str):
        return well_formed(value)
    if depth > _DEEPEST:
        raise MessageError(f"it is nested more than {_DEEPEST} deep")
    if isinstance(value, dict | Mapping):
        return {plain(key, depth): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(mode="json", exclude_none=True), depth)
    return value
