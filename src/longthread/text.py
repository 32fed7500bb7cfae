"""Plain-text helpers: clipping, terminal codes and search terms."""

from __future__ import annotations

import re

from longthread.encoding import well_formed

CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"
# These two take milliseconds to compile, so that waits until they are used.
_WORD = rf"[^\W_{CJK}]+"
_CJK_RUN = rf"[{CJK}]+"
_WORD_BYTES = bytes(n if bytes([n]).isalnum() else ord(" ") for n in range(256)).lower()
COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;:?]*[A-Za-z]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def is_blank(text: str) -> bool:
    return not text or text.isspace()


def without_colour(text: str) -> str:
    """The text without the codes that style it. Those that move a cursor or erase stay."""
    return COLOUR.sub("", text) if "\x1b" in text else text


def printable(text: str) -> str:
    """The text with no control characters but newline and tab, so it cannot drive a terminal."""
    return _CONTROL.sub("", _TERMINAL_CODE.sub("", well_formed(text)))


def one_line(text: str, width: int) -> str:
    """The start of a text on one line of at most `width` characters, cut between words."""
    line = " ".join(text[: width * 8].split())
    if len(line) <= width and len(text) <= width * 8:
        return line
    space = line.rfind(" ", width * 3 // 4, width)
    return line[: space if space > 0 else width - 1] + "…"


def ascii_words(text: str) -> str:
    """The text in lower case, with a space for all but ASCII letters and digits."""
    return text.encode("ascii", "replace").translate(_WORD_BYTES).decode()


def terms(text: str) -> list[str]:
    """Lower-case words, then pairs of characters for the scripts that have no spaces."""
    if text.isascii():
        return ascii_words(text).split()
    found = re.findall(_WORD, text.lower())
    for run in re.findall(_CJK_RUN, text):
        found += [run[i : i + 2] for i in range(max(1, len(run) - 1))]
    return found
