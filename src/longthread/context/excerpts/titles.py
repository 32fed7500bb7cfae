"""Finds the lines that name the files or documents within one long text."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import islice

from longthread.context.excerpts.gaps import Span

# A short line that is not indented, or is a tag; and has a file's name or the look of a title.
_TITLE = (
    r"(?=[ \t]*+<[a-z]|\S)(?=[^\n]{1,200}+$)(?P<line>(?:"
    r"(?P<named>(?:[^\n.]*+\.)+?(?<=\w\.)[a-z]\w{0,9}(?![\w(]))"
    r"|#{1,6} |[=*\[-]{2,}>? ?\w|(?:file|path)\w*:|[ \t]*<(?:file|doc|source|path))[^\n]*)"
)
# A pattern that starts with a line feed is tried only there, which is far faster.
_FIRST, _LATER = (re.compile(start + _TITLE, re.IGNORECASE | re.MULTILINE) for start in ("", "\n"))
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
    for match in filter(None, [_FIRST.match(text), *islice(_LATER.finditer(text), _MOST_LINES)]):
        if (line := match["line"]) not in seen:
            seen.add(line)
            form = _WORDS.sub("_", line) + ("." if match["named"] else "")
            forms[form].append(match.span("line"))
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
