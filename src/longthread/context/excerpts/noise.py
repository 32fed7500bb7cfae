"""Guesses what nobody needs to read. A guess only lowers a piece's claim on the room."""

from __future__ import annotations

import re

from longthread.context.excerpts.gaps import Span

_PAGE = re.compile(r"<(?:html|body|!doctype html)", re.IGNORECASE)
_PAGE_OPENS_WITHIN = 2_000  # characters
_UNSEEN = re.compile(r"<(script|style|svg)\b|<!--", re.IGNORECASE)
_BAR = re.compile(r"[█▉▊▋▌━]{4}|\[[#=]{4}")
_OPAQUE = re.compile(r"[\w+/=%&-]{160}", re.ASCII)


def is_noise(text: str) -> bool:
    """Whether a piece looks like a progress bar, or like part of a long encoded string."""
    return bool(_OPAQUE.match(text) or ("%" in text and _BAR.search(text)))


def unseen_spans(text: str) -> list[Span]:
    """The scripts, styles, drawings and comments of a web page, in order. Other text has none."""
    if "</" not in text or not _PAGE.search(text, 0, _PAGE_OPENS_WITHIN):
        return []
    spans, end = [], 0
    while opening := _UNSEEN.search(text, end):
        closer = re.compile(f"</{opening[1]}>" if opening[1] else "-->", re.IGNORECASE)
        closing = closer.search(text, opening.end())
        end = closing.end() if closing else len(text)
        spans.append((opening.start(), end))
    return spans
