"""Chooses the pieces that say most per token, counting nothing twice."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterable, Mapping, Set

from msgspec import Struct

from longthread.context.excerpts.pieces import Piece

# A gap beside a piece is priced at this many tokens, for its mark and the reader's effort.
_GAP_TOKENS = 5
# A plain mark itself takes about half of that.
PLAIN_MARK_TOKENS = _GAP_TOKENS / 2
# A piece keeps this share of its worth once the same text has been kept elsewhere.
_REPEAT_FACTOR = 0.05
# What looks like noise keeps so little that it gets only the room that nothing else wants.
_NOISE_FACTOR = 0.001
# A gap this small is closed, so that code is shown unbroken.
_MAX_CLOSED_GAP_TOKENS = 10
# A candidate this close to the next best is taken at once, which saves sorting it in again.
_NEAR_ENOUGH = 0.9


class Candidate(Struct, gc=False):
    """A piece, and what keeping it is worth.

    Attributes:
        worth: Its value apart from its keys.
        keys: The names and lines that it would cover. Each counts for the first piece that has it.
        default_weight: The value of each key that has no weight of its own.
        label: What must be kept with it besides its parents, such as the line that names its call.
    """

    piece: Piece
    worth: float
    keys: Set[str]
    default_weight: float = 0.0
    label: Piece | None = None


class Selection:
    """The pieces that have been chosen for a room of some tokens.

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
        mark_tokens: float = PLAIN_MARK_TOKENS,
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

    def fill(self, candidates: list[Candidate], min_density: float = 0.0) -> None:
        """Take the best candidates by value per token, down to `min_density`.

        Pieces that are neighbours in their text must be neighbours in the list.
        """
        values = enumerate(map(self._value, candidates))
        heap = [
            (-density, index)
            for index, value in values
            if (density := value / (candidates[index].piece.tokens + _GAP_TOKENS)) >= min_density
        ]
        heapq.heapify(heap)
        # Values only fall, so a candidate is assessed again only when it reaches the top.
        while heap and self.room > _GAP_TOKENS * 2:
            _, index = heapq.heappop(heap)
            candidate = candidates[index]
            if candidate.piece.tokens > self.room or candidate.piece in self.kept:
                continue
            needed = self._needed(candidate)
            neighbours = [
                n for n in (index - 1, index + 1) if _adjoins(candidates, n, candidate.piece)
            ]
            gaps = (1 - sum(candidates[n].piece in self.kept for n in neighbours)) * _GAP_TOKENS
            cost = max(1, gaps + sum(piece.tokens for piece in needed))
            density = self._value(candidate) / cost
            if gaps < 0 and cost <= _MAX_CLOSED_GAP_TOKENS:
                density = math.inf
            if density < min_density:
                continue
            if heap and density < -heap[0][0] * _NEAR_ENOUGH:
                heapq.heappush(heap, (-density, index))
            elif self.take(needed):
                self.room -= gaps / _GAP_TOKENS * self._mark_tokens
                self._covered.update(candidate.keys)
                for neighbour in neighbours:  # They have just become cheaper.
                    heapq.heappush(heap, (-density, neighbour))

    def rendered(
        self, render: Callable[[Set[Piece]], str], count: Callable[[str], int], room: int
    ) -> str:
        """The kept pieces as text. Costs were estimates, so the last may have to go again."""
        while (excess := count(text := render(self.kept.keys())) - room) > 0 and self.kept:
            while excess > 0 and self.kept:
                excess -= self.kept.popitem()[0].tokens
        return text

    def _value(self, candidate: Candidate) -> float:
        worth = (
            candidate.worth * _REPEAT_FACTOR
            if candidate.piece.text in self._texts
            else candidate.worth
        )
        if keys := candidate.keys - self._covered:
            weight_of, default_weight = self._weights.get, candidate.default_weight
            # The sum is exact, so that the order of a set cannot change a choice.
            worth += math.fsum([weight_of(key, default_weight) for key in keys])
        return worth * _NOISE_FACTOR if candidate.piece.is_noise else worth

    def _needed(self, candidate: Candidate) -> list[Piece]:
        needed = [candidate.piece]
        while (parent := needed[-1].parent) and parent not in self.kept:
            needed.append(parent)
        if candidate.label and candidate.label not in self.kept:
            needed.append(candidate.label)
        return needed[::-1]


def _adjoins(candidates: list[Candidate], index: int, piece: Piece) -> bool:
    return 0 <= index < len(candidates) and abs(candidates[index].piece.index - piece.index) == 1
