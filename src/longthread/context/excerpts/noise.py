"""Takes out what nobody needs to read: markup, progress bars, padding and opaque strings."""

from __future__ import annotations

import html
import re

_PAGE = re.compile(r"<(?:html|body|!doctype html)", re.IGNORECASE)
_UNSEEN = re.compile(r"<(script|style|svg)\b|<!--", re.IGNORECASE)
_TAG = re.compile(r"<[/!]?[a-zA-Z][^<>]{0,2000}>")
_LINK = re.compile(r"""<a\s[^<>]*?href=["']([^"'#]{1,200})""")
_WRAPPER = re.compile(r"</?\w+>|<(\w+)>\d</\1>|```\w*|[-=_*#~+|: ]{4,}")
_PROGRESS = re.compile(
    r"\d%\s*[|\[]|(?<![█▉▊▋▌━#=])[█▉▊▋▌━#=]{8,}+[^\n]{0,40}?\d(?:%|/\d| ?[kM]i?B)"
)
_PADDING = re.compile(r"(?<=\S) {3,}")
_OPAQUE = re.compile(r"(?<![\w+/=%&-])([\w+/=%&-]{40})[\w+/=%&-]{120,}", re.ASCII)
_DEEPEST_INDENT = 20


def without_markup(text: str) -> str:
    """A web page's words and link targets, on the lines where they stood. Other text as it is."""
    if "</" not in text or not _PAGE.search(text, 0, 2_000):
        return text
    kept: list[str] = []
    position = 0
    while opening := _UNSEEN.search(text, position):
        closer = re.compile(f"</{opening[1]}>" if opening[1] else "-->", re.IGNORECASE)
        closing = closer.search(text, opening.end())
        end = closing.end() if closing else len(text)
        kept += text[position : opening.start()], "\n" * text.count("\n", opening.start(), end)
        position = end
    plain = _TAG.sub(_tag_remains, "".join([*kept, text[position:]]))
    lines = (html.unescape(line).split() for line in plain.split("\n"))
    return "\n".join(map(" ".join, lines))


def _tag_remains(tag: re.Match[str]) -> str:
    link = _LINK.match(tag[0])
    return (f" <{link[1]}> " if link else " ") + "\n" * tag[0].count("\n")


def cleaned(line: str) -> str:
    """What is worth reading of one line of a tool's output; often nothing."""
    line = line.rstrip()
    if "\r" in line:
        line = line.rpartition("\r")[2]  # what a terminal would show
    bare = line.lstrip()
    if not bare or (not bare[0].isalnum() and _WRAPPER.fullmatch(bare)):
        return ""
    if ("%" in bare or "━" in bare or "█" in bare) and _PROGRESS.search(bare, 0, 300):
        return ""
    if "    " in bare and len(bare) > 80:
        line = _PADDING.sub("  ", line)
    if len(bare) > 160:
        line = _OPAQUE.sub(r"\1…", line)
    return line[max(0, len(line) - len(bare) - _DEEPEST_INDENT) :]
