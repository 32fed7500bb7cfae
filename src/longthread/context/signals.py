"""Recognises errors, decisions and preferences, in English and Chinese."""

from __future__ import annotations

import re
from collections.abc import Iterator

from longthread.messages import ToolMessage
from longthread.text import ascii_words

# What programs print when they fail; not what source code says when it handles a failure.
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
    """A guess from the wording too, so it may rank a result but is never told to a model."""
    text = result.content
    return result.is_error or bool(
        _FAILED.search(text, 0, 200) or _FAILED.search(text, len(text) - 60)
    )


def reports_error(text: str) -> bool:
    return next(error_places(text, len(text)), None) is not None


def error_places(text: str, most: int) -> Iterator[int]:
    """Offsets of lines that report an error. Plain searches go first, being far faster."""
    for stem in filter(text.__contains__, _ERROR_STEMS):
        for place in places_of(stem, text, most):
            if _ERROR.search(text, max(0, place - 16), place + 32):
                yield place


def places_of(needle: str, text: str, most: int) -> Iterator[int]:
    place = -1
    for _ in range(most):
        if (place := text.find(needle, place + 1)) < 0:
            return
        yield place
