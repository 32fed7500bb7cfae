"""Reads and writes JSON, including what msgspec alone refuses."""

from __future__ import annotations

import json
from typing import Any, TypeVar

import msgspec

from longthread.encoding.unicode import exact_bytes, well_formed, well_formed_data

T = TypeVar("T")


def to_json(value: Any) -> bytes:
    """Compact JSON, with broken Unicode repaired."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(well_formed_data(value))


def exact_json(value: Any) -> bytes:
    """Compact JSON from which `from_json` gives back even broken Unicode."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        data = msgspec.to_builtins(value)
        return exact_bytes(json.dumps(data, ensure_ascii=False, separators=(",", ":")))


def from_json(data: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Typed values, with any broken Unicode kept. Raises ValueError or RecursionError."""
    try:
        return decoder.decode(data)
    except ValueError:  # the standard library takes half a surrogate pair, and msgspec does not
        value: T = msgspec.convert(json.loads(data), decoder.type)
        return value


def as_json(value: Any) -> str:
    """JSON, in which whatever has no JSON form is a string of its `repr`."""
    try:
        return to_json(msgspec.to_builtins(value, enc_hook=_plain)).decode()
    except (TypeError, ValueError, RecursionError):  # such as odd keys, or a cycle
        return to_json(repr(value)).decode()


def as_text(value: Any) -> str:
    return well_formed(value) if isinstance(value, str) else as_json(value)


def _plain(value: Any) -> Any:
    return value.model_dump() if hasattr(type(value), "model_dump") else repr(value)
