"""Tells whether a result's content blocks already hold its structured content."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcp import types

# Structured content once had to be an object, so SDKs and servers put other values under a key.
_WRAPPERS = ({"result"}, {"content"})


def is_repeated(data: Any, blocks: Sequence[types.ContentBlock]) -> bool:
    """Whether one block holds all the data or, for a list, each block holds one item."""
    is_wrapped = isinstance(data, dict) and set(data) in _WRAPPERS
    for value in [data, *data.values()] if is_wrapped else [data]:
        if any(_holds(block, value) for block in blocks):
            return True
        is_spread = blocks and isinstance(value, list) and len(value) == len(blocks)
        if is_spread and all(map(_holds, blocks, value)):
            return True
    return False


def _holds(block: types.ContentBlock, value: Any) -> bool:
    if _equal(value, block.model_dump(mode="json", by_alias=True, exclude_none=True)):
        return True
    text = getattr(block.resource if block.type == "resource" else block, "text", None)
    try:
        return text is not None and (text == value or _equal(json.loads(text), value))
    except (ValueError, RecursionError):
        return False


def _equal(first: Any, second: Any) -> bool:
    """As JSON, where true is not 1."""
    if first != second:
        return False
    if isinstance(first, dict):
        return all(_equal(item, second[key]) for key, item in first.items())
    if isinstance(first, list):
        return all(map(_equal, first, second))
    return isinstance(first, bool) == isinstance(second, bool)
