"""`cache_control` marks. Clients move them along with each request, so they are not history."""

from __future__ import annotations

from typing import Any

from longthread.messages import Json

_MARK = "cache_control"


def take_marks(items: Any) -> list[Json]:
    """Remove the marks from messages or blocks, and return them in order."""
    marks: list[Json] = []
    for item in items if isinstance(items, list) else ():
        if isinstance(item, dict):
            marks += take_marks(item.get("content"))
            marks += filter(None, [item.pop(_MARK, None)])
            match item.get("content"):
                # Many clients make a block of a text only while it has the mark.
                case [{"type": "text", "text": text, **more}] if not more:
                    item["content"] = text
    return marks


def with_mark(messages: list[Json], mark: Json) -> list[Json]:
    """The messages, with the mark on the last block."""
    *earlier, last = messages
    content = last["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if not blocks or "thinking" in blocks[-1]["type"]:
        return messages
    return [*earlier, last | {"content": [*blocks[:-1], blocks[-1] | {_MARK: mark}]}]
