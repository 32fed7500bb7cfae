"""Splits text into the pieces that an excerpt may keep, each knowing what gives it meaning."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice
from operator import attrgetter

from longthread.context.excerpts.layout import readable
from longthread.context.excerpts.noise import cleaned, without_markup
from longthread.context.signals import error_places, places_of, reports_error
from longthread.messages import Message, TokenCalculator, ToolCall, calls_of
from longthread.text import well_formed

_SMALLEST_PIECE, _LARGEST_PIECE, _LONG_LINE = 30, 120, 320  # characters
# Of a longer text only the ends are split, and the places that show an error or a wanted word.
_LARGE, _HEAD, _TAIL, _MOST_PLACES = 80_000, 60_000, 10_000, 50

_NOISE_LINES = 3  # a longer stretch of noise is marked as a gap

_NO_DATA = re.compile(r"(?:[^\W\d]|[ ,|\t%#/-]|(?<=\w)\d)+(?<!,)")
_WORD = re.compile(r"/?\w[\w.@-]{2,}\w", re.ASCII)
_SEGMENT = re.compile(r".{80,240}(?:[.;,。；，]\s?|\s)|.{1,240}", re.DOTALL)
# A line that says what the lines under it are: a definition, a record, a table or a section.
_HEADING = re.compile(
    r"[\s\d:]*(?:(?:export |public |pub |async )*(?:def|class|function|func|fn|interface) \w"
    r"|(?:\".{0,80}\": |- )?(?:by \S+ )?\d+ (?:rows of \[|items)|- \"|\"[^\"]*\":(?: \"|$))"
    r"|#{1,4} [A-Z]|_{3,} \w|Traceback \(|\+\+\+ "
)


class Piece:
    """A few lines that belong together, or a part of a long one.

    Attributes:
        names: The paths, ids, figures and symbols in it.
        parent: What it cannot be understood without: its table's header, its function's name.
    """

    __slots__ = ("first", "index", "is_error", "last", "names", "parent", "text", "tokens")

    def __init__(
        self, text: str, counter: TokenCalculator, parent: Piece | None = None, index: int = -2
    ) -> None:
        self.text = text
        self.tokens = counter.count_tokens(text) + 1
        self.names = names_in(text)
        self.parent = parent
        self.index = index
        self.first = self.last = 0
        self.is_error = False


def names_in(text: str) -> frozenset[str]:
    """The words that cannot be guessed: all but plain words, and those too within a path."""
    return frozenset(
        [
            word.lstrip("/")
            for word in _WORD.findall(text)
            if not (word.isalpha() and (word.islower() or word.istitle()))
        ]
    )


def segments(line: str) -> list[str]:
    """A long line cut between phrases; a short one whole."""
    return _SEGMENT.findall(line) if len(line) > _LONG_LINE else [line]


def text_of(message: Message) -> str:
    """All that a message says, as excerpts and `recall` number its lines."""
    if "text" not in message.memo:
        said = readable(message.content) if message.role == "tool" else well_formed(message.content)
        calls = (f"{c.name}: {readable(c.raw or c.arguments)}" for c in calls_of(message))
        message.memo["text"] = "\n".join(filter(None, [said, *calls]))
    text: str = message.memo["text"]
    return text


def written(call: ToolCall) -> str:
    """A call's arguments as text; a lone string needs no key or quotes."""
    match list(call.args.values()):
        case [str() as only]:
            return well_formed(only)
        case _:
            return readable(call.arguments)


def pieces_of(
    message: Message, counter: TokenCalculator, wanted: Iterable[str] = ()
) -> list[Piece]:
    key = "pieces", counter.encoder
    if key not in message.memo:
        is_output = message.role == "tool"
        message.memo[key] = split(text_of(message), counter, is_output=is_output, wanted=wanted)
    pieces: list[Piece] = message.memo[key]
    return pieces


