"""What a digest can say about one turn, and how it says it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Set

from longthread.context.digest.quotes import clipped, fenced, spoken
from longthread.context.excerpts.gaps import Span, joined
from longthread.context.excerpts.pieces import (
    Piece,
    phrases,
    pieces_in,
    pieces_of,
    split,
    text_of,
    written,
)
from longthread.context.excerpts.reuse import lines_in, recency, shown_weight
from longthread.context.excerpts.selection import Offer
from longthread.context.signals import DECISION, may_have_failed, states_rule
from longthread.context.turn import Turn
from longthread.messages import TokenCalculator, ToolCall, ToolMessage
from longthread.text import one_line, well_formed, without_colour

# Characters: of a step's argument, of one that is a single word, of the start of a user's message.
_VALUE, _WORD, _OPENING = 40, 100, 260
_MOST_VALUES, _MOST_TEXT, _MOST_SENTENCES, _NUMBERED_FROM = 5, 24_000, 60, 20
SENTENCE_END = re.compile(r"(?<=.{16}[.!?])\s+(?=[A-Z`])|(?<=[。！？])|\n+")
_SOURCE = re.compile(r"(?:\):|[;{]|= .*\))\n[\d\s:-]*\w")
_CODE = re.compile(r"```[^\n]*\n(.*?)(?:```|\Z)", re.DOTALL)

# Worth, before age is taken into account; a name that has just been used is worth 1.
_FIRST_SENTENCE, _LAST_SENTENCE = 0.25, 0.1
_DECISION, _ERROR, _USER_TOKEN = 0.5, 0.5, 0.02
_OUTPUT_TOKEN, _BESIDE_A_USED_NAME = 0.06, 2  # times that of a shown name
_AT_THE_TOP = 2
_OUTCOME, _SHORT_OUTPUT = 0.5, 120  # the last line of a short output says how it went


class Account:
    """A turn in pieces: what was said, code that was drafted, and each step."""

    def __init__(self, turn: Turn, counter: TokenCalculator) -> None:
        head, self.counter = turn.head, counter
        self.from_user = head.role == "user"
        self.steps = [Step(call, result, turn.id, counter) for call, result in turn.steps]
        self.label = Piece(f"{turn.id} {head.role}:" + " [attachment]" * len(head.media), counter)
        self._anchor = self.steps[0].line if self.steps else self.label
        self._text = text = well_formed(head.content)
        end = min(len(text), _MOST_TEXT)
        code = [] if self.from_user else list(_CODE.finditer(text, 0, end))
        edges = [0, *(edge for block in code for edge in block.span()), end]
        self._sentences = _sentences(text, zip(edges[::2], edges[1::2], strict=True), counter)
        drafts = pieces_in(text, (block.span(1) for block in code), counter)
        self._drafts = _quotable(drafts, self._anchor)
        matters = states_rule if self.from_user else DECISION.search
        self.standing = (
            [p for p in self._sentences if matters(p.text)] if matters(text[:end]) else []
        )

    @property
    def opening(self) -> list[Piece]:
        """The least of a user's message that says what it was about."""
        pieces, length = [self.label], 0
        for piece in self._sentences:
            if length < _OPENING:
                pieces.append(piece)
                length += len(piece.text)
        return pieces

    def offers(self, age: int) -> Iterator[Offer]:
        fresh = recency(age)
        for piece in self._sentences:
            worth = _USER_TOKEN * fresh**0.5 * piece.tokens * self.from_user
            worth += _FIRST_SENTENCE * fresh * (piece is self._sentences[0])
            worth += _LAST_SENTENCE * fresh * (piece is self._sentences[-1])
            worth += _DECISION * fresh**0.5 * (piece in self.standing)
            yield Offer(piece, worth, piece.names, anchor=self._anchor)
        yield from self._drafts

    def render(self, kept: Set[Piece]) -> Iterator[str]:
        pieces = (*self._sentences, *(offer.piece for offer in self._drafts))
        spans = [piece.span for piece in pieces if piece in kept]
        if spans or self.label in kept:
            yield spoken("assistant:" if self.steps else self.label.text, joined(self._text, spans))
        for step in self.steps:
            yield from step.render(kept)


