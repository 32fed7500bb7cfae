"""Splits a docstring into the descriptions of parameters and all the rest.

Google, NumPy, Sphinx and Epydoc styles are read. Only the entries of real parameters are taken
out, so whatever is not understood stays in the text. A parser that rebuilds the text from the
sections that it knows would lose the others.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_HEADING = re.compile(
    r"(?:(?:keyword|other) )?(?:args|arguments|parameters|params|attributes):?", re.IGNORECASE
)
_UNDERLINE = re.compile(r"-{3,}|={3,}")
_NAME = r"[\\*]*\w+"
_GOOGLE = re.compile(rf"(?:[-*] )?`?(?P<names>{_NAME})`? *(?:\((?P<type>.*?)\))? *:(?P<text>.*)")
_NUMPY = re.compile(rf"(?P<names>{_NAME}(?:, *{_NAME})*)(?: *:(?P<type>.*))?(?P<text>)")
_FIELDS = (
    re.compile(
        r"[:@](?:param|parameter|arg|argument|key|keyword) +"
        rf"(?:(?P<type>[^:]+) )?(?P<names>{_NAME}) *:(?P<text>.*)"
    ),
    re.compile(rf"[:@]type +(?P<names>{_NAME}) *:(?P<type>.*)(?P<text>)"),
)
_WORD = re.compile(r"\w+")
_FILLERS = frozenset({"optional", "default", "of", "or"})


class _Entry(NamedTuple):
    names: list[str]
    type: str
    text: str
    lines: range


def split(docstring: str, parameters: Mapping[str, object]) -> tuple[str, dict[str, str]]:
    """The text without the parameters' entries, and the description of each parameter.

    Args:
        parameters: The signature's parameters by name. A type in the docstring is kept if it says
            more than the signature does, as a list of choices may.
    """
    lines = docstring.splitlines()
    entries = [
        entry
        for index in range(len(lines))
        for pattern in _FIELDS
        if (entry := _entry(lines, index, pattern, parameters))
    ]
    taken: set[int] = set()
    for heading, starts, pattern in _sections(lines):
        found = [entry for i in starts if (entry := _entry(lines, i, pattern, parameters))]
        entries += found
        if found and len(found) == len(starts):
            taken.update(range(heading, starts[0]))
    described: dict[str, str] = {}
    for entry in entries:
        taken.update(entry.lines)
        for name in entry.names:
            says_more = _words(entry.type) - _words(str(parameters[name])) - _FILLERS
            texts = described.get(name), entry.text, says_more and f"({entry.type})"
            described[name] = " ".join(text for text in texts if text)
    return _without(lines, taken), described


def _sections(lines: list[str]) -> Iterator[tuple[int, list[int], re.Pattern[str]]]:
    """Each list of parameters: its heading's line, the first line of each item, and their form."""
    for heading, line in enumerate(lines):
        if not _HEADING.fullmatch(line.strip()):
            continue
        is_numpy = _is_underlined(lines, heading)
        body = [i for i in range(heading + 1 + is_numpy, len(lines)) if lines[i].strip()]
        starts: list[int] = []
        for index in body:
            depth, margin = _indent(lines[index]), _indent(lines[body[0]])
            is_heading = lines[index].rstrip().endswith(":") and depth <= _indent(line)
            if depth < margin or _is_underlined(lines, index) or (is_heading and not is_numpy):
                break
            if depth == margin:
                starts.append(index)
        yield heading, starts, _NUMPY if is_numpy else _GOOGLE


def _entry(
    lines: list[str], start: int, pattern: re.Pattern[str], parameters: Mapping[str, object]
) -> _Entry | None:
    """The entry that starts at a line, with the lines that are indented under it."""
    match = pattern.fullmatch(lines[start].strip())
    if not match or not set(names := _WORD.findall(match["names"])) <= parameters.keys():
        return None
    end = start + 1
    for index in range(end, len(lines)):
        if lines[index].strip():
            if _indent(lines[index]) <= _indent(lines[start]):
                break
            end = index + 1
    text = inspect.cleandoc("\n".join([match["text"], *lines[start + 1 : end]]))
    return _Entry(names, (match["type"] or "").strip(), text, range(start, end))


def _without(lines: list[str], taken: set[int]) -> str:
    kept: list[str] = []
    for index, line in enumerate(lines):
        is_second_blank = index - 1 in taken and not line.strip() and not "".join(kept[-1:]).strip()
        if index not in taken and not is_second_blank:
            kept.append(line)
    return "\n".join(kept).strip()


def _is_underlined(lines: list[str], index: int) -> bool:
    return index + 1 < len(lines) and bool(_UNDERLINE.fullmatch(lines[index + 1].strip()))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))
