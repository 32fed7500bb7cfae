"""Finds the lines that name the files or documents within one long text."""

from __future__ import annotations

import re
from collections import defaultdict

from longthread.context.excerpts.gaps import Span

# A short line that is not indented, or is a tag; and has a file's name or the look of a title.
_TITLE = re.compile(
    r"\n((?=[ \t]*<[a-z]|\S)(?=[^\n]{1,200}$)"
    r"(?:(?P<named>[^\n]*?\w\.[a-z]\w{0,9}(?![\w(]))|#{1,6} |[=*\[-]{2,}>? ?\w|(?:file|path)\w*:"
    r"|[ \t]*<(?:file|doc|source|path))[^\n]*)",
    re.IGNORECASE | re.MULTILINE,
)
_WORDS = re.compile(r"[\w./\\-]*\w(?:[ \w./\\-]*\w)?")
_MOST_LINES = 20_000  # a text with more such lines is a listing, which has no titles
_SLICES = 50  # into which a text is cut, to see how widely lines of one form are spread


def titles(text: str) -> list[Span]:
    """The likely titles, the likeliest first.

    People and programs mark files in countless ways, but one text keeps to one way. So lines are
    grouped by their form, and the groups that name files and run through the whole text go first.
    """
    forms: dict[str, list[Span]] = defaultdict(list)
    naming: set[str] = set()
    seen: set[str] = set()
    # A pattern that starts with a line feed is tried only there, which is far faster.
    for _, match in zip(range(_MOST_LINES), _TITLE.finditer(f"\n{text}"), strict=False):
        if match[1] not in seen:
            seen.add(match[1])
            form = _WORDS.sub("_", match[1]) + ("." if match["named"] else "")
            forms[form].append((match.start(), match.end() - 1))
            if match["named"]:
                naming.add(form)

    def rank(form: str) -> tuple[bool, int, int]:
        spread = len({start * _SLICES // len(text) for start, _ in forms[form]})
        return form not in naming or spread == 1, -spread, len(forms[form])

    return [span for form in sorted(forms, key=rank) for span in _apart(forms[form])]


def _apart(spans: list[Span]) -> list[Span]:
    """Those that have something between them and the next. The others are rows of a list."""
    starts = {start for start, _ in spans}
    return [(start, end) for start, end in spans if end + 1 not in starts]
