"""Checks a quotation against its original, by the manual's rules and with no library code."""

import itertools
import re

_COLOUR = re.compile(r"\x1b\[[\d;:]*m")


def plain(text: str) -> str:
    return _COLOUR.sub("", text)


def marks_in(shown: str, original: str) -> list[re.Match[str]]:
    """A mark's ellipsis is the shortest that follows no bracket in the original."""
    dots = next("…" * n for n in itertools.count(1) if f"[{'…' * n}" not in original)
    return list(re.finditer(rf"\[{dots}(?: (\d+)(?::(\d+))?-(\d+)(?::(\d+))?)?\]", shown))


def is_faithful(shown: str, original: str, *, is_result: bool = False) -> bool:
    """Whether putting something back for each mark gives the original.

    Where marks have numbers, it must be just what they name. A result may lack its colour codes.
    """
    marks = marks_in(shown, original)
    edges = [0, *(edge for mark in marks for edge in mark.span()), len(shown)]
    runs = [shown[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
    bare = plain if is_result else str
    if not marks or marks[0][1]:
        lines = original.split("\n")
        gaps = [_named(lines, mark) for mark in marks]
        whole = "".join(run + gap for run, gap in zip(runs, [*gaps, ""], strict=True))
        return bare(whole) == bare(original)
    original, position = bare(original), len(runs[0])
    for run in runs[1:-1]:
        if (position := original.find(run, position)) < 0:
            return False
        position += len(run)
    return original.startswith(runs[0]) and original[position:].endswith(runs[-1])


def _named(lines: list[str], mark: re.Match[str]) -> str:
    part = lines[int(mark[1]) - 1 : int(mark[3])]
    if mark[4]:
        part[-1] = part[-1][: int(mark[4])]
    return "\n".join(part)[int(mark[2] or 1) - 1 :]
