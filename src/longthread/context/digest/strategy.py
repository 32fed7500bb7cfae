"""Decides which turns a digest covers, and how much room it has."""

from __future__ import annotations

import math
from dataclasses import dataclass

from msgspec.structs import replace

from longthread.context.digest.writer import MIN_TURNS_READ, write_digest
from longthread.context.overflow import Overflow, newest_that_fit
from longthread.context.pins import Pins
from longthread.context.turn import Turn
from longthread.validation import NonNegativeInt, checked

# The tail is the newest turns, which stay as they are. By default it is small, because a digest
# says more per token. Its shares are of the room that the pinned messages and the last turn leave.
_DEFAULT_TAIL_SHARE = 0.03
_DEFAULT_TAIL_MAX_TOKENS = 8_000
# However long a tail is asked for, the digest keeps the other half.
_MAX_TAIL_SHARE = 0.5

# The next shares are of the room that the tail leaves. They were tuned on recorded agent runs.
# A digest that is written afresh takes this much, which leaves room for later parts.
_NEW_DIGEST_SHARE = 0.55
# All parts together take this much, which leaves room for new turns.
_ALL_PARTS_SHARE = 0.8
# With less room than this for another part, the digest is written afresh.
_MIN_PART_SHARE = 0.12
# Messages that another strategy wrote may have the room that later parts would take.
_ADDED_MESSAGES_SHARE = _ALL_PARTS_SHARE - _NEW_DIGEST_SHARE

# A part is at most this large in relation to the turns that it replaces, so that it frees room.
_MAX_PART_RATIO = 0.5
# A smaller digest would have room for little besides its heading.
_MIN_DIGEST_TOKENS = 160


@checked()
@dataclass(frozen=True)
class DigestStrategy:
    """Replaces the older turns with the user's words, a line for each call, and excerpts.

    A digest that has been sent is in the provider's cache, and writing it again costs about
    twelve times what reading it does. So later compactions add parts to it while there is room,
    and only then start afresh.

    Attributes:
        tail_tokens: How much of the end stays as it is; by default little but the newest turn,
            as the digest says more per token. It never gets more than half of the free room.
        tail_messages: The same in messages; it overrides the tokens.
    """

    tail_tokens: NonNegativeInt | None = None
    tail_messages: NonNegativeInt | None = None

    pins = Pins()
    takes_note = True

    def select(self, overflow: Overflow) -> list[Turn]:
        overflow = _keeping_added_messages(overflow)
        history, live, required = overflow.history, overflow.turns, overflow.required
        start = self._tail_start(overflow)
        older, tail = live[:start], live[start:]
        free = overflow.free - overflow.size(tail)
        end = max((i + 1 for i, turn in enumerate(older) if history.is_digest(turn)), default=0)
        cached, new = older[:end], older[end:]
        if required.issuperset(new) and overflow.size(cached) <= free:
            return live
        may_add_part = cached and overflow.note == history.note and len(new) <= MIN_TURNS_READ
        spare = int(free * _ALL_PARTS_SHARE) - overflow.size(cached) if may_add_part else 0
        scope: list[Turn] | None
        if spare > max(_MIN_DIGEST_TOKENS, free * _MIN_PART_SHARE):
            scope = list(filter(history.is_original, new))
            room = min(spare, max(_MIN_DIGEST_TOKENS, overflow.size(new) * _MAX_PART_RATIO))
            ahead = cached + [turn for turn in new if turn in required]
        else:
            scope, room = None, max(min(free, _MIN_DIGEST_TOKENS), free * _NEW_DIGEST_SHARE)
            ahead = [turn for turn in older if turn in required]
        digest = write_digest(overflow, scope, [*ahead, *tail], int(room))
        return [*ahead, Turn(digest), *tail] if digest else [*ahead, *tail]

    def _tail_start(self, overflow: Overflow) -> int:
        tokens, messages = overflow.free * _MAX_TAIL_SHARE, math.inf
        if self.tail_messages is not None:
            messages = self.tail_messages
        elif self.tail_tokens is not None:
            tokens = min(tokens, self.tail_tokens)
        else:
            tokens = min(_DEFAULT_TAIL_MAX_TOKENS, overflow.free * _DEFAULT_TAIL_SHARE)
        for start in reversed(range(len(overflow.turns))):
            turn = overflow.turns[start]
            tokens, messages = tokens - overflow.size([turn]), messages - len(turn.shown)
            is_newest = start == len(overflow.turns) - 1 and turn in overflow.required
            if not is_newest and (tokens < 0 or messages < 0 or overflow.history.is_digest(turn)):
                return start + 1
        return 0


def _keeping_added_messages(overflow: Overflow) -> Overflow:
    """Require the newest messages that another strategy wrote, and drop those that do not fit.

    A digest cannot cover them, because `recall` would not find them in the conversation.
    """
    history = overflow.history
    added = [t for t in overflow.turns if not (history.is_original(t) or history.is_digest(t))]
    if not added:
        return overflow
    room = int(overflow.free * _ADDED_MESSAGES_SHARE)
    kept = newest_that_fit(added, set(), lambda turn: overflow.size([turn]), room)
    required = overflow.required.union(kept)
    gone = set(added) - required
    return replace(
        overflow,
        turns=[turn for turn in overflow.turns if turn not in gone],
        required=required,
        free=overflow.free - overflow.size(kept),
    )
