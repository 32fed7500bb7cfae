"""A user's own strategy, which works on dicts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from longthread.context.entries import Shortened
from longthread.context.overflow import Overflow, Pins
from longthread.context.turn import Turn, is_verbatim
from longthread.errors import MessageError
from longthread.messages import (
    Json,
    Message,
    TokenCalculator,
    ToolMessage,
    calls_of,
    derived_id,
)
from longthread.wire import dicts


class Tokenizer(TokenCalculator):
    """What a strategy counts with: `count_tokens(text)`, and these for OpenAI-format dicts."""

    def count_message_tokens(self, message: Json) -> int:
        return self.count_messages_tokens([message])

    def count_messages_tokens(self, messages: Iterable[Json]) -> int:
        return self.count(message for _, message in dicts.read(messages))


class CompressionStrategy(ABC):
    """Subclass this for a strategy of your own.

    Whatever it returns, the request is valid and fits: a call stays with its results, pinned
    messages and the newest turn are put back, and then the oldest turns go.
    """

    keep_system = True
    keep_first_user = True

    @abstractmethod
    def compress(
        self, messages: list[Json], target_tokens: int, tokenizer: Tokenizer
    ) -> list[Json]:
        """The messages to keep, in OpenAI's format. You may change their text, or add new ones."""


class CustomStrategy:
    """Lends the turns to an object's `compress` as dicts, and reads its answer back into turns."""

    takes_note = False

    def __init__(self, given: CompressionStrategy) -> None:
        self._given = given
        self.pins = Pins(
            getattr(given, "keep_system", True), getattr(given, "keep_first_user", True)
        )

    def select(self, overflow: Overflow) -> list[Turn]:
        return _apply(self._given, overflow)


def _apply(strategy: CompressionStrategy, overflow: Overflow) -> list[Turn]:
    """The turns of which the strategy keeps any message, and those it adds. Edits are logged."""
    counter = overflow.budget.counter
    lent = [
        (turn, message, dicts.to_dicts([message])[0])
        for turn in overflow.turns
        for message in turn.shown
    ]
    target = overflow.target + sum(turn.tokens(counter) for turn in overflow.required)
    answer = strategy.compress([data for *_, data in lent], target, Tokenizer(counter.encoder))
    try:
        returned = [message for _, message in dicts.read(answer)]
    except MessageError as error:
        raise MessageError(f"in what the strategy returned, {error}") from None

    by_object = {id(data): (turn, message) for turn, message, data in lent}
    by_value: dict[object, list[tuple[Turn, Message]]] = defaultdict(list)
    for turn, message, _ in lent:
        by_value[_identity(message)].append((turn, message))
    kept: list[Turn] = []
    # From the end, so that a copy of a message that was said twice is taken for the newer one.
    for data, message in reversed(list(zip(answer, returned, strict=True))):
        alike = by_value[_identity(message)]
        if match := by_object.get(id(data)) or (alike and alike.pop()):
            turn, before = match
            kept.append(turn)
            if message.content != before.content and before.id in overflow.history.messages:
                _edit(before, message.content, overflow)
        elif message.role != "tool" and not calls_of(message):
            kept.append(Turn(replace(message, id=derived_id(message.content))))
    return list(dict.fromkeys(reversed(kept)))


def _identity(message: Message) -> object:
    if isinstance(message, ToolMessage):
        return message.role, message.tool_call_id
    return message.role, tuple(call.id for call in calls_of(message)) or message.content


def _edit(message: Message, text: str, overflow: Overflow) -> None:
    if not is_verbatim(message):
        original = overflow.history.messages[message.id]
        overflow.record(Shortened(original.with_text(text), edited=True))
