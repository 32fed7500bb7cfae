"""Shows parts of a text to the byte, with a mark in the place of each part that is missing."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

Span = tuple[int, int]  # These are offsets into a text, as in a slice.

# This much white space is kept, since it costs less than the mark for it would.
_MAX_KEPT_BLANK_CHARS = 24
_LOOKALIKE = re.compile(r"\[(…+)")


def with_gaps(text: str, spans: Iterable[Span], *, numbered: bool = False) -> str:
    """The text with `[…]` for all that lies outside the spans; if numbered, such as `[… 3-8]`.

    A mark stands for exactly the characters that it replaces: nothing else is added or taken.
    """
    dots, lines = dots_for(text), Lines(text)
    parts: list[str] = []
    position = 0
    for start, end in _gaps(text, spans):
        place = f" {lines.name(start, end)}" if numbered else ""
        parts += text[position:start], f"[{dots}{place}]"
        position = end
    return "".join([*parts, text[position:]])


def dots_for(text: str) -> str:
    """The ellipsis of a text's marks. It is longer than any in the text that could pass for one."""
    return "…" + max(_LOOKALIKE.findall(text), key=len) if "[…" in text else "…"


def _gaps(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    start = 0
    for end, resumed in [*sorted(spans), (len(text), len(text))]:
        if end - start > _MAX_KEPT_BLANK_CHARS or text[start:end].strip():
            # The break on either side stays, so the mark for whole lines has a line to itself.
            yield (
                start + (start > 0 and text[start] in " \n"),
                end - (end < len(text) and text[end - 1] in " \n"),
            )
        start = max(start, resumed)


class Lines:
    """Names places in a text, from first to last. As for `grep`, only a line feed ends a line."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._offset, self._number, self._last_break = 0, 1, -1

    def name(self, start: int, end: int) -> str:
        """Such as `3-8`. An end that lies within a line has its column too, as in `3:81-8`."""
        text = self._text
        first, column = self._place(start)
        head = f"{first}:{column}" if column > 1 else first
        last, column = self._place(end)
        tail = last if end == len(text) or text[end] == "\n" else f"{last}:{column - 1}"
        return f"{head}-{tail}"

    def _place(self, offset: int) -> tuple[int, int]:
        """A character's line and column, both counted from 1."""
        self._number += self._text.count("\n", self._offset, offset)
        self._last_break = max(self._last_break, self._text.rfind("\n", self._offset, offset))
        self._offset = offset
        return self._number, offset - self._last_break
