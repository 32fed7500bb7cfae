"""Guesses which parts of a long text are titles, and which are noise that nobody needs to read.

A guess only changes which parts get room first, so a wrong one never hides anything unmarked.
"""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import islice

from longthread.context.excerpts.gaps import Span

# A title is a short line that is not indented or is a tag. It names a file or looks like a heading.
_TITLE = (
    r"(?=[ \t]*+<[a-z]|\S)(?=[^\n]{1,200}+$)(?P<line>(?:"
    r"(?P<named>(?:[^\n.]*+\.)+?(?<=\w\.)[a-z]\w{0,9}(?![\w(]))"
    r"|#{1,6} |[=*\[-]{2,}>? ?\w|(?:file|path)\w*:|[ \t]*<(?:file|doc|source|path))[^\n]*)"
)
# A pattern that starts with a line feed is tried only there, which is far faster.
_FIRST, _LATER = (re.compile(start + _TITLE, re.IGNORECASE | re.MULTILINE) for start in ("", "\n"))
_WORDS = re.compile(r"[\w./\\-]*\w(?:[ \w./\\-]*\w)?")
# A text with more such lines is a listing, which has no titles.
_MAX_TITLES = 20_000
# A text is cut into this many slices, to see how widely the lines of one form are spread.
_SLICES = 50

_WEB_PAGE = re.compile(r"<(?:html|body|!doctype html)", re.IGNORECASE)
# A text that has such a tag only after this many characters merely quotes a page.
_WEB_PAGE_OPENS_WITHIN = 2_000
_INVISIBLE = re.compile(r"<(script|style|svg)\b|<!--", re.IGNORECASE)
_PROGRESS_BAR = re.compile(r"[█▉▊▋▌━]{4}|\[[#=]{4}")
_ENCODED = re.compile(r"[\w+/=%&-]{160}", re.ASCII)


def titles(text: str) -> list[Span]:
    """The lines that seem to name the files or documents within a text, the likeliest first.

    People and programs mark files in countless ways, but one text keeps to one way. So lines are
    grouped by their form, and the groups that name files and run through the whole text go first.
    """
    forms: dict[str, list[Span]] = defaultdict(list)
    naming: set[str] = set()
    seen: set[str] = set()
    for match in filter(None, [_FIRST.match(text), *islice(_LATER.finditer(text), _MAX_TITLES)]):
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


def is_noise(text: str) -> bool:
    """Whether a piece looks like a progress bar, or like part of a long encoded string."""
    return bool(_ENCODED.match(text) or ("%" in text and _PROGRESS_BAR.search(text)))


def invisible_spans(text: str) -> list[Span]:
    """The scripts, styles, drawings and comments of a web page, in order. Other text has none."""
    if "</" not in text or not _WEB_PAGE.search(text, 0, _WEB_PAGE_OPENS_WITHIN):
        return []
    spans, end = [], 0
    while opening := _INVISIBLE.search(text, end):
        closer = re.compile(f"</{opening[1]}>" if opening[1] else "-->", re.IGNORECASE)
        closing = closer.search(text, opening.end())
        end = closing.end() if closing else len(text)
        spans.append((opening.start(), end))
    return spans
