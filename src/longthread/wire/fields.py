"""Reads the fields of dicts that come from outside."""

from __future__ import annotations

from typing import TypeVar

from longthread.errors import MessageError
from longthread.messages import Json

T = TypeVar("T")

_KIND_NAMES: dict[type, str] = {str: "text", list: "a list", dict: "an object", bool: "a boolean"}


def take(data: Json, key: str, kind: type[T], place: str = "") -> T | None:
    """Remove and return an optional field, having checked its type."""
    value = data.pop(key, None)
    if value is None or isinstance(value, kind):
        return value
    raise MessageError(f"{place}{key} must be {_KIND_NAMES[kind]}, not {type(value).__name__}")


def part_types(item: Json) -> set[str]:
    """The types of the parts in a message's content."""
    parts = item.get("content")
    if not isinstance(parts, list):
        return set()
    return {str(part.get("type")) for part in parts if isinstance(part, dict)}
