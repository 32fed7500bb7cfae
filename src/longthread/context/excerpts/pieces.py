"""Splits text into the pieces that an excerpt may keep, and links each to its heading."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import islice

from longthread.context.excerpts.gaps import Span
from longthread.context.excerpts.guesses import invisible_spans, is_noise
from longthread.context.signals import error_offsets, error_stems_in, offsets_of, reports_error
from longthread.encoding import to_json, well_formed
from longthread.messages import Message, TokenCalculator, ToolCall, calls_of
from longthread.messages.caches import MessageCache
from longthread.text import COLOUR, is_blank, without_colour

# Few texts have more characters per token, so this bounds a text's length without counting it.
MAX_CHARS_PER_TOKEN = 8
# Splitting is slow, so of a longer text only the ends are split, and the lines that report an error
# or have a wanted word.
SPLIT_LIMIT = 80_000
# Of that limit, the start of the text gets most.
_HEAD_SHARE = 3 / 4
# The end gets less, which leaves some for the lines between.
_TAIL_SHARE = 1 / 8
# Each wanted word costs a search of the whole text, so only the first few are looked for.
_MAX_WANTED_WORDS = 8
# A word may be on every line, so only its first matches count.
_MAX_MATCHES_PER_WORD = 50
# Errors matter more, so more of them count.
_MAX_ERROR_MATCHES = 1_000

# Short lines are joined up to this size, since a mark between them would cost as much as they do.
_MIN_PIECE_CHARS = 30
# Pieces grow by a character for so many of the text, so that a long text does not have too many.
_TEXT_CHARS_PER_PIECE_CHAR = 200
# They stop growing here, so that an excerpt can still keep one fact without its neighbours.
_MAX_PIECE_CHARS = 120
# A longer line is cut into several pieces, so that a part of it can be kept.
_LONG_LINE_CHARS = 320
# A cut looks this far back for the start of a colour code that it would split.
_MAX_COLOUR_CODE_CHARS = 48
# A line with wider cells is prose with commas, and no header of a table.
_MAX_HEADER_CELL_CHARS = 24
# This is the index of a piece that stands alone: no piece's index is next to it.
_NO_NEIGHBOURS = -2

_NO_DATA = re.compile(r"(?:[^\W\d]|[ ,|\t%#/-]|(?<=\w)\d)+(?<!,)\r?")
_WORD = re.compile(r"/?\w[\w.@-]{2,}\w", re.ASCII)
# A long line is best cut at an edge of a record of JSON or at an escaped line break, else before a
# key, else between phrases.
_SEGMENT = re.compile(
    r".{40,200}?(?:[}\]], ?(?=[{\[\"])|\[(?=\{)|\\n)|.{80,200}, ?(?=\"\w)"
    r"|.{80,240}(?:[.;,。；，]\s?|\s)|.{1,240}",
    re.DOTALL,
)
# A heading says what the lines under it are: a definition, a record or a section.
_HEADING = re.compile(
    r"[\s\d:]*(?:(?:export |public |pub |async )*(?:def|class|function|func|fn|interface) \w"
    r"|\"[^\"]*\": [{\[]$)|#{1,4} [A-Z]|_{3,} \w|Traceback \(|\+\+\+ "
)

_TEXTS: MessageCache[str] = MessageCache("text")
_PIECES: MessageCache[list[Piece]] = MessageCache("pieces")


class Piece:
    """A few lines that belong together, or a part of a long one.

    Attributes:
        span: Where it lies in the text that it was cut from.
        index: Its position among that text's pieces.
        names: The paths, ids, figures and symbols in it.
        parent: What it cannot be understood without: its table's header, its function's name.
    """

    __slots__ = ("index", "is_error", "is_noise", "names", "parent", "span", "text", "tokens")

    def __init__(
        self, text: str, counter: TokenCalculator, span: Span = (0, 0), index: int = _NO_NEIGHBOURS
    ) -> None:
        self.text = text
        self.tokens = counter.count_tokens(text) + 1
        self.names = names_in(text)
        self.span = span
        self.index = index
        self.parent: Piece | None = None
        self.is_error = self.is_noise = False


def names_in(text: str) -> frozenset[str]:
    """The words that cannot be guessed: all but plain words, and those too within a path."""
    return frozenset(
        [
            word.lstrip("/")
            for word in _WORD.findall(text.replace("\\n", " "))  # JSON escapes its line breaks.
            if not (word.isalpha() and (word.islower() or word.istitle()))
        ]
    )


def text_of(message: Message) -> str:
    """All that a message says, as it was said. Marks and `recall` number the lines of this."""
    if (text := _TEXTS.get(message)) is None:
        calls = (f"{call.name}: {call.raw or call.arguments}" for call in calls_of(message))
        text = _TEXTS.put(message, well_formed("\n".join(filter(None, [message.content, *calls]))))
    return text


def argument_texts(call: ToolCall) -> dict[str, str]:
    """Each argument of a call as text: a string as it is, and any other value as JSON."""
    if call.malformed:
        return {"": well_formed(call.raw or "")}
    return {
        key: well_formed(value) if isinstance(value, str) else to_json(value).decode()
        for key, value in call.args.items()
    }


def pieces_of(
    message: Message, counter: TokenCalculator, wanted: Iterable[str] = ()
) -> list[Piece]:
    if (pieces := _PIECES.get(message, counter.encoder)) is None:
        pieces = split(text_of(message), counter, is_output=message.role == "tool", wanted=wanted)
        _PIECES.put(message, pieces, counter.encoder)
    return pieces


def split(
    text: str,
    counter: TokenCalculator,
    *,
    is_output: bool,
    wanted: Iterable[str] = (),
    limit: int = SPLIT_LIMIT,
) -> list[Piece]:
    """A text's pieces, in order. In a tool's output, errors and likely noise are flagged."""
    size = min(_MAX_PIECE_CHARS, _MIN_PIECE_CHARS + len(text) // _TEXT_CHARS_PER_PIECE_CHAR)
    regions = _regions(text, wanted, limit)
    pieces = pieces_in(text, regions, counter, size, is_output=is_output)
    if is_output:
        stems = error_stems_in(without_colour(text))
        has_errors = len(text) > SPLIT_LIMIT or reports_error(text, stems)
        invisible = [edge for span in invisible_spans(text) for edge in span]
        for piece in pieces:
            is_invisible = bool(invisible and bisect(invisible, sum(piece.span) // 2) % 2)
            piece.is_noise = is_invisible or is_noise(piece.text)
            piece.is_error = has_errors and reports_error(piece.text, stems)
    return pieces


def pieces_in(
    text: str,
    regions: Iterable[Span],
    counter: TokenCalculator,
    size: int = _MIN_PIECE_CHARS,
    *,
    is_output: bool = False,
) -> list[Piece]:
    """The pieces of these parts of a text. Lines are joined up to `size` characters."""
    pieces: list[Piece] = []
    headings: list[tuple[float, Piece]] = []
    has_colour = is_output and "\x1b" in text
    for region in regions:
        for start, end, is_heading in _blocks(text, *region, size):
            block = without_colour(text[start:end]) if has_colour else text[start:end]
            indent = len(block) - len(block.lstrip())
            depth = indent - 0.5 if is_heading and _has_unindented_body(block) else indent
            while headings and headings[-1][0] >= depth:
                headings.pop()
            piece = Piece(block, counter, (start, end), len(pieces))
            piece.parent = headings[-1][1] if headings else None
            pieces.append(piece)
            if is_heading:
                headings.append((depth, piece))
    return pieces


def phrases(text: str, start: int, end: int, stops: re.Pattern[str]) -> Iterator[Span]:
    """The sentences that `stops` divides prose into, without white space. Long ones are cut."""
    cuts = (stop.end() for stop in stops.finditer(text, start, end))
    for cut in (*cuts, end):
        sentence = text[start:cut]
        if bare := sentence.strip():
            start += len(sentence) - len(sentence.lstrip())
            yield from _segments(text, start, start + len(bare))
        start = cut


def _segments(text: str, start: int, end: int) -> Iterator[Span]:
    """A short line whole, or a long one cut between phrases."""
    if end - start <= _LONG_LINE_CHARS:
        yield start, end
        return
    while segment := _SEGMENT.match(text, start, end):
        cut = _outside_colour(text, segment.end())
        if not segment[0].isspace():
            yield start, cut
        start = cut


def _outside_colour(text: str, cut: int) -> int:
    """The cut, moved on if it would leave half of a colour code on either side."""
    escape = text.rfind("\x1b", max(0, cut - _MAX_COLOUR_CODE_CHARS), cut)
    code = COLOUR.match(text, escape) if escape >= 0 else None
    return max(cut, code.end()) if code else cut


def _has_unindented_body(heading: str) -> bool:
    """Tables, sections and numbered listings do not indent what belongs to them."""
    bare = heading.lstrip()
    return bare[:1] in "#+|_0123456789" or _is_table_header(bare)


def _is_table_header(line: str) -> bool:
    separators = max(map(line.count, ",|\t"))
    return (
        separators >= 2
        and len(line) < min(_LONG_LINE_CHARS, separators * _MAX_HEADER_CELL_CHARS)
        and _NO_DATA.fullmatch(line) is not None
    )


def _regions(text: str, wanted: Iterable[str], limit: int) -> Iterator[Span]:
    if len(text) <= limit:
        yield 0, len(text)
        return
    offsets = [*error_offsets(text, _MAX_ERROR_MATCHES)]
    offsets += (
        at
        for word in islice(wanted, _MAX_WANTED_WORDS)
        for at in offsets_of(word, text, _MAX_MATCHES_PER_WORD)
    )
    head, tail = (0, int(limit * _HEAD_SHARE)), (len(text) - int(limit * _TAIL_SHARE), len(text))
    done = 0
    for start, end in sorted([head, tail, *((at, at) for at in offsets)]):
        start = max(
            done,
            start - _LONG_LINE_CHARS,
            text.rfind("\n", max(0, start - _LONG_LINE_CHARS), start) + 1,
        )
        line_end = text.find("\n", end, end + _LONG_LINE_CHARS)
        end = min(len(text), end + _LONG_LINE_CHARS) if line_end < 0 else line_end
        if start < end:
            done = _outside_colour(text, end)
            yield _outside_colour(text, start), done


def _blocks(text: str, start: int, end: int, size: int) -> Iterator[tuple[int, int, bool]]:
    """Join short lines up to a blank one or a heading, and cut long ones between phrases."""
    block: Span | None = None
    after_blank = True
    for line in text[start:end].split("\n"):
        stop, blank = start + len(line), is_blank(line)
        is_heading = not blank and bool(
            _HEADING.match(line, 0, _LONG_LINE_CHARS) or (after_blank and _is_table_header(line))
        )
        after_blank = blank
        if block and (blank or is_heading or stop - block[0] > size):
            yield *block, False
            block = None
        if is_heading or len(line) > _LONG_LINE_CHARS:
            for segment in _segments(text, start, stop):
                yield *segment, is_heading and segment[0] == start
        elif not blank:
            block = block[0] if block else start, stop
        start = stop + 1
    if block:
        yield *block, False
