"""Splits text into the pieces that an excerpt may keep, each knowing what gives it meaning."""

from __future__ import annotations

import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import islice

from longthread.context.excerpts.gaps import Span
from longthread.context.excerpts.noise import is_noise, unseen_spans
from longthread.context.signals import error_places, places_of, reports_error
from longthread.messages import Message, TokenCalculator, ToolCall, calls_of, to_json
from longthread.messages.caches import MessageCache
from longthread.text import COLOUR, is_blank, well_formed, without_colour

# Sizes are in characters. Short lines are joined into pieces, which are larger in a longer text.
_SMALLEST_PIECE, _LARGEST_PIECE = 30, 120
_LONG_LINE = 320  # a longer one is cut into several pieces
# Of a longer text only the ends are split, and the places that show an error or a wanted word.
REACH = 80_000
_MOST_PLACES = 50  # for each wanted word
_LONGEST_COLOUR = 48

_NO_DATA = re.compile(r"(?:[^\W\d]|[ ,|\t%#/-]|(?<=\w)\d)+(?<!,)\r?")
_WORD = re.compile(r"/?\w[\w.@-]{2,}\w", re.ASCII)
# A long line is best cut at an edge of a record of JSON or at an escaped line break, else before a
# key, else between phrases.
_SEGMENT = re.compile(
    r".{40,200}?(?:[}\]], ?(?=[{\[\"])|\[(?=\{)|\\n)|.{80,200}, ?(?=\"\w)"
    r"|.{80,240}(?:[.;,。；，]\s?|\s)|.{1,240}",
    re.DOTALL,
)
# A line that says what the lines under it are: a definition, a record or a section.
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
        names: The paths, ids, figures and symbols in it.
        parent: What it cannot be understood without: its table's header, its function's name.
    """

    __slots__ = ("index", "is_error", "is_noise", "names", "parent", "span", "text", "tokens")

    def __init__(
        self, text: str, counter: TokenCalculator, span: Span = (0, 0), index: int = -2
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
            for word in _WORD.findall(text.replace("\\n", " "))  # a line break within JSON
            if not (word.isalpha() and (word.islower() or word.istitle()))
        ]
    )


def text_of(message: Message) -> str:
    """All that a message says, as it was said. Marks and `recall` number the lines of this."""
    if (text := _TEXTS.get(message)) is None:
        calls = (f"{call.name}: {call.raw or call.arguments}" for call in calls_of(message))
        text = _TEXTS.put(message, well_formed("\n".join(filter(None, [message.content, *calls]))))
    return text


def written(call: ToolCall) -> dict[str, str]:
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
    reach: int = REACH,
) -> list[Piece]:
    """A text's pieces, in order. In a tool's output, errors and likely noise are told apart."""
    size = min(_LARGEST_PIECE, _SMALLEST_PIECE + len(text) // 200)
    regions = _regions(text, wanted, reach)
    pieces = pieces_in(text, regions, counter, size, is_output=is_output)
    if is_output:
        has_errors = len(text) > REACH or reports_error(text)
        unseen = [edge for span in unseen_spans(text) for edge in span]
        for piece in pieces:
            is_unseen = bool(unseen and bisect(unseen, sum(piece.span) // 2) % 2)
            piece.is_noise = is_unseen or is_noise(piece.text)
            piece.is_error = has_errors and reports_error(piece.text)
    return pieces


def pieces_in(
    text: str,
    regions: Iterable[Span],
    counter: TokenCalculator,
    size: int = _SMALLEST_PIECE,
    *,
    is_output: bool = False,
) -> list[Piece]:
    """The pieces of these parts of a text. Lines are joined up to `size` characters."""
    pieces: list[Piece] = []
    headings: list[tuple[float, Piece]] = []
    for region in regions:
        for start, end, is_heading in _blocks(text, *region, size):
            block = without_colour(text[start:end]) if is_output else text[start:end]
            indent = len(block) - len(block.lstrip())
            depth = indent - 0.5 if is_heading and _governs_its_level(block) else indent
            while headings and headings[-1][0] >= depth:
                headings.pop()
            piece = Piece(block, counter, (start, end), len(pieces))
            piece.parent = headings[-1][1] if headings else None
            pieces.append(piece)
            if is_heading:
                headings.append((depth, piece))
    return pieces


def phrases(text: str, start: int, end: int, stops: re.Pattern[str]) -> Iterator[Span]:
    """Prose cut where `stops` matches, and long sentences again, less the white space between."""
    cuts = (stop.end() for stop in stops.finditer(text, start, end))
    for cut in (*cuts, end):
        sentence = text[start:cut]
        if bare := sentence.strip():
            start += len(sentence) - len(sentence.lstrip())
            yield from _segments(text, start, start + len(bare))
        start = cut


def _segments(text: str, start: int, end: int) -> Iterator[Span]:
    """A long line cut between phrases; a short one whole."""
    if end - start <= _LONG_LINE:
        yield start, end
        return
    while segment := _SEGMENT.match(text, start, end):
        cut = _outside_colour(text, segment.end())
        if not segment[0].isspace():
            yield start, cut
        start = cut


def _outside_colour(text: str, cut: int) -> int:
    """The cut, moved on if it would leave half of a colour code on either side."""
    escape = text.rfind("\x1b", max(0, cut - _LONGEST_COLOUR), cut)
    code = COLOUR.match(text, escape) if escape >= 0 else None
    return max(cut, code.end()) if code else cut


def _governs_its_level(heading: str) -> bool:
    """Tables, sections and numbered listings do not indent what belongs to them."""
    bare = heading.lstrip()
    return bare[:1] in "#+|_0123456789" or _is_table_header(bare)


def _is_table_header(line: str) -> bool:
    separators = max(map(line.count, ",|\t"))
    return (
        separators >= 2
        and len(line) < min(_LONG_LINE, separators * 24)
        and _NO_DATA.fullmatch(line) is not None
    )


def _regions(text: str, wanted: Iterable[str], reach: int) -> Iterator[Span]:
    if len(text) <= reach:
        yield 0, len(text)
        return
    places = [*error_places(text, _MOST_PLACES * 20)]
    places += (place for word in islice(wanted, 8) for place in places_of(word, text, _MOST_PLACES))
    head, tail = (0, reach * 3 // 4), (len(text) - reach // 8, len(text))
    done = 0
    for start, end in sorted([head, tail, *((place, place) for place in places)]):
        start = max(
            done, start - _LONG_LINE, text.rfind("\n", max(0, start - _LONG_LINE), start) + 1
        )
        line_end = text.find("\n", end, end + _LONG_LINE)
        end = min(len(text), end + _LONG_LINE) if line_end < 0 else line_end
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
            _HEADING.match(line, 0, _LONG_LINE) or (after_blank and _is_table_header(line))
        )
        after_blank = blank
        if block and (blank or is_heading or stop - block[0] > size):
            yield *block, False
            block = None
        if is_heading or len(line) > _LONG_LINE:
            for segment in _segments(text, start, stop):
                yield *segment, is_heading and segment[0] == start
        elif not blank:
            block = block[0] if block else start, stop
        start = stop + 1
    if block:
        yield *block, False
