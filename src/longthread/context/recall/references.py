"""Reads the ids, ranges and lines that a model copies from a view, however it writes them."""

from __future__ import annotations

import re

from longthread.context.excerpts.gaps import Span
from longthread.context.history import History
from longthread.messages import Message

# An error repeats only the start of what the model wrote, which may be a whole message.
_QUOTED_CHARS = 40

# A word that looks like an id but is unknown is reported, and not skipped as a stray word.
_LOOKS_LIKE_ID = re.compile(r"\b[a-z]{2}\d{6}\b")
_WORD = re.compile(r"\w+(?:-\w+)*")
_LIST = re.compile(r"\s*(?:,|;|,?\s*and\b)?\s*")
_HIT = re.compile(r":(\d[\d:-]*?):?\s*$")
_LINES = re.compile(
    r"[^\d-]*(?:(\d+)(?::(\d+))?)?\s*(-|–|—|\.\.+|,|:|to)?\s*(?:L?(\d+)(?::(\d+))?|end)?[\s\])]*"
)


def messages_named(history: History, name: str) -> list[Message]:
    """The message with this id, or those of a range such as `ab123456 to cd654321`, or a list.

    Raises:
        ValueError: An id is unknown.
    """
    if name in history.messages:
        return [history.messages[name]]
    found = _ids_in(history, name)
    unknown = [
        id for id in _LOOKS_LIKE_ID.findall(name.lower()) if all(id not in f[0] for f in found)
    ]
    if unknown or not found:
        wrong = unknown[0] if unknown else name[:_QUOTED_CHARS]
        raise ValueError(f"no message has the id {wrong!r}; search with a query instead")
    (first, start, end), (last, last_start, _) = found[0], found[-1]
    is_open = len(found) == 1 and name[:start].lower().rstrip().endswith("up to")
    if not is_open and (len(found) != 2 or _LIST.fullmatch(name, end, last_start)):
        return [history.messages[id] for id in dict.fromkeys(id for id, _, _ in found)]
    # Results are in the order of their calls, as in a view, and not in the order they arrived in.
    messages = [message for turn in history.turns for message in turn.messages]
    ids = [message.id for message in messages]
    low, high = sorted([0 if is_open else ids.index(first), ids.index(last)])
    return messages[low : high + 1]


def _ids_in(history: History, name: str) -> list[tuple[str, int, int]]:
    """Each known id, with where it starts and ends. A hyphen may be in an id, or between two."""
    found = []
    for word in _WORD.finditer(name):
        parts = [word[0]] if word[0] in history.messages else word[0].split("-")
        for part in parts:
            if (id := part if part in history.messages else part.lower()) in history.messages:
                start = name.index(part, word.start())
                found.append((id, start, start + len(part)))
    return found


def lines_after(id: str) -> str:
    """The lines that follow an id, as in a search hit's `ab123456:12`."""
    hit = _HIT.search(id)
    return hit[1] if hit else ""


def span_named(text: str, name: str) -> Span:
    """The characters that `10-40`, or with columns `10:81-12:5`, means.

    Raises:
        ValueError: That is no range, or not one of this text.
    """
    match = _LINES.fullmatch(name.strip())
    if not match:
        raise ValueError("lines must be a range such as 10-40")
    first, column, dash, last, last_column = match.groups()
    count = text.count("\n") + 1
    start = _line_start(text, number := max(1, int(first or 1)))
    if column and not dash:  # This is a slice, as Python writes it.
        column, last = None, column
    final = int(last or (number if first and not dash else count))
    if number > min(final, count):
        raise ValueError(f"the message has lines 1-{count}")
    final_start = _line_start(text, min(final, count))
    end = _line_end(text, final_start)
    end = min(end, final_start + int(last_column)) if last_column else end
    return min(end, _line_end(text, start), start + max(0, int(column or 1) - 1)), end


def _line_start(text: str, number: int) -> int:
    start = 0
    for _ in range(number - 1):
        if not (start := text.find("\n", start) + 1):
            return len(text)
    return start


def _line_end(text: str, start: int) -> int:
    end = text.find("\n", start)
    return len(text) if end < 0 else end
