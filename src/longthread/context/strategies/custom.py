"""A user's own strategy, which works on dicts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from longthread.context.entries import Shortened
from longthread.context.overflow import Overflow, Strategy
from longthread.context.pins import Pins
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
    """Makes any object with a `compress` method follow the engine's protocol."""

    def __init__(self, given: CompressionStrategy) -> None:
        self._given = given
        self.takes_note: bool = getattr(given, "takes_note", False)
        self.pins = Pins(
            getattr(given, "keep_system", True), getattr(given, "keep_first_user", True)
        )

    def select(self, overflow: Overflow) -> list[Turn]:
        adapter = DictAdapter(overflow)
        target = overflow.target + adapter.size(overflow.required)
        answer = self._given.compress(adapter.to_dicts(overflow.turns), target, adapter)
        kept = adapter.to_turns(answer)
        if self.takes_note:
            adapter.overflow.dropping_all_but(overflow.with_required(kept))
        return kept


class _Source(NamedTuple):
    """A dict that a strategy was given, and what it was made from."""

    turn: Turn
    message: Message
    data: Json


class DictAdapter(Tokenizer):
    """Converts turns to dicts for one call of a user's `compress`, and its answer back to turns.

    It is also that call's tokenizer. So when the call goes on to a built-in strategy, as with
    `super().compress(...)`, that one can work on the real turns, whose ids `recall` knows.
    """

    def __init__(self, overflow: Overflow) -> None:
        super().__init__(overflow.budget.counter.encoder)
        self.overflow = overflow
        self._sources: list[_Source] = []
        self._newest_list: list[_Source] = []

    def size(self, turns: Iterable[Turn]) -> int:
        return sum(turn.tokens(self.overflow.budget.counter) for turn in turns)

    def to_dicts(self, turns: list[Turn]) -> list[Json]:
        self._newest_list = [
            _Source(turn, message, dicts.to_dicts([message])[0])
            for turn in turns
            for message in turn.shown
        ]
        self._sources += self._newest_list
        return [source.data for source in self._newest_list]

    def to_turns(self, answer: list[Json]) -> list[Turn]:
        """The turns of which the answer has any message, and those it adds. Edits are logged."""
        try:
            messages = [message for _, message in dicts.read(answer)]
        except MessageError as error:
            raise MessageError(f"in what the strategy returned, {error}") from None
        kept: list[Turn] = []
        for message, source in zip(messages, self._sources_of(answer, messages), strict=True):
            if source and self._apply_edit(source, message.content):
                kept.append(source.turn)
            elif message.role != "tool" and not calls_of(message):
                kept.append(Turn(replace(message, id=derived_id(message.content))))
        return list(dict.fromkeys(reversed(kept)))[::-1]

    def run_built_in(self, strategy: Strategy, messages: list[Json], tokens: int) -> list[Json]:
        """What a built-in strategy keeps of these messages, within `tokens`."""
        turns, outer = self.to_turns(messages), self.overflow
        required = outer.required.intersection(turns)
        room = max(0, tokens - self.size(required))
        if strategy.takes_note:
            outer.dropping_all_but(outer.with_required(turns))
        inner = replace(outer, turns=turns, required=required, free=room, target=room)
        kept = inner.newest(inner.with_required(strategy.select(inner)))
        self.overflow = replace(outer, turns=kept)
        return self.to_dicts(kept)

    def _sources_of(self, answer: list[Json], messages: list[Message]) -> list[_Source | None]:
        """Where each returned message came from, or None if it is new."""
        by_object = {id(source.data): source for source in self._sources}
        by_value: dict[object, list[_Source]] = defaultdict(list)
        for source in self._sources:
            by_value[_identity(source.message)].append(source)
        found: list[_Source | None] = []
        # Going backwards, a copy of a message that was said twice is taken for the newer one.
        for data, message in zip(reversed(answer), reversed(messages), strict=True):
            alike = by_value[_identity(message)]
            found.append(by_object.get(id(data)) or (alike.pop() if alike else None))
        found.reverse()
        if len(found) == len(self._newest_list):
            # A copy with another text is known only by its place, in a list of the same length.
            taken = self.overflow.required | {source.turn for source in found if source}
            for index, source in enumerate(self._newest_list):
                is_alike = source.message.role == messages[index].role and not source.turn.call_ids
                if is_alike and not found[index] and source.turn not in taken:
                    found[index] = source
        return found

    def _apply_edit(self, source: _Source, text: str) -> bool:
        """Log a changed text. Returns False if it has to become a new message instead."""
        history, message = self.overflow.history, source.message
        if text == message.content:
            return True
        if message.id in history.messages and not is_verbatim(message):
            edited = history.messages[message.id].with_text(text)
            self.overflow.record(Shortened(edited, edited=True))
        return history.is_original(source.turn)


def _identity(message: Message) -> object:
    """What a copy of a message has in common with it, even if a result's text was edited."""
    if isinstance(message, ToolMessage):
        return message.role, message.tool_call_id
    return message.role, tuple(call.id for call in calls_of(message)) or message.content
