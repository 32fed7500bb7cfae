"""Cuts a text into passages short enough for an embedding model to read whole."""

from __future__ import annotations

import re
from collections.abc import Iterator

from longthread.text import byte_size

_BYTES = 600  # about 150 tokens of English, or 200 of Chinese
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"\n|[.!?]\s|[。！？]", r"[\s，、；]")]


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each passage starts and stops: at a paragraph's end, or a sentence's, or a word's."""
    start = 0
    while start < len(text):
        window = text[start : start + _BYTES]
        stop = start + len(window) * _BYTES // max(_BYTES, byte_size(window))
        if stop < len(text):
            for pattern in _BREAKS:
                if breaks := list(pattern.finditer(text, (start + stop) // 2, stop)):
                    stop = breaks[-1].end()
                    break
        if not text[start:stop].isspace():
            yield start, stop
        start = stop
