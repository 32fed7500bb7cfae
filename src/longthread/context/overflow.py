"""What a strategy is given when a view is too large, and the protocol that it follows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Set
from itertools import islice
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from longthread.context.budget import Budget
from longthread.context.entries import Decision
from longthread.context.history import History
from longthread.context.pins import Pins
from longthread.context.turn import Turn


class Overflow(Struct, frozen=True):
    """A view that is too large.

    Attributes:
        turns: The turns to choose from.
        required: The turns that stay whatever the strategy says.
        free: The tokens left beside them.
        target: How many of those to fill. Staying well below makes compactions rare.
        note: The model's note on the conversation so far, if there is one.
        record: Logs a decision, such as a shorter form of a message.
        dropped: The turns that the members of a hybrid have dropped in this compaction.
    """

    history: History
    turns: list[Turn]
    required: set[Turn]
    free: int
    target: int
    budget: Budget
    note: str
    record: Callable[[Decision], None]
    dropped: set[Turn]

    def size(self, turns: Iterable[Turn]) -> int:
        """What these turns would take of the free tokens."""
        return sum(turn.tokens(self.budget.counter) for turn in turns if turn not in self.required)

    def newest(self, turns: list[Turn]) -> list[Turn]:
        """The required turns, and as many from the end as meet the target."""
        return newest_that_fit(turns, self.required, lambda turn: self.size([turn]), self.target)

    def dropping_all_but(self, kept: list[Turn]) -> Overflow:
        """The overflow of these turns alone. No digest will mention the others, now or later."""
        gone = set(self.turns).difference(kept)
        if any(map(self.history.is_digest, gone)):
            # The next digest would otherwise say again what this one said.
            gone = set(self.history.turns).difference(kept)
        self.dropped.update(gone)
        return replace(self, turns=kept)

    def with_required(self, turns: list[Turn]) -> list[Turn]:
        """The turns, with any required one that is missing put back in its place."""
        if self.required <= set(turns):
            return turns
        positions = {turn: position for position, turn in enumerate(self.history.live)}
        missing = sorted(self.required - set(turns), key=positions.__getitem__, reverse=True)
        merged: list[Turn] = []
        for turn in turns:
            while missing and positions[missing[-1]] < positions.get(turn, 0):
                merged.append(missing.pop())
            merged.append(turn)
        return merged + missing[::-1]


class Strategy(Protocol):
    """Decides what gives way. Whatever it returns, the engine makes the view valid and fit."""

    @property
    def pins(self) -> Pins: ...

    @property
    def takes_note(self) -> bool:
        """Whether it writes a digest, which the model's note can join."""

    def select(self, overflow: Overflow) -> list[Turn]:
        """The turns of the new view: any of the history's, and new ones without calls."""


def newest_that_fit(
    turns: list[Turn], required: Set[Turn], size: Callable[[Turn], int], room: int
) -> list[Turn]:
    """The required turns, and the longest unbroken run from the end that fits beside them."""
    room -= sum(map(size, required))
    start = len(turns)
    for turn in reversed(turns):
        if turn not in required:
            room -= size(turn)
            if room < 0:
                break
        start -= 1
    if not start:
        return turns
    tail = turns[start:]
    # The search ends at the last of these, which is usually early.
    earlier = required - set(tail)
    return [*islice(filter(earlier.__contains__, turns), len(earlier)), *tail]
