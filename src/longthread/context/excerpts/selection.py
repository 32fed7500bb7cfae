"""Chooses the pieces that say most per token, counting nothing twice."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterable, Mapping, Set

from msgspec import Struct

from longthread.context.excerpts.pieces import Piece

_GAP_TOKENS = 5  # the price of standing apart from a neighbour: a mark, and the reader's effort
_REPEAT = 0.05  # what a piece is still worth once the same text has been kept elsewhere
_NOISE = 0.001  # what looks like noise gets only the room that nothing else wants
_BRIDGE_TOKENS = 10  # a gap this small is closed, so that code stays in one piece
_NEAR_ENOUGH = 0.9


class Offer(Struct, gc=False):
    """A piece, and what keeping it is worth.

    Attributes:
        worth: Its value apart from its keys.
        keys: The names and lines that it would cover. Each counts for the first piece that has it.
        unused: The value of each key that has no weight of its own.
        anchor: What must be kept with it besides its parents, such as the line of its step.
    """

    piece: Piece
    worth: float
    keys: Set[str]
    unused: float = 0.0
    anchor: Piece | None = None


class Selection:
    """
    Attributes:
        kept: The pieces so far, the most needed first; each comes after what it depends on.
        room: The tokens left.
    """

    def __init__(
        self,
        room: int,
        weights: Mapping[str, float],
        covered: Iterable[str] = (),
        *,
        mark_tokens: float = _GAP_TOKENS / 2,
    ) -> None:
        self._mark_tokens = mark_tokens
        self.room: float = room
        self.kept: dict[Piece, None] = {}
        self._weights = weights
        self._covered = set(covered)
        self._texts: set[str] = set()

    def take(self, pieces: Iterable[Piece], within: float = math.inf) -> float:
        """Keep these pieces if they all fit, and return the tokens that this took."""
        new = [piece for piece in pieces if piece not in self.kept]
        cost = sum(piece.tokens for piece in new)
        if cost > min(self.room, within):
            return 0
        self.room -= cost
        for piece in new:
            self.kept[piece] = None
            self._texts.add(piece.text)
            self._covered.update(piece.names)
        return cost

    def fill(self, offers: list[Offer], least: float = 0.0) -> None:
        """Take the best offers while a token buys `least`. Neighbours must be listed together."""
        values = enumerate(map(self._value, offers))
        heap = [
            (-density, place)
            for place, value in values
            if (density := value / (offers[place].piece.tokens + _GAP_TOKENS)) >= least
        ]
        heapq.heapify(heap)
        # Values only fall, so an offer is assessed again only when it reaches the top.
        while heap and self.room > _GAP_TOKENS * 2:
            _, place = heapq.heappop(heap)
            offer = offers[place]
            if offer.piece.tokens > self.room or offer.piece in self.kept:
                continue
            needed = self._needed(offer)
            neighbours = [n for n in (place - 1, place + 1) if _adjoins(offers, n, offer.piece)]
            gaps = (1 - sum(offers[n].piece in self.kept for n in neighbours)) * _GAP_TOKENS
            cost = max(1, gaps + sum(piece.tokens for piece in needed))
            density = self._value(offer) / cost
            if gaps < 0 and cost <= _BRIDGE_TOKENS:
                density = math.inf
            if density < least:
                continue
            if heap and density < -heap[0][0] * _NEAR_ENOUGH:
                heapq.heappush(heap, (-density, place))
            elif self.take(needed):
                self.room -= gaps / _GAP_TOKENS * self._mark_tokens
                self._covered.update(offer.keys)
                for neighbour in neighbours:  # it has just become cheaper
                    heapq.heappush(heap, (-density, neighbour))

    def written(
        self, render: Callable[[Set[Piece]], str], count: Callable[[str], int], room: int
    ) -> str:
        """The kept pieces as text. Costs were estimates, so the last may have to go again."""
        while (excess := count(text := render(self.kept.keys())) - room) > 0 and self.kept:
            while excess > 0 and self.kept:
                excess -= self.kept.popitem()[0].tokens
        return text

    def _value(self, offer: Offer) -> float:
        worth = offer.worth * _REPEAT if offer.piece.text in self._texts else offer.worth
        if keys := offer.keys - self._covered:
            weight_of, unused = self._weights.get, offer.unused
            # An exact sum, so that the order of a set cannot change a choice.
            worth += math.fsum([weight_of(key, unused) for key in keys])
        return worth * _NOISE if offer.piece.is_noise else worth

    def _needed(self, offer: Offer) -> list[Piece]:
        needed = [offer.piece]
        while (parent := needed[-1].parent) and parent not in self.kept:
            needed.append(parent)
        if offer.anchor and offer.anchor not in self.kept:
            needed.append(offer.anchor)
        return needed[::-1]


def _adjoins(offers: list[Offer], place: int, piece: Piece) -> bool:
    return 0 <= place < len(offers) and abs(offers[place].piece.index - piece.index) == 1
