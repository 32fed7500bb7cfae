"""Decides which turns a digest stands for, and how much room it has."""

from __future__ import annotations

import math
from dataclasses import dataclass

from longthread.context.digest.writer import FEWEST_TURNS, write_digest
from longthread.context.overflow import Overflow, Pins
from longthread.context.turn import Turn

# Shares of the room that the pinned messages and the newest turn leave.
_TAIL, _LARGEST_TAIL = 0.03, 0.5
_NEW_DIGEST, _ALL_DIGESTS, _LEAST_ADDITION = 0.55, 0.8, 0.12
_ADDITION = 0.5  # of the turns that an addition stands for
_TAIL_TOKENS, _USEFUL_TOKENS = 8_000, 160


@dataclass(frozen=True)
class DigestStrategy:
    """Replaces the older turns with the user's words, a line a step, and excerpts.

    A digest that has been sent is in the provider's cache, and writing it again costs about
    twelve times what reading it does. So later compactions add to it while there is room, and only
    then start afresh.

    Attributes:
        tail_tokens: How much of the end stays as it is; by default little but the newest turn,
            as the digest says more per token. It never gets more than half of the free room.
        tail_messages: The same in messages; it overrides the tokens.
    """

    tail_tokens: int | None = None
    tail_messages: int | None = None

    pins = Pins()
    takes_note = True

    def select(self, overflow: Overflow) -> list[Turn]:
        history, live = overflow.history, overflow.turns
        start = self._tail_start(overflow)
        older, tail = live[:start], live[start:]
        free = overflow.free - overflow.size(tail)
        sent = max((i + 1 for i, turn in enumerate(older) if not history.holds(turn)), default=0)
        digests, folded = older[:sent], older[sent:]
        if overflow.required.issuperset(folded) and overflow.size(digests) <= free:
            return live
        adds = sent and overflow.note == history.note and len(folded) <= FEWEST_TURNS
        spare = int(free * _ALL_DIGESTS) - overflow.size(digests) if adds else 0
        scope: list[Turn] | None
        if spare > max(_USEFUL_TOKENS, free * _LEAST_ADDITION):
            scope, room = folded, min(spare, max(_USEFUL_TOKENS, overflow.size(folded) * _ADDITION))
            ahead = digests + [turn for turn in folded if turn in overflow.required]
        else:
            scope, room = None, max(min(free, _USEFUL_TOKENS), free * _NEW_DIGEST)
            ahead = [turn for turn in older if turn in overflow.required]
        return [*ahead, Turn(write_digest(overflow, scope, [*ahead, *tail], int(room))), *tail]

    def _tail_start(self, overflow: Overflow) -> int:
        history = overflow.history
        tokens, messages = overflow.free * _LARGEST_TAIL, math.inf
        if self.tail_messages is not None:
            messages = self.tail_messages
        elif self.tail_tokens is not None:
            tokens = min(tokens, self.tail_tokens)
        else:
            tokens = min(_TAIL_TOKENS, overflow.free * _TAIL)
        for start in reversed(range(len(overflow.turns))):
            turn = overflow.turns[start]
            tokens, messages = tokens - overflow.size([turn]), messages - len(turn.shown)
            is_newest = start == len(overflow.turns) - 1 and turn in overflow.required
            if not is_newest and (tokens < 0 or messages < 0 or not history.holds(turn)):
                return start + 1
        return 0
