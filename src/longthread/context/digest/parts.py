"""Splits a turn into the pieces that a digest may keep, rates them, and renders those it keeps."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Set

from longthread.context.digest.quotes import clipped, fenced, labelled
from longthread.context.excerpts.gaps import Span, with_gaps
from longthread.context.excerpts.pieces import (
    Piece,
    argument_texts,
    phrases,
    pieces_in,
    pieces_of,
    split,
    text_of,
)
from longthread.context.excerpts.reuse import lines_in, recency, weight_if_only_seen
from longthread.context.excerpts.selection import Candidate
from longthread.context.signals import DECISION, may_have_failed, states_rule
from longthread.context.turn import Turn
from longthread.encoding import well_formed
from longthread.messages import TokenCalculator, ToolCall, ToolMessage
from longthread.text import one_line, without_colour

# A call's line shows this much of each argument, which is enough to recognise the call.
_ARGUMENT_CHARS = 40
# A single word, such as a path or a URL, is of no use when cut, so it may be longer.
_WORD_ARGUMENT_CHARS = 100
# The line shows this many arguments at most, so that it stays a line.
_MAX_ARGUMENTS = 5
# Providers allow no longer name for a tool.
_MAX_TOOL_NAME_CHARS = 64
# When an argument replaces its short form, about this many tokens of mark go too.
_CUT_MARK_TOKENS = 3
# This much of the start of a user's message usually says what it was about.
_OPENING_CHARS = 260
# Only this much of a message's own text is split, which bounds the time that it takes.
_MAX_TEXT_CHARS = 24_000
# For the same reason only this many of its sentences are candidates, besides its rules.
_MAX_SENTENCES = 60
# The gaps in a result of this many lines get line numbers; a shorter one can be recalled whole.
_MIN_NUMBERED_LINES = 20
# The start of a result is enough to guess whether it is source code.
_CODE_SAMPLE_CHARS = 2_000

# The worths are relative to a name that has just been used, and fall with the age of their turn.
# They were tuned on recorded agent runs, as docs/benchmarks.md describes.
# A message's first sentence tends to give its finding.
_FIRST_SENTENCE_WORTH = 0.25
# Its last sentence tends to give what comes next.
_LAST_SENTENCE_WORTH = 0.1
# A sentence that states a rule or a decision holds beyond its turn.
_RULE_WORTH = 0.5
# Every token that the user wrote is worth something.
_USER_TOKEN_WORTH = 0.02
# Rules and the user's words age more slowly than the rest: with this power of their recency.
_SLOW_DECAY = 0.5
# A line that reports an error says why the work took its course.
_ERROR_WORTH = 0.5
# The last line of a short result says how the call went.
_OUTCOME_WORTH = 0.5
# A result counts as short up to this size.
_SHORT_RESULT_TOKENS = 120
# Any token of a result is worth this share of a name in it.
_RESULT_TOKEN_FACTOR = 0.06
# A name is likelier to be needed if it is beside one that has been used.
_BESIDE_USED_NAME_FACTOR = 2
# So is a name at the top of a result.
_TOP_OF_RESULT_FACTOR = 2
# The top is this many pieces.
_TOP_PIECES = 2

SENTENCE_END = re.compile(r"(?<=.{16}[.!?])\s+(?=[A-Z`])|(?<=[。！？])|\n+")
_SOURCE_CODE = re.compile(r"(?:\):|[;{]|= .*\))\n[\d\s:-]*\w")
_CODE_BLOCK = re.compile(r"```[^\n]*\n(.*?)(?:```|\Z)", re.DOTALL)


class TurnParts:
    """A turn in pieces: its sentences, the code blocks that the model wrote, and its calls.

    Attributes:
        label: The line that gives the turn's id and role.
        rules: The sentences that state a rule or a decision.
    """

    def __init__(self, turn: Turn, counter: TokenCalculator) -> None:
        head, self.counter = turn.head, counter
        self.from_user = head.role == "user"
        self.calls = [
            CallParts(call, result, turn.id, counter) for call, result in turn.calls_and_results
        ]
        self.label = Piece(f"{turn.id} {head.role}:" + " [attachment]" * len(head.media), counter)
        self._first_line = self.calls[0].line if self.calls else self.label
        self._text = text = well_formed(head.content)
        end = min(len(text), _MAX_TEXT_CHARS)
        code = [] if self.from_user else list(_CODE_BLOCK.finditer(text, 0, end))
        edges = [0, *(edge for block in code for edge in block.span()), end]
        self._sentences = _sentences(text, zip(edges[::2], edges[1::2], strict=True), counter)
        code_pieces = pieces_in(text, (block.span(1) for block in code), counter)
        self._code = _quotable(code_pieces, self._first_line)
        is_rule = states_rule if self.from_user else DECISION.search
        self.rules = [p for p in self._sentences if is_rule(p.text)] if is_rule(text[:end]) else []

    @property
    def opening(self) -> list[Piece]:
        """The least of a user's message that says what it was about."""
        pieces, length = [self.label], 0
        for piece in self._sentences:
            if length < _OPENING_CHARS:
                pieces.append(piece)
                length += len(piece.text)
        return pieces

    def candidates(self, age: int) -> Iterator[Candidate]:
        fresh = recency(age)
        for piece in self._sentences:
            worth = _USER_TOKEN_WORTH * fresh**_SLOW_DECAY * piece.tokens * self.from_user
            worth += _FIRST_SENTENCE_WORTH * fresh * (piece is self._sentences[0])
            worth += _LAST_SENTENCE_WORTH * fresh * (piece is self._sentences[-1])
            worth += _RULE_WORTH * fresh**_SLOW_DECAY * (piece in self.rules)
            yield Candidate(piece, worth, piece.names, label=self._first_line)
        yield from self._code

    def render(self, kept: Set[Piece]) -> Iterator[str]:
        pieces = (*self._sentences, *(candidate.piece for candidate in self._code))
        spans = [piece.span for piece in pieces if piece in kept]
        if spans or self.label in kept:
            label = "assistant:" if self.calls else self.label.text
            yield labelled(label, with_gaps(self._text, spans))
        for call in self.calls:
            yield from call.render(kept)


