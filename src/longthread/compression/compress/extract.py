"""Shortens a message with the engine's excerpts, putting its critical sentences or lines first."""

from __future__ import annotations

import re
from collections.abc import Iterable

from longthread.compression.compress.categories import Category, statement
from longthread.context.excerpts.excerpt import Excerpt
from longthread.context.excerpts.pieces import Piece, phrases, split
from longthread.context.excerpts.reuse import Focus
from longthread.context.signals import reports_error
from longthread.messages import Message, TokenCalculator

# A longer text is split by lines, which has a bound on the time that it takes.
_MAX_PROSE_CHARS = 100_000
_SENTENCE_END = re.compile(r"[.!?] |[。！？\n]")


class Extract(Excerpt):
    """An excerpt of a message's own text. Its marks name no lines, as nothing can recall them.

    Attributes:
        critical: The pieces that state a preference, a decision or an error.
    """

    def __init__(self, message: Message, counter: TokenCalculator, focus: Focus) -> None:
        pieces = _pieces(message, counter)
        super().__init__(message, message.content, pieces, counter, focus)
        critical = _critical(pieces, message.role)
        self.critical = list({piece.text.strip(): piece for piece in critical}.values())

    def critical_first(self, tokens: int) -> str:
        """At most `tokens` of the text, with as many of its critical pieces as fit."""
        return self.within(tokens, first=self.critical)

    def all_critical(self, tokens: int) -> str:
        """All the critical pieces, and others while there is room in `tokens`."""
        needed = self._counter.count_tokens(self.only_critical()) + len(self.critical)
        return self.critical_first(max(tokens, needed, sum(p.tokens for p in self.critical)))

    def only_critical(self) -> str:
        return self.render(set(self.critical))


def _pieces(message: Message, counter: TokenCalculator) -> list[Piece]:
    """Prose is split into sentences, so that a statement is kept whole."""
    text, is_output = message.content, message.role == "tool"
    if is_output or len(text) >= _MAX_PROSE_CHARS or "```" in text:
        return split(text, counter, is_output=is_output)
    spans = enumerate(phrases(text, 0, len(text), _SENTENCE_END))
    return [Piece(text[slice(*span)], counter, span, index) for index, span in spans]


def _critical(pieces: Iterable[Piece], role: str) -> list[Piece]:
    """Of the pieces that only talk about trouble, and quote no error, the first is enough."""
    if role == "tool":
        return [piece for piece in pieces if piece.is_error]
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