def split(
    text: str, counter: TokenCalculator, *, is_output: bool, wanted: Iterable[str] = ()
) -> list[Piece]:
    """A tool's output loses its noise on the way; anyone else's text is kept to the letter."""
    pieces: list[Piece] = []
    headings: list[tuple[float, Piece]] = []
    size = min(_LARGEST_PIECE, _SMALLEST_PIECE + len(text) // 200)
    has_errors = is_output and (len(text) > _LARGE or reports_error(text))
    for first, last, block, is_heading in _blocks(_lines(text, is_output, wanted), size):
        indent = len(block) - len(block.lstrip())
        depth = indent - 0.5 if is_heading and _governs_its_level(block) else indent
        while headings and headings[-1][0] >= depth:
            headings.pop()
        piece = Piece(block, counter, headings[-1][1] if headings else None, len(pieces))
        piece.first, piece.last = first, last
        piece.is_error = has_errors and reports_error(block)
        pieces.append(piece)
        if is_heading:
            headings.append((depth, piece))
    return pieces


def _governs_its_level(heading: str) -> bool:
    """Tables, sections and numbered listings do not indent what belongs to them."""
    bare = heading.lstrip()
    return bare[0] in "#+|_0123456789" or _is_table_header(bare)


def _is_table_header(line: str) -> bool:
    separators = max(map(line.count, ",|\t"))
    return (
        separators >= 2
        and len(line) < min(_LONG_LINE, separators * 24)
        and _NO_DATA.fullmatch(line) is not None
    )


def _lines(text: str, is_output: bool, wanted: Iterable[str]) -> Iterator[tuple[int, int, str]]:
    """The lines with their first and last numbers: a run of equal lines is one, with its count."""
    number, position = 1, 0
    for start, end in _regions(text, wanted):
        number += text.count("\n", position, start)
        region, position = text[start:end], end
        lines = (
            map(cleaned, without_markup(region).split("\n")) if is_output else region.split("\n")
        )
        for line, run in groupby(lines):
            count = len(list(run))
            if count > 2 and line:
                yield number, number + count - 1, f"{line} [×{count}]"
            else:
                yield from ((number + n, number + n, line) for n in range(min(count, 2)))
            number += count
        number -= 1


def _regions(text: str, wanted: Iterable[str]) -> Iterator[tuple[int, int]]:
    if len(text) <= _LARGE:
        yield 0, len(text)
        return
    places = [*error_places(text, _MOST_PLACES * 20)]
    places += (place for word in islice(wanted, 8) for place in places_of(word, text, _MOST_PLACES))
    spans = [(0, _HEAD), *((place, place) for place in places), (len(text) - _TAIL, len(text))]
    done = 0
    for start, end in sorted(spans):
        start = max(
            done, start - _LONG_LINE, text.rfind("\n", max(0, start - _LONG_LINE), start) + 1
        )
        line_end = text.find("\n", end, end + _LONG_LINE)
        end = min(len(text), end + _LONG_LINE) if line_end < 0 else line_end
        if start < end:
            yield start, end
            done = end + 1


def _blocks(
    lines: Iterable[tuple[int, int, str]], size: int
) -> Iterator[tuple[int, int, str, bool]]:
    """Join short lines up to a gap or a heading, and cut long ones between phrases."""
    block, first, last, after_gap = "", 0, 0, True
    for number, end, line in lines:
        is_blank = not line or line.isspace()
        is_heading = not is_blank and bool(
            _HEADING.match(line, 0, _LONG_LINE) or (after_gap and _is_table_header(line))
        )
        after_gap = is_blank
        if block and (
            is_blank or is_heading or number != last + 1 or len(block) + len(line) > size
        ):
            yield first, last, block, False
            block = ""
        if len(line) > _LONG_LINE:
            for index, segment in enumerate(segments(line)):
                yield number, end, segment, is_heading and not index
        elif is_heading:
            yield number, end, line, True
        elif not is_blank:
            block, first, last = (f"{block}\n{line}", first, end) if block else (line, number, end)
    if block:
        yield first, last, block, False


def joined(pieces: Iterable[Piece], gap: Callable[[Piece | None, Piece], str]) -> str:
    """Pieces of one text, in order. `gap` gives the line that marks what is missing before one."""
    parts: list[str] = []
    before: Piece | None = None
    for piece in sorted(pieces, key=attrgetter("index")):
        same_line = before is not None and before.last == piece.first
        follows = piece.index == (before.index + 1 if before else 0)
        if not follows or (before and piece.first - before.last > _NOISE_LINES):
            line_break = "\n" if before else ""
            parts.append(" … " if same_line else f"{line_break}{gap(before, piece)}\n")
        elif before and not same_line:
            parts.append("\n")
        parts.append(piece.text)
        before = piece
    return "".join(parts)
