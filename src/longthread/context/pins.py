"""Which turns stay in every view, whatever a strategy says."""

from __future__ import annotations

from itertools import islice

from msgspec import Struct

from longthread.context.history import History
from longthread.context.turn import Turn, is_pinned


class Pins(Struct, frozen=True):
    """The user's newest message and those with `pinned=True` always stay.

    Attributes:
        system: Whether system messages stay too.
        first_user: Whether the user's first message does.
    """

    system: bool = True
    first_user: bool = True

    def of_user(self, history: History) -> list[Turn]:
        """The user's turns that stay because of their place in the conversation."""
        first = history.user_turns[:1] if self.first_user else []
        return first + history.user_turns[-1:]

    def required(self, history: History, *, newest: bool = True) -> set[Turn]:
        """The turns of the current view that must stay. With `newest`, the last turn is one."""
        wanted = set(self.of_user(history))
        if newest:
            wanted.update(islice((turn for turn in reversed(history.turns) if turn.shown), 1))
        return set(filter(history.tally.has, wanted)) | {
            turn
            for turn in history.tally.verbatim_turns
            if is_pinned(turn) or (self.system and history.is_original(turn))
        }
