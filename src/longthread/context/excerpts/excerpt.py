"""Cuts one message down to its most useful pieces, with a mark for each gap."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from itertools import chain, repeat

from longthread.context.entries import left_out
from longthread.context.excerpts.gaps import Span, dots_for, with_gaps
from longthread.context.excerpts.guesses import titles
from longthread.context.excerpts.pieces import (
    MAX_CHARS_PER_TOKEN,
    SPLIT_LIMIT,
    Piece,
    pieces_of,
    split,
    text_of,
)
from longthread.context.excerpts.reuse import Focus
from longthread.context.excerpts.selection import PLAIN_MARK_TOKENS, Candidate, Selection
from longthread.messages import Message, TokenCalculator
from longthread.text import terms, without_colour

# This is set aside for a heading such as `[Excerpt of ab123456, lines 1-900]`.
_HEADING_TOKENS = 20
# A mark with line numbers, such as `[… 12-40]`, takes about this much.
_NUMBERED_MARK_TOKENS = 7
# The first and the last piece are kept unless one would take more than this share of the room.
_MAX_END_SHARE = 1 / 4
# Titles get at most this share, so that a wrong guess about them cannot crowd out the text.
_MAX_TITLE_SHARE = 0.5
# Of a very long text, enough is split to fill the room this many times, so that there is a choice.
_SPLIT_FACTOR = 2
# The first characters of such a text show how many make a token, without counting it all.
_SAMPLE_CHARS = 4_000

# The worths are relative to a name that has just been used.
# This is the worth of a token at the start of the text, which usually says what the text is.
_START_TOKEN_WORTH = 0.01
# It falls this fast with each roomful of text before the token.
_START_DECAY = 8
# The end, which often says how things went, counts for this share of the start.
_END_FACTOR = 0.5
# Only the very end does, so its worth falls faster.
_END_DECAY = 30
# A token of an error message outranks nearly all else.
_ERROR_TOKEN_WORTH = 0.2
# This is the worth of a word of the request, for each unit of its rarity in the text.
_RELEVANT_WORD_WORTH = 0.025
# This many pieces after such a word are likely to be about it too.
_FOLLOWING_PIECES = 2
# They get this share of its worth.
_FOLLOWING_FACTOR = 0.5
# This is the worth of a name that nobody has used yet.
_NEW_NAME_WORTH = 0.08
# A word in more than this share of the pieces is boilerplate, like the empty nodes of a tree.
_BOILERPLATE_SHARE = 1 / 8
# In a short text, it must also be in more than this many.
_BOILERPLATE_MIN_PIECES = 4
# A piece gets full credit for its position if this share of its words is not boilerplate.
_FULL_CREDIT_SHARE = 0.5
# Each piece gets this much credit on top, so that position also orders the boilerplate.
_BASE_CREDIT = 0.2


def excerpt(message: Message, tokens: int, counter: TokenCalculator, focus: Focus) -> str:
    """At most `tokens` of a message's text, marked so that `recall` can fetch what is missing."""
    text, tokens = text_of(message), max(1, tokens)
    if len(text) < tokens * MAX_CHARS_PER_TOKEN and counter.count_tokens(text) <= tokens:
        return text
    pieces = _enough_pieces(message, tokens, counter, focus)
    return _RecallableExcerpt(message, text, pieces, counter, focus).within(tokens)


