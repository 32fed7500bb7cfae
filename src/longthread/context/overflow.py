"""The protocol of strategies: what one is given when a view is too large, and what binds it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Set
from itertools import islice
from typing import Protocol

from msgspec import Struct

from longthread.context.budget import Budget
from longthread.context.entries import Decision
from longthread.context.history import History
from longthread.context.turn import Turn, is_pinned


class Overflow(Struct, frozen=True):
    """
    Attributes:
        turns: The turns to choose from.
        required: The turns that stay whatever the strategy says.
        free: The tokens left beside them.
        target: How many of those to fill. Staying well below makes compactions rare.
        note: The model's note on the conversation so far, if there is one.
        record: Logs a decision, such as a shorter form of a message.
        dropped: The turns that an earlier strategy of a hybrid has dropped.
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

    def with_required(self, turns: list[Turn]) -> list[Turn]:
        """The turns, with any required one that is missing put back in its place."""
        if self.required <= set(turns):
            return turns
        places = {turn: place for place, turn in enumerate(self.history.live)}
        missing = sorted(self.required - set(turns), key=places.__getitem__, reverse=True)
        merged: list[Turn] = []
        for turn in turns:
            while missing and places[missing[-1]] < places.get(turn, 0):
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


class Pins(Struct, frozen=True):
    """Which turns stay in every view, beside the user's newest and those with `pinned=True`."""

    system: bool = True
    first_user: bool = True

    def required(self, history: History, *, newest: bool = True) -> set[Turn]:
        wanted = set(history.user_turns[-1:])
        if self.first_user:
            wanted.update(history.user_turns[:1])
        if newest:
            wanted.update(islice((turn for turn in reversed(history.turns) if turn.shown), 1))
        return set(filter(history.tally.has, wanted)) | {
            turn
            for turn in history.tally.notable
            if is_pinned(turn) or (self.system and history.holds(turn))
        }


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
    earlier = required - set(tail)  # the search ends at the last of these, which is usually early
    return [*islice(filter(earlier.__contains__, turns), len(earlier)), *tail]