class CallParts:
    """One call in pieces: a line that names it, and the arguments and result to quote under it.

    Attributes:
        line: Such as `ab123456 read(path=cart.py)`, with long arguments cut short.
        signature: What another call has in common with this one if it repeats it.
    """

    def __init__(
        self, call: ToolCall, result: ToolMessage | None, id: str, counter: TokenCalculator
    ) -> None:
        self.name, self.result = one_line(well_formed(call.name), _MAX_TOOL_NAME_CHARS), result
        self.signature = call.name, call.arguments
        self.may_have_failed = result is None or may_have_failed(result)
        self._counter = counter
        self._shows_code = (
            result is not None
            and _SOURCE_CODE.search(result.content, 0, _CODE_SAMPLE_CHARS) is not None
        )
        self._start = f"{result.id if result else id} {self.name}("
        self._end = ")"
        if result is None or result.is_error:
            self._end += " → no result" if result is None else " → failed"
        values = argument_texts(call)
        self._short_values = _short_values(values)
        self._has_more = len(values) > len(self._short_values)
        self._has_one_argument = len(values) == 1
        self.line = Piece(self._line(self._short_values), counter)
        self._arguments = {
            key: (text, _quotable(split(text, counter, is_output=False), self.line))
            for key, text in values.items()
            if self._short_values.get(key) != text
        }
        self._output: list[Piece] = []
        # An argument that fits on the call's line takes the place of its short form there.
        self._inline: dict[str, Piece] = {}
        for key, (text, candidates) in self._arguments.items():
            if key in self._short_values and len(candidates) == 1 and text.isprintable():
                piece = self._inline[key] = candidates[0].piece
                saved = counter.count_tokens(self._short_values[key]) + _CUT_MARK_TOKENS
                piece.tokens = max(1, piece.tokens - saved)

    def candidates(self, age: int, used: Set[str], *, with_output: bool) -> Iterator[Candidate]:
        yield Candidate(self.line, 0, self.line.names)
        for _, candidates in self._arguments.values():
            yield from candidates
        if self.result is None or not with_output:
            return
        self._output = pieces_of(self.result, self._counter)
        tokens = sum([piece.tokens for piece in self._output])
        weight, fresh = weight_if_only_seen(age, tokens, is_code=self._shows_code), recency(age)
        for piece in self._output:
            worth = weight * _RESULT_TOKEN_FACTOR * piece.tokens
            worth += _ERROR_WORTH * fresh * piece.is_error
            if tokens <= _SHORT_RESULT_TOKENS and piece is self._output[-1]:
                worth += _OUTCOME_WORTH * fresh
            name_weight = weight * (1 if used.isdisjoint(piece.names) else _BESIDE_USED_NAME_FACTOR)
            name_weight *= _TOP_OF_RESULT_FACTOR if piece.index < _TOP_PIECES else 1
            yield Candidate(piece, worth, piece.names, name_weight, self.line)

    def render(self, kept: Set[Piece]) -> Iterator[str]:
        if self.line not in kept:
            return
        quotes = {
            key: with_gaps(text, spans)
            for key, (text, candidates) in self._arguments.items()
            if (spans := [c.piece.span for c in candidates if c.piece in kept])
        }
        inline = {key: quotes.pop(key) for key in self._inline if key in quotes}
        line, output = self._line(self._short_values | inline), self._quoted_output(kept)
        # An output of one line needs no fence, if it has nothing that could close its quotes.
        is_brief = output and len(self._output) == 1 and output.isprintable() and '"' not in output
        yield f'{line} → "{output}"' if is_brief else line
        yield from (fenced(quote, _name(key) or "arguments") for key, quote in quotes.items())
        if output and not is_brief:
            yield fenced(output)

    def _line(self, values: dict[str, str]) -> str:
        shown = []
        for key, value in values.items():
            # A command or a path that is the only argument needs no name.
            is_clear = self._has_one_argument and (
                not key or not _is_word(value) or len(value) >= _ARGUMENT_CHARS
            )
            shown.append(value if is_clear else f"{_name(key)}={value}")
        return self._start + ", ".join(shown + ["[…]"] * self._has_more) + self._end

    def _quoted_output(self, kept: Set[Piece]) -> str:
        spans = [piece.span for piece in self._output if piece in kept]
        if not spans or self.result is None:
            return ""
        text = text_of(self.result)
        is_long = text.count("\n") >= _MIN_NUMBERED_LINES
        return without_colour(with_gaps(text, spans, numbered=is_long))


