"""Cuts one message down to its most useful pieces, marking each gap with its lines."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Set
from itertools import chain

from longthread.context.entries import left_out
from longthread.context.excerpts.gaps import dots_for, joined
from longthread.context.excerpts.pieces import REACH, Piece, pieces_of, split, text_of
from longthread.context.excerpts.reuse import Focus
from longthread.context.excerpts.selection import Offer, Selection
from longthread.context.excerpts.titles import titles
from longthread.messages import Message, TokenCalculator
from longthread.text import terms, without_colour

# The worth of a token at either end of the text and in an error; of a word of the task; of a name.
_AT_EDGE, _IN_ERROR, _RELEVANT, _NEW_NAME = 0.01, 0.2, 0.025, 0.08
_HEAD_DECAY, _TAIL_DECAY = 8, 30
_FRAME_TOKENS = 20
_MARK_TOKENS = 7  # of a mark with its line numbers
_TITLE_SHARE = 0.5  # of the room, so that a guess about titles cannot crowd out the text
_CHOICE = 2  # times the room is split into pieces, so that there is something to choose from
_SAMPLE = 4_000  # characters, from which a text's characters per token are judged


def excerpt(message: Message, tokens: int, counter: TokenCalculator, focus: Focus) -> str:
    """At most `tokens` of a message's text; or if that is too few, only its id."""
    text, tokens = text_of(message), max(1, tokens)
    if len(text) < tokens * 8 and counter.count_tokens(text) <= tokens:
        return text
    pieces = _pieces(message, tokens, counter, focus)
    lines, dots = text.count("\n") + 1, dots_for(text)
    notice = "" if dots == "…" else f"; gaps are marked [{dots}]"

    def render(kept: Set[Piece]) -> str:
        if not kept:
            return left_out(message.id)
        shown = joined(text, (piece.span for piece in kept), numbered=True)
        shown = without_colour(shown) if message.role == "tool" else shown
        return f"[Excerpt of {message.id}, lines 1-{lines}{notice}]\n{shown}"

    selection = Selection(tokens - _FRAME_TOKENS, focus.weights, mark_tokens=_MARK_TOKENS)
    for end in (pieces[:1], pieces[-1:]):
        selection.take(end, within=tokens / 4)
    _take_titles(selection, text, counter)
    selection.fill(_offers(pieces, focus, tokens))
    return selection.written(render, counter.count_tokens, tokens)


def _pieces(message: Message, tokens: int, counter: TokenCalculator, focus: Focus) -> list[Piece]:
    """Enough pieces to fill the room, however long the text."""
    text = text_of(message)
    wanted = sorted(focus.weights, key=lambda key: (-focus.weights[key], key))
    if len(text) > REACH:
        width = _SAMPLE / max(1, counter.count_tokens(text[:_SAMPLE]))
        if (reach := int(tokens * width * _CHOICE)) > REACH:
            is_output = message.role == "tool"
            return split(text, counter, is_output=is_output, wanted=wanted, reach=reach)
    return pieces_of(message, counter, wanted)


def _take_titles(selection: Selection, text: str, counter: TokenCalculator) -> None:
    left = selection.room * _TITLE_SHARE
    for start, end in titles(text):
        title = Piece(text[start:end], counter, (start, end))
        title.tokens += _MARK_TOKENS
        if not (taken := selection.take([title], left)):
            return
        left -= taken


def _offers(pieces: list[Piece], focus: Focus, room: int) -> list[Offer]:
    """Both ends count, and errors, and words of the task in the measure that they are rare here."""
    words = [set(terms(piece.text)) for piece in pieces]
    holders = Counter(chain.from_iterable(words))
    common = {word for word, count in holders.items() if count > max(4, len(pieces) / 8)}
    rarity = {
        word: math.log(len(pieces) / holders[word]) / holders[word] ** 0.5
        for word in focus.terms & holders.keys()
    }
    relevance = [math.fsum(map(rarity.__getitem__, found & rarity.keys())) for found in words]
    offers, before, after = [], 0, sum(piece.tokens for piece in pieces)
    for index, piece in enumerate(pieces):
        after -= piece.tokens
        edge = 1 / (1 + _HEAD_DECAY * before / room) + 0.5 / (1 + _TAIL_DECAY * after / room)
        follows = max(relevance[max(0, index - 2) : index + 1]) / 2
        # Scaffolding, such as the empty nodes of a tree, repeats the words of the other lines.
        substance = min(1, 2 * len(words[index] - common) / (len(words[index]) or 1))
        worth = piece.tokens * (_AT_EDGE * edge * (0.2 + substance) + _IN_ERROR * piece.is_error)
        worth += _RELEVANT * max(relevance[index], follows)
        offers.append(Offer(piece, worth, piece.names, _NEW_NAME))
        before += piece.tokens
    return offers
