"""What a text's form says about its worth as a memory, whatever is asked."""

from __future__ import annotations

import math
import re

from longthread.memory.search.dates import TIME_WORD

TRAITS = "asks", "ends_asking", "personal", "numbers", "names", "dated", "standing"

_ME = re.compile(r"\b(?:i|me|my|we|our)\b|我", re.IGNORECASE)
_YOU = re.compile(r"\byour?\b|[你您]", re.IGNORECASE)
_NAME = re.compile(r'(?<=[a-z] )[A-Z][a-z]{2,}|"[A-Z]')
_STANDING = re.compile(
    r"\b(?:always|never|prefer\w*|favou?rite|allergic|from now on)\b|总是|从不|从来|最喜欢|过敏",
    re.IGNORECASE,
)
_OPENING = 600  # characters; any long text has names somewhere


def traits(text: str) -> tuple[float, ...]:
    """In the order of `TRAITS`."""
    me, you = len(_ME.findall(text)), len(_YOU.findall(text))
    return (
        "?" in text or "？" in text,
        text.rstrip().endswith(("?", "？")),
        (me - you) / (me + you + 1),
        bool(re.search(r"\d", text)),
        math.log1p(len(set(_NAME.findall(text[:_OPENING])))),
        bool(TIME_WORD.search(text)),
        bool(_STANDING.search(text[:_OPENING])),
    )