class Step:
    """One call: its line, and the pieces of its arguments and result that may go under it."""

    def __init__(
        self, call: ToolCall, result: ToolMessage | None, id: str, counter: TokenCalculator
    ) -> None:
        self.name, self.result = one_line(well_formed(call.name), 64), result
        self.signature = call.name, call.arguments
        self.may_have_failed = result is None or may_have_failed(result)
        self._counter = counter
        self._shows_code = (
            result is not None and _SOURCE.search(result.content, 0, 2_000) is not None
        )
        self._start = f"{result.id if result else id} {self.name}("
        self._end = ")"
        if result is None or result.is_error:
            self._end += " → no result" if result is None else " → failed"
        values = written(call)
        self._briefs = _briefs(values)
        self._has_more = len(values) > len(self._briefs)
        self._is_lone = len(values) == 1
        self.line = Piece(self._line(self._briefs), counter)
        self._arguments = {
            key: (text, _quotable(split(text, counter, is_output=False), self.line))
            for key, text in values.items()
            if self._briefs.get(key) != text
        }
        self._output: list[Piece] = []
        # An argument that fits on the step's line takes the place of its short form there.
        self._inline: dict[str, Piece] = {}
        for key, (text, offers) in self._arguments.items():
            if key in self._briefs and len(offers) == 1 and text.isprintable():
                piece = self._inline[key] = offers[0].piece
                piece.tokens = max(1, piece.tokens - counter.count_tokens(self._briefs[key]) - 3)

    def offers(self, age: int, used: Set[str], *, with_output: bool) -> Iterator[Offer]:
        yield Offer(self.line, 0, self.line.names)
        for _, offers in self._arguments.values():
            yield from offers
        if self.result is None or not with_output:
            return
        self._output = pieces_of(self.result, self._counter)
        tokens = sum([piece.tokens for piece in self._output])
        weight, fresh = shown_weight(age, tokens, is_code=self._shows_code), recency(age)
        for piece in self._output:
            worth = weight * _OUTPUT_TOKEN * piece.tokens + _ERROR * fresh * piece.is_error
            if tokens <= _SHORT_OUTPUT and piece is self._output[-1]:
                worth += _OUTCOME * fresh
            unused = weight if used.isdisjoint(piece.names) else weight * _BESIDE_A_USED_NAME
            unused *= _AT_THE_TOP if piece.index < 2 else 1
            yield Offer(piece, worth, piece.names, unused, self.line)

    def render(self, kept: Set[Piece]) -> Iterator[str]:
        if self.line not in kept:
            return
        quotes = {
            key: joined(text, spans)
            for key, (text, offers) in self._arguments.items()
            if (spans := [offer.piece.span for offer in offers if offer.piece in kept])
        }
        inline = {key: quotes.pop(key) for key in self._inline if key in quotes}
        line, output = self._line(self._briefs | inline), self._quoted_output(kept)
        # An output of one line needs no fence, if it has nothing that could close its quotes.
        is_brief = output and len(self._output) == 1 and output.isprintable() and '"' not in output
        yield f'{line} → "{output}"' if is_brief else line
        yield from (fenced(quote, _name(key) or "arguments") for key, quote in quotes.items())
        if output and not is_brief:
            yield fenced(output)

    def _line(self, values: dict[str, str]) -> str:
        shown = []
        for key, value in values.items():
            # A lone command or path speaks for itself.
            is_clear = self._is_lone and (not key or not _is_word(value) or len(value) >= _VALUE)
            shown.append(value if is_clear else f"{_name(key)}={value}")
        return self._start + ", ".join(shown + ["[…]"] * self._has_more) + self._end

    def _quoted_output(self, kept: Set[Piece]) -> str:
        spans = [piece.span for piece in self._output if piece in kept]
        if not spans or self.result is None:
            return ""
        text = text_of(self.result)
        return without_colour(joined(text, spans, numbered=text.count("\n") >= _NUMBERED_FROM))


def _sentences(text: str, prose: Iterable[Span], counter: TokenCalculator) -> list[Piece]:
    """Of very many sentences: those at either end, and any rules and decisions between."""
    spans = [span for region in prose for span in phrases(text, *region, SENTENCE_END)]
    half = _MOST_SENTENCES // 2
    middle = spans[half:-half]
    if middle:
        standing = [(start, end) for start, end in middle if states_rule(text[start:end])]
        spans = [*spans[:half], *standing[:_MOST_SENTENCES], *spans[-half:]]
    return [Piece(text[slice(*span)], counter, span, index) for index, span in enumerate(spans)]


def _quotable(pieces: list[Piece], anchor: Piece) -> list[Offer]:
    """The agent's own code or arguments, which it may need again line for line."""
    return [Offer(piece, 0, piece.names | lines_in(piece.text), anchor=anchor) for piece in pieces]


def _briefs(values: dict[str, str]) -> dict[str, str]:
    """The values of a call, each cut short; of many, the longest."""
    longest = sorted(values, key=lambda key: len(values[key]))[-_MOST_VALUES:]
    return {
        key: clipped(text, _WORD if _is_word(text) else _VALUE)
        for key, text in values.items()
        if key in longest
    }


def _is_word(text: str) -> bool:
    return not any(mark in text for mark in " ,\n")


def _name(key: str) -> str:
    """An argument's name, such that it can follow a fence."""
    return one_line(well_formed(key), _VALUE).replace("`", "'")
