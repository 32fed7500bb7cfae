"""How a digest sets other texts apart from its own lines, without changing a byte of them."""

from __future__ import annotations

import re

from longthread.context.excerpts.gaps import dots_for

# A text is cut at a space only if that keeps this share of the width.
_MIN_WIDTH_SHARE = 3 / 4

_BREAK = re.compile(r" *[\x00-\x1f\x7f-\x9f\u2028\u2029][\s\x00-\x1f\x7f-\x9f]*")


def fenced(text: str, label: str = "", edge: str = "`") -> str:
    """The text in a fence that is longer than any inside it, so that none can close it."""
    inside = re.findall(f"{edge}{edge}{edge}+", text)
    fence = edge + max(inside, key=len, default=edge * 2)
    return f"{fence}{label}\n{text}\n{fence}"


def labelled(label: str, text: str) -> str:
    """Someone's words. Several lines go between quotes, so that none can pass for a call."""
    return f"{label} " + (text if text.isprintable() else fenced(text, edge='"'))


def clipped(text: str, width: int) -> str:
    """The first `width` characters or so of a text, on one line: a mark replaces each break."""
    if len(text) <= width and text.isprintable():
        return text
    end = len(text)
    if end > width:
        end = max(0, text.rfind(" ", int(width * _MIN_WIDTH_SHARE), width + 1)) or width
    runs = _BREAK.split(text[:end])
    return f"[{dots_for(text)}]".join(runs + [""] * (end < len(text) and bool(runs[-1])))
