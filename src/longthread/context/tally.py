"""Running totals over a list of turns, so that each request costs only what is new."""

from __future__ import annotations

import math

from longthread.context.turn import Turn, has_verbatim
from longthread.messages import Message, TokenCalculator


class Tally:
    """The list may grow and its last turn may change; any other change needs a new tally."""

    def __init__(self, turns: list[Turn]) -> None:
        self.turns = turns
        self._messages: list[Message] = []
        self._bound = self._collected = 0
        self._counter: TokenCalculator | None = None
        self._tokens = self._counted = 0
        self._members: set[Turn] = set()
        self._verbatim_turns: list[Turn] = []
        self._indexed = 0

    @property
    def verbatim_turns(self) -> list[Turn]:
        """The turns that are pinned or have the system role."""
        self._index()
        return [*self._verbatim_turns, *filter(has_verbatim, self.turns[-1:])]

    def has(self, turn: Turn) -> bool:
        self._index()
        return turn in self._members or turn in self.turns[-1:]

    @property
    def messages(self) -> list[Message]:
        self._collect()
        return self._messages + self.turns[-1].shown if self.turns else []

    @property
    def bound(self) -> int:
        self._collect()
        return self._bound + self.turns[-1].bound if self.turns else 0

    def tokens(self, counter: TokenCalculator, enough: float = math.inf) -> int:
        """The turns' tokens. Counting stops above `enough`, so a long backlog is never counted."""
        if counter is not self._counter:
            self._counter, self._tokens, self._counted = counter, 0, 0
        while self._counted < len(self.turns) - 1 and self._tokens <= enough:
            self._tokens += self.turns[self._counted].tokens(counter)
            self._counted += 1
        return self._tokens + self.turns[-1].tokens(counter) if self.turns else 0

    def _collect(self) -> None:
        for turn in self.turns[self._collected : -1]:
            self._messages += turn.shown
            self._bound += turn.bound
            self._collected += 1

    def _index(self) -> None:
        settled = self.turns[self._indexed : -1]
        self._members.update(settled)
        self._verbatim_turns += filter(has_verbatim, settled)
        self._indexed += len(settled)
