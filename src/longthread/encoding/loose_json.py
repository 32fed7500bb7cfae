"""Reads JSON as models write it, where it can mean only one thing.

Nothing is added to text that was cut off. A stray quote or backslash inside a string is not
repaired either, since any repair would be a guess at the string.
"""

from __future__ import annotations

import json
import re
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
# Strings come first, so that nothing inside one is taken for syntax.
_TOKEN = re.compile(
    r"""
      "(?:[^"\\]|\\.)*+"?
    | '(?P<quoted>(?:[^'\\]|\\.)*+)(?P<closed>')?
    | (?P<word>[^\W\d]\w*+)(?P<colon>\s*:)?
    | (?P<blank>,(?=\s*[\]}])|\\[nrt])
    """,
    re.DOTALL | re.VERBOSE,
)
_QUOTE_OR_ESCAPE = re.compile(r'"|\\.', re.DOTALL)
_REQUOTED = {'"': '\\"', "\\'": "'"}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}


class _AnyObject(Struct):
    """It has no fields, so decoding checks the syntax and builds nothing."""


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


_decode = json.JSONDecoder(parse_constant=_refuse, strict=False).decode
_check_object = Decoder(_AnyObject).decode


def loads(text: str) -> Any:
    """The value of JSON text. Raises ValueError.

    It may have line breaks inside strings, escaped ones outside them, a code fence, trailing
    commas, bare keys, or Python's quotes and constants.
    """
    try:
        try:
            return _decode(text)
        except ValueError:
            fenced = _FENCED.fullmatch(text.strip())
            return _decode(_TOKEN.sub(_standard, fenced[1] if fenced else text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def load_arguments(text: str) -> dict[str, Any]:
    """The arguments of a call, however they are wrapped. Raises ValueError."""
    value: Any = text
    while isinstance(value, str):  # they may have been encoded more than once
        # Some gateways stream an empty object before the real one.
        text = value.strip().removeprefix("{}")
        value = loads(text) if text else None
    match value:
        case dict():
            return value
        case None | []:
            return {}
    raise ValueError("it is another kind of value")


def is_standard_object(text: str) -> bool:
    """Whether the text is an object that any JSON parser takes."""
    try:
        _check_object(text)
    except (ValueError, RecursionError):
        return False
    return True


def _standard(token: re.Match[str]) -> str:
    if token["closed"]:
        inside = _QUOTE_OR_ESCAPE.sub(lambda m: _REQUOTED.get(m[0], m[0]), token["quoted"])
        return f'"{inside}"'
    if token["colon"]:
        return f'"{token["word"]}":'
    return " " if token["blank"] else _PYTHON_WORDS.get(token[0], token[0])
