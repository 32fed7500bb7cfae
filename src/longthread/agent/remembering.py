"""What a run stores in long-term memory and recalls from it. A failure there does not stop it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterable, Sequence, Set
from dataclasses import dataclass
from itertools import takewhile
from typing import ParamSpec, Protocol, TypeVar

from msgspec.structs import replace

from longthread import runtime
from longthread.context.budget import Budget
from longthread.context.entries import Recalled, Recollection
from longthread.context.view import View
from longthread.encoding import well_formed
from longthread.errors import ContextWarning
from longthread.messages import AIMessage, HumanMessage, Message, upper_bound
from longthread.models import Model
from longthread.text import is_blank
from longthread.thread import Thread

P = ParamSpec("P")
T = TypeVar("T")

_MOST_RECALLED = 6  # for one message
_ROOM_DIVISOR = 6  # memories get at most a sixth of the room that the message leaves
_QUERY = 2_000  # characters


class LongTermMemory(Protocol):
    """What an agent needs of one user's memory. The methods may block."""

    def recollect(self, query: str, shown: Set[int], /) -> tuple[str, Sequence[Recollection]]:
        """A heading, and what bears on the query, best first. The view holds those in `shown`."""

    def outdated(self, recollections: Collection[Recollection], /) -> Collection[Recollection]:
        """Those that have been forgotten or corrected."""

    def keep_user_messages(
        self, thread: Thread, user_messages: Sequence[Message], /
    ) -> Sequence[int]:
        """Store the user's messages, and return their ids."""

    def keep_reply(
        self, thread: Thread, reply: Message, basis: Collection[int], by: Model, /
    ) -> None:
        """Store a reply, which may repeat the memories in `basis`."""


@dataclass
class Remembering:
    memory: LongTermMemory
    thread: Thread

    async def withdraw_outdated(self) -> None:
        """Take what has been forgotten out of the view. Only this moves the cached prefix."""
        log = self.thread.log
        entries = [e for turn in log.history.live if (e := log.history.recalled.get(turn.id))]
        quoted = {memory for entry in entries for memory in entry.memories}
        if quoted and (gone := await _safely(self.memory.outdated, quoted)):
            async with log:
                for entry in entries:
                    left = tuple(memory for memory in entry.memories if memory not in gone)
                    if left != entry.memories:
                        log.append(replace(entry, memories=left))

    def new_messages(self) -> list[Message]:
        """The user's messages at the end of the thread that memory has yet to see."""
        history = self.thread.log.history
        newest = takewhile(
            lambda m: isinstance(m, HumanMessage) and m.id not in history.recalled,
            reversed(history.messages.values()),
        )
        return [message for message in newest if not is_blank(message.content)][::-1]

    async def remember(self, user_messages: Sequence[Message], view: View) -> None:
        """Store the messages, and log the memories that bear on them before the last one."""
        query = "\n".join(message.content for message in user_messages)[-_QUERY:]
        recalled = self.thread.log.history.recalled
        shown = {id for m in view.messages if m.id in recalled for id in recalled[m.id].stored}
        # The search comes first, or its best hit would be the question itself.
        heading, found = await _safely(self.memory.recollect, query, shown) or ("", ())
        stored = await _safely(self.memory.keep_user_messages, self.thread, user_messages)
        entry = _filled(
            Recalled(user_messages[-1].id, tuple(stored or ()), heading), found, user_messages, view
        )
        async with self.thread.log:
            self.thread.log.append(entry if entry.memories else replace(entry, heading=""))

    async def keep(self, reply: AIMessage, model: Model) -> None:
        history = self.thread.log.history
        entry = history.recalled.get(history.user_turns[-1].id) if history.user_turns else None
        basis = [*entry.stored, *(memory.id for memory in entry.memories)] if entry else []
        if not is_blank(reply.content):
            await _safely(self.memory.keep_reply, self.thread, reply, basis, model)


def _filled(
    entry: Recalled, found: Iterable[Recollection], user_messages: Sequence[Message], view: View
) -> Recalled:
    """The entry with the best memories that the view does not show yet and has room for."""
    shown = [message.content for message in view.messages]
    for memory in found:
        forms = well_formed(memory.text), memory.quoted[1:-1]
        if any(form in text for text in shown for form in forms):
            continue
        fuller = replace(entry, memories=(*entry.memories, memory))
        if _has_room(view.budget, fuller.message, user_messages):
            entry = fuller
            shown.append(memory.text)
        if len(entry.memories) == _MOST_RECALLED:
            break
    return entry


def _has_room(budget: Budget, block: Message, user_messages: Sequence[Message]) -> bool:
    bound = (
        budget.fixed_bound
        + sum(map(upper_bound, user_messages))
        + upper_bound(block) * _ROOM_DIVISOR
    )
    if budget.surely_holds(bound):
        return True
    return (
        budget.counter.count(user_messages) + budget.counter.count_message(block) * _ROOM_DIVISOR
        <= budget.room
    )


async def _safely(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
    try:
        # Never on the caller's thread, where Ctrl-C could land in the middle of a write.
        return await runtime.on_loop(runtime.threaded(function)(*args, **kwargs))
    except Exception as error:
        warnings.warn(f"going on without memory: {error}", ContextWarning, stacklevel=2)
        return None
