"""Lends turns to a user's strategy as dicts, and reads its answer back into turns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from longthread.context.entries import Shortened
from longthread.context.overflow import Overflow
from longthread.context.turn import Turn, is_verbatim
from longthread.errors import MessageError
from longthread.messages import (
    Json,
    Message,
    TokenCalculator,
    ToolMessage,
    calls_of,
    chat,
    derived_id,
    formats,
)


class Tokenizer(TokenCalculator):
    """What a strategy counts with: `count_tokens(text)`, and these for OpenAI-format dicts."""

    def count_message_tokens(self, message: Json) -> int:
        return self.count_messages_tokens([message])

    def count_messages_tokens(self, messages: Iterable[Json]) -> int:
        return self.count(message for _, message in formats.read(messages))


def ask_strategy(
    compress: Callable[[list[Json], int, Tokenizer], list[Json]],
    turns: list[Turn],
    room: int,
    overflow: Overflow,
) -> list[Turn]:
    """The turns of which `compress` keeps any message, and those it adds. Edits are logged."""
    counter = overflow.budget.counter
    lent = [(turn, message, chat.encode(message)) for turn in turns for message in turn.shown]
    target = room + sum(turn.tokens(counter) for turn in overflow.required)
    answer = compress([data for *_, data in lent], target, Tokenizer(counter.encoder))
    try:
        returned = [message for _, message in formats.read(answer)]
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
        overflow.record(Shortened(original.with_text(text)))