class Excerpt:
    """A message's text in pieces, which can be cut to any length. Each gap is a plain `[…]`."""

    _heading_tokens = 0
    _mark_tokens = PLAIN_MARK_TOKENS

    def __init__(
        self,
        message: Message,
        text: str,
        pieces: list[Piece],
        counter: TokenCalculator,
        focus: Focus,
    ) -> None:
        self._message, self._text, self._pieces = message, text, pieces
        self._counter, self._focus = counter, focus

    def within(self, tokens: int, first: Iterable[Piece] = ()) -> str:
        """At most `tokens` of the text: the `first` pieces, its ends, titles, then the best."""
        room = tokens - self._heading_tokens
        selection = Selection(room, self._focus.weights, mark_tokens=self._mark_tokens)
        for piece in first:
            selection.take([piece])
        for end in (self._pieces[:1], self._pieces[-1:]):
            selection.take(end, within=tokens * _MAX_END_SHARE)
        self._take_titles(selection)
        selection.fill(self._candidates(max(1, tokens)))
        return selection.rendered(self.render, self._counter.count_tokens, tokens)

    def render(self, kept: Set[Piece]) -> str:
        return self._with_gaps(kept, numbered=False)

    def _candidates(self, room: int) -> list[Candidate]:
        """A piece gains by being near an end, by an error, by its names and by its words."""
        candidates, before, after = [], 0, sum([piece.tokens for piece in self._pieces])
        for piece, (credit, bonus) in zip(self._pieces, self._word_ratings(), strict=True):
            after -= piece.tokens
            position = 1 / (1 + _START_DECAY * before / room)
            position += _END_FACTOR / (1 + _END_DECAY * after / room)
            worth = _START_TOKEN_WORTH * position * credit + _ERROR_TOKEN_WORTH * piece.is_error
            worth = worth * piece.tokens + bonus
            candidates.append(Candidate(piece, worth, piece.names, _NEW_NAME_WORTH))
            before += piece.tokens
        return candidates

    def _word_ratings(self) -> Iterable[tuple[float, float]]:
        return repeat((1, 0), len(self._pieces))

    def _titles(self) -> list[Span]:
        return []

    def _with_gaps(self, kept: Set[Piece], *, numbered: bool) -> str:
        shown = with_gaps(self._text, (piece.span for piece in kept), numbered=numbered)
        return without_colour(shown) if self._message.role == "tool" else shown

    def _take_titles(self, selection: Selection) -> None:
        left = selection.room * _MAX_TITLE_SHARE
        for start, end in self._titles():
            title = Piece(self._text[start:end], self._counter, (start, end))
            title.tokens += _NUMBERED_MARK_TOKENS
            if not (taken := selection.take([title], left)):
                return
            left -= taken


class _RecallableExcerpt(Excerpt):
    """An excerpt for a view. Its heading gives the message's id, and its marks the missing lines.

    It also favours titles and the words of the current request. Finding those is worth the time
    for a new message, but would slow `compress` by a quarter.
    """

    _heading_tokens = _HEADING_TOKENS
    _mark_tokens = _NUMBERED_MARK_TOKENS

    def render(self, kept: Set[Piece]) -> str:
        if not kept:
            return left_out(self._message.id)
        lines, dots = self._text.count("\n") + 1, dots_for(self._text)
        notice = "" if dots == "…" else f"; gaps are marked [{dots}]"
        heading = f"[Excerpt of {self._message.id}, lines 1-{lines}{notice}]"
        return f"{heading}\n{self._with_gaps(kept, numbered=True)}"

    def _word_ratings(self) -> Iterable[tuple[float, float]]:
        return _rate_words(self._pieces, self._focus)

    def _titles(self) -> list[Span]:
        return titles(self._text)


def _enough_pieces(
    message: Message, tokens: int, counter: TokenCalculator, focus: Focus
) -> list[Piece]:
    """Enough pieces to fill the room, however long the text."""
    text = text_of(message)
    wanted = sorted(focus.weights, key=lambda key: (-focus.weights[key], key))
    if len(text) > SPLIT_LIMIT:
        chars_per_token = _SAMPLE_CHARS / max(1, counter.count_tokens(text[:_SAMPLE_CHARS]))
        if (limit := int(tokens * chars_per_token * _SPLIT_FACTOR)) > SPLIT_LIMIT:
            is_output = message.role == "tool"
            return split(text, counter, is_output=is_output, wanted=wanted, limit=limit)
    return pieces_of(message, counter, wanted)


def _rate_words(pieces: list[Piece], focus: Focus) -> Iterator[tuple[float, float]]:
    """Each piece's credit, which boilerplate lowers, and its bonus for the request's words."""
    words = [set(terms(piece.text)) for piece in pieces]
    counts = Counter(chain.from_iterable(words))
    most = max(_BOILERPLATE_MIN_PIECES, len(pieces) * _BOILERPLATE_SHARE)
    boilerplate = {word for word, count in counts.items() if count > most}
    rarity = {
        word: math.log(len(pieces) / counts[word]) / counts[word] ** 0.5
        for word in focus.terms & counts.keys()
    }
    relevance = [math.fsum(map(rarity.__getitem__, found & rarity.keys())) for found in words]
    for index, found in enumerate(words):
        own_share = len(found - boilerplate) / (len(found) or 1)
        credit = _BASE_CREDIT + min(1, own_share / _FULL_CREDIT_SHARE)
        nearby = max(relevance[max(0, index - _FOLLOWING_PIECES) : index + 1]) * _FOLLOWING_FACTOR
        yield credit, _RELEVANT_WORD_WORTH * max(relevance[index], nearby)
