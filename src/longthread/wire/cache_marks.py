"""Where `cache_control` goes, for the models that cache only what is marked."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from longthread.messages import CompressedMessage, Json, Message

FIELD = "cache_control"
_DEFAULT = {"type": "ephemeral"}
_DIGESTS_WITHIN = 64  # messages; only pinned ones precede a digest, so the search can end early


def mark_for(messages: Sequence[Message], extra_body: Json) -> Json:
    """The one mark of a request. A longer lifetime may not follow a shorter, so all are alike."""
    parts = (part for parts in filter(None, map(attrgetter("parts"), messages)) for part in parts)
    given = filter(None, [extra_body.get(FIELD), *(part.get(FIELD) for part in parts)])
    return next((mark for mark in given if mark.get("ttl", "5m") != "5m"), _DEFAULT)


def kept_by_compaction(messages: Sequence[Message]) -> set[int]:
    """Only a marked prefix can be read back, so these are marked: the task, and the digest."""
    start = list(enumerate(messages[:_DIGESTS_WITHIN]))
    users = [index for index, message in start if message.role == "user"]
    digests = [index for index, message in start if isinstance(message, CompressedMessage)]
    return {*users[:1], *digests[-1:]}


def marked(blocks: list[Json], mark: Json) -> list[Json]:
    return [*blocks[:-1], *(block | {FIELD: mark} for block in blocks[-1:])]


def unmarked(parts: tuple[Json, ...]) -> tuple[Json, ...]:
    """A request may hold four marks, and ours take them all."""
    return tuple({key: value for key, value in part.items() if key != FIELD} for part in parts)


def take_marks(items: Any) -> list[Json]:
    """Remove the marks from a client's messages or blocks, and return them in order.

    Clients move their marks along with each request, so these are no part of the history.
    """
    marks: list[Json] = []
    for item in items if isinstance(items, list) else ():
        if isinstance(item, dict):
            marks += take_marks(item.get("content"))
            marks += filter(None, [item.pop(FIELD, None)])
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
    return [*earlier, last | {"content": marked(blocks, mark)}]
