"""Recognises errors, decisions and preferences, in English and Chinese."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from longthread.messages import ToolMessage
from longthread.text import ascii_words

# A tool says that it failed within this many characters of the start of its result.
_STATUS_HEAD_CHARS = 200
# An exit status may also follow the output, within this many characters of the end.
_STATUS_TAIL_CHARS = 60
# `_ERROR` is tried only near a stem. It needs this many characters before one, as in "12 failed".
_CHARS_BEFORE_STEM = 16
# It needs this many from the stem on, as in "exited with status 1".
_CHARS_AFTER_STEM = 32

# This matches what programs print when they fail, but not source code that handles a failure.
_ERROR = re.compile(
    r"(?:Error|Exception|\berror|\bfatal|\bpanic)(?:\[\w+\])?\"?: ?(?!null|false|\"\"|None)\S"
    r"|\b(?:ERROR|FATAL|FAIL(?:ED|URE)?|CRITICAL)\b|Traceback \(|\b[1-9]\d* (?:failed|errors?)\b"
    r"|[Ff]ailed to |No such file|not found|[Pp]ermission denied|timed out|[Cc]onnection refused"
    r"|错误|失败|异常|报错|(?i:(?:exit|exited with|return)[ _]?(?:code|status))\W{1,3}[1-9]"
)
_ERROR_STEMS = (
    "rror", "RROR", "xception", "atal", "ATAL", "ailed", "FAIL", "CRITICAL", "panic", "Traceback",
    "No such", "not found", "denied", "timed out", "refused", "错", "失败", "异常",
    "xit", "returncode",
)  # fmt: skip
_FAILED = re.compile(
    r"(?:exit|return)[ _]?(?:code|status)\W{1,3}[1-9]|Traceback \(most recent"
    r"|\A\W*(?:error|fatal|failed|exception|错误|失败)|\"isError\": ?true",
    re.IGNORECASE,
)


class _Phrases:
    """Whole words and phrases, in any case."""

    def __init__(self, english: str, chinese: str) -> None:
        self._exact = re.compile(rf"\b(?:{english})\b", re.IGNORECASE)
        # A pattern that starts with a space is tried only at spaces, which is far faster.
        self._rough = re.compile(" (?:{}) ".format(english.replace("'", " ")))
        self._chinese = re.compile(chinese)

    def search(self, text: str) -> bool:
        if self._rough.search(f" {ascii_words(text)} ") and self._exact.search(text):
            return True
        return not text.isascii() and bool(self._chinese.search(text))


TROUBLE = _Phrases(
    r"\w*(?:error|exception)s?|fail(?:s|ed|ing|ures?)?|crash(?:es|ed)?|traceback|bug|broken"
    r"|timed out|denied",
    "错误|失败|异常|报错|崩溃",
)
DECISION = _Phrases(
    r"decided?|decision|agreed?|approved?|chose|chosen|settled on|root cause|ruled out"
    r"|go(?:ing)? with|switch(?:ed|ing)? to|(?:let'?s|we(?:'ll| will| should)) (?:use|keep|drop)",
    "决定|采用|选择|选用|改用|就用|同意|确定|根本原因",
)
PREFERENCE = _Phrases(
    r"prefer\w*|i(?:'d| would)? (?:rather|like|love|hate|dislike)|always|never|must|don'?t"
    r"|do not|avoid|make sure|remember|from now on|my name is|call me|allergic|important",
    "喜欢|偏好|讨厌|习惯|不要|别用|务必|必须|总是|一律|永远|记住|以后|我叫",
)


def states_rule(text: str) -> bool:
    """Whether a user's words are likely to hold beyond the request they came with."""
    return PREFERENCE.search(text) or DECISION.search(text)


def may_have_failed(result: ToolMessage) -> bool:
    """This also guesses from the wording, so it may rank a result but is never shown to a model."""
    text = result.content
    return result.is_error or bool(
        _FAILED.search(text, 0, _STATUS_HEAD_CHARS)
        or _FAILED.search(text, len(text) - _STATUS_TAIL_CHARS)
    )


def error_stems_in(text: str) -> list[str]:
    """The only stems that need be looked for in any part of this text."""
    return list(filter(text.__contains__, _ERROR_STEMS))


def reports_error(text: str, stems: Sequence[str] = _ERROR_STEMS) -> bool:
    found = [stem for stem in stems if stem in text]
    return bool(found) and next(error_offsets(text, len(text), found), None) is not None


def error_offsets(text: str, most: int, stems: Sequence[str] = _ERROR_STEMS) -> Iterator[int]:
    """Offsets of lines that report an error. Plain searches go first, being far faster."""
    for stem in filter(text.__contains__, stems):
        for offset in offsets_of(stem, text, most):
            if _ERROR.search(text, max(0, offset - _CHARS_BEFORE_STEM), offset + _CHARS_AFTER_STEM):
                yield offset


def offsets_of(needle: str, text: str, most: int) -> Iterator[int]:
    offset = -1
    for _ in range(most):
        if (offset := text.find(needle, offset + 1)) < 0:
            return
        yield offset