def _sentences(text: str, prose: Iterable[Span], counter: TokenCalculator) -> list[Piece]:
    """The sentences; or of very many, those at either end and any rules and decisions between."""
    spans = [span for region in prose for span in phrases(text, *region, SENTENCE_END)]
    half = _MAX_SENTENCES // 2
    middle = spans[half:-half]
    if middle:
        rules = [(start, end) for start, end in middle if states_rule(text[start:end])]
        spans = [*spans[:half], *rules[:_MAX_SENTENCES], *spans[-half:]]
    return [Piece(text[slice(*span)], counter, span, index) for index, span in enumerate(spans)]


def _quotable(pieces: list[Piece], label: Piece) -> list[Candidate]:
    """The agent's own code or arguments, which it may need again line for line."""
    return [
        Candidate(piece, 0, piece.names | lines_in(piece.text), label=label) for piece in pieces
    ]


def _short_values(values: dict[str, str]) -> dict[str, str]:
    """The arguments of a call, each cut short. Of many, only the longest are given."""
    longest = sorted(values, key=lambda key: len(values[key]))[-_MAX_ARGUMENTS:]
    return {
        key: clipped(text, _WORD_ARGUMENT_CHARS if _is_word(text) else _ARGUMENT_CHARS)
        for key, text in values.items()
        if key in longest
    }


def _is_word(text: str) -> bool:
    return not any(mark in text for mark in " ,\n")


def _name(key: str) -> str:
    """An argument's name, such that it can follow a fence."""
    return one_line(well_formed(key), _ARGUMENT_CHARS).replace("`", "'")
