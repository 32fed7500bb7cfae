"""Strategies that drop whole turns in place of writing a digest."""

from __future__ import annotations

from dataclasses import dataclass

from longthread.context.overflow import Overflow, newest_that_fit
from longthread.context.strategies.base import BuiltInStrategy
from longthread.context.strategies.duplicates import duplicates
from longthread.context.turn import Turn
from longthread.validation import checked


@checked()
@dataclass(frozen=True)
class SlidingWindowStrategy(BuiltInStrategy):
    """Keeps the newest `keep_recent` messages, or as many as fit."""

    keep_system: bool = True
    keep_recent: int | None = 20
    keep_first_user: bool = True

    def select(self, overflow: Overflow) -> list[Turn]:
        turns = overflow.turns
        if self.keep_recent is not None:
            recent = set(newest_that_fit(turns, set(), lambda t: len(t.shown), self.keep_recent))
            turns = [turn for turn in turns if turn in recent or turn in overflow.required]
        return overflow.newest(turns)


@checked()
@dataclass(frozen=True)
class ImportanceStrategy(BuiltInStrategy):
    """Keeps the turns with the highest score: their roles' weight, decayed for each later turn.

    System messages compete like the others only if their weight is below 1.
    """

    system_weight: float = 1.0
    user_weight: float = 0.8
    assistant_weight: float = 0.6
    tool_weight: float = 0.4
    recency_decay: float = 0.95

    def __post_init__(self) -> None:
        object.__setattr__(self, "keep_system", self.system_weight >= 1)

    def select(self, overflow: Overflow) -> list[Turn]:
        turns = overflow.turns

        def score(age: int, turn: Turn) -> float:
            weights: list[float] = [getattr(self, f"{m.role}_weight") for m in turn.shown]
            return sum(weights) / (len(weights) or 1) * self.recency_decay**age

        kept, room = set(overflow.required), overflow.target
        for _, turn in sorted(enumerate(reversed(turns)), key=lambda aged: -score(*aged)):
            if (size := overflow.size([turn])) <= room:
                room -= size
                kept.add(turn)
        return [turn for turn in turns if turn in kept]


@checked()
@dataclass(frozen=True)
class DeduplicationStrategy(BuiltInStrategy):
    """Drops turns that another repeats exactly, with any calls and results.

    With a threshold below 1, the copy that stays may go on with further sentences, as long as the
    dropped text is at least that share of it.
    """

    similarity_threshold: float = 1.0
    keep_latest: bool = True

    def select(self, overflow: Overflow) -> list[Turn]:
        turns = overflow.turns

        def size(turn: Turn) -> int:
            return turn.tokens(overflow.budget.counter)

        found = duplicates(turns, size, self.similarity_threshold, keep_latest=self.keep_latest)
        repeats = {turn for turn, _ in found if turn.head.role != "system"}
        return [turn for turn in turns if turn not in repeats or turn in overflow.required]
