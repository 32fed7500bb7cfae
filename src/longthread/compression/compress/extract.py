"""Shortens a text to its own best sentences or lines. Gaps have no ids, as nothing reads them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Set

from longthread.compression.compress.categories import Category, statement
from longthread.context.excerpts.gaps import joined
from longthread.context.excerpts.pieces import Piece, phrases, split
from longthread.context.excerpts.reuse import Focus
from longthread.context.excerpts.selection import Offer, Selection
from longthread.context.signals import reports_error
from longthread.messages import Message, TokenCalculator
from longthread.text import without_colour

_LONGEST_PROSE = 100_000  # characters
_SENTENCE_END = re.compile(r"[.!?] |[。！？\n]")
# The worth of a token at the very start of a text, and of a name that no kept piece has yet.
_AT_START, _NEW_NAME = 0.03, 0.08


class Extractor:
    """
    Attributes:
        critical: The pieces that state a preference, a decision or an error.
    """

    def __init__(self, message: Message, counter: TokenCalculator, focus: Focus) -> None:
        self._counter, self._focus = counter, focus
        self._text = text = message.content
        self._is_output = message.role == "tool"
        if self._is_output:
            self._pieces = split(text, counter, is_output=True)
            critical = [piece for piece in self._pieces if piece.is_error]
        else:
            is_prose = len(text) < _LONGEST_PROSE and "```" not in text
            self._pieces = (
                _sentences(text, counter) if is_prose else split(text, counter, is_output=False)
            )
            critical = _statements(self._pieces, message.role)
        self.critical = list({piece.text.strip(): piece for piece in critical}.values())

    def within(self, tokens: int) -> str:
        """At most `tokens` of the text, with as many of its critical pieces as fit."""
        selection = Selection(tokens, self._focus.weights)
        for piece in self.critical:
            selection.take([piece])
        selection.fill(self._offers())
        return selection.written(self._render, self._counter.count_tokens, tokens)

    def around_critical(self, tokens: int) -> str:
        """All the critical pieces, and others while there is room in `tokens`."""
        needed = self._counter.count_tokens(self.only_critical()) + len(self.critical)
        return self.within(max(tokens, needed, sum(piece.tokens for piece in self.critical)))

    def only_critical(self) -> str:
        return self._render(set(self.critical))

    def _offers(self) -> list[Offer]:
        count = len(self._pieces)
        return [
            Offer(p, p.tokens * _AT_START * (1 / (1 + n) + 0.5 / (count - n)), p.names, _NEW_NAME)
            for n, p in enumerate(self._pieces)
        ]

    def _render(self, kept: Set[Piece]) -> str:
        text = joined(self._text, (piece.span for piece in kept))
        return without_colour(text) if self._is_output else text


def _sentences(text: str, counter: TokenCalculator) -> list[Piece]:
    spans = enumerate(phrases(text, 0, len(text), _SENTENCE_END))
    return [Piece(text[slice(*span)], counter, span, index) for index, span in spans]


def _statements(pieces: Iterable[Piece], role: str) -> list[Piece]:
    """Of the pieces that only talk about trouble, one is enough."""
    found, has_trouble = [], False
    for piece in pieces:
        stated = statement(piece.text, role)
        if stated is Category.ERROR and not reports_error(piece.text):
            if has_trouble:
                continue
            has_trouble = True
        if stated:
            found.append(piece)
    return found
