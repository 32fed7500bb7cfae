"""A conversation being compressed. Every change goes through here, to be counted and reported."""

from __future__ import annotations

import math
from collections.abc import Iterable

from msgspec import Struct

from longthread.compression.compress.categories import WORTH, Category, classify
from longthread.compression.compress.settings import Settings
from longthread.context.history import History
from longthread.context.pins import Pins
from longthread.context.turn import Turn
from longthread.messages import AIMessage, Message, TokenCalculator
from longthread.wire import dicts

# The oldest message loses this share of its score, so that age mostly orders a category's messages.
_AGE_PENALTY = 0.2
# A message is taken to end with a question if it has a question mark this near to its end.
_QUESTION_CHARS = 200


class Removal(Struct, frozen=True):
    """A message that was dropped or shortened.

    Attributes:
        index: Its place in the input.
        score: From 0 to 1, by category and recency. The lowest go first.
        tokens: Its size in the input.
    """

    index: int
    role: str
    category: Category
    score: float
    tokens: int
    reason: str


class Draft:
    """The conversation as it is so far, and why each message was changed.

    Attributes:
        turns: The turns that are left, in order.
        user_pins: The user's first and newest messages and newest request, which stay verbatim.
        tokens: The size of what is left.
        dropped: Why each dropped message went, by id.
        copies: The message that holds the text of each duplicate or merged one, by id.
        shortened: How each shortened message was shortened, by id.
    """

    def __init__(self, items: Iterable[object], settings: Settings) -> None:
        self.settings = settings
        self.counter = TokenCalculator(settings.encoder)
        read = dicts.read(items, settings.format)
        # One item of the input may hold several messages, so a message has both of these.
        self._input_indexes = {message.id: index for index, message in read}
        self._positions = {message.id: position for position, (_, message) in enumerate(read)}
        self.history = History(message for _, message in read)
        self.categories = _categories(self.history.messages.values())
        self.dropped: dict[str, str] = {}
        self.copies: dict[str, Message] = {}
        self.shortened: dict[str, str] = {}
        self.turns = dict.fromkeys(self.history.turns)
        for turn in self.history.turns:
            turn.preface = None
            if not turn.shown:
                del self.turns[turn]
                self.dropped[turn.id] = "empty"
        self._newest = next(reversed(self.turns), None)
        # The user's newest message may be only a "thanks", and so may the newest turn.
        requests = [
            t for t in self.history.user_turns if self.categories[t.id] is not Category.NOISE
        ]
        self.user_pins = {*Pins().of_user(self.history), *requests[-1:]}
        self._required = Pins().required(self.history) | self.user_pins
        substantial = (t for t in reversed(self.turns) if self.rank(t) > WORTH[Category.NOISE])
        self._outcome = next(substantial, None)
        self.tokens = self.original_tokens = sum(map(self.size, self.turns))
        self.target = settings.target(self.tokens)

    def shown(self, turn: Turn) -> list[Message]:
        return turn.shown_with_open_calls if turn is self._newest else turn.shown

    def size(self, turn: Turn) -> int:
        return self.counter.count(self.shown(turn)) if turn in self.turns else 0

    def form(self, message: Message) -> Message:
        return self.history.form(message)

    def remaining(self, turn: Turn) -> list[Message]:
        return [message for message in turn.messages if message.id not in self.dropped]

    def score(self, message: Message) -> float:
        age = 1 - (self._positions[message.id] + 1) / len(self._positions)
        return WORTH[self.categories[message.id]] * (1 - _AGE_PENALTY * age)

    def rank(self, turn: Turn) -> float:
        return max(map(self.score, self.remaining(turn)))

    def is_required(self, turn: Turn) -> bool:
        return turn in self._required

    def is_protected(self, turn: Turn) -> bool:
        """Whether a turn outranks the ratio."""
        has_critical = any(map(self.is_critical, self.remaining(turn)))
        return has_critical or turn is self._outcome or self.is_required(turn)

    def is_critical(self, message: Message) -> bool:
        return self.categories[message.id] in self.settings.preserve

    def drop(self, turn: Turn, reason: str) -> None:
        self.tokens -= self.size(turn)
        del self.turns[turn]
        for message in self.remaining(turn):
            self.dropped[message.id] = reason

    def drop_result(self, result: Message, reason: str) -> None:
        """Drop a result and its call, but not what was said with the call."""
        turn = self.history.turn_of(result.id)
        self.show(result, None)
        self.dropped[result.id] = reason
        if not turn.shown or not self.remaining(turn):
            self.drop(turn, reason)

    def shorten(self, message: Message, form: Message, reason: str) -> None:
        """Put a form in a message's place, if that saves anything."""
        if self.counter.count_message(form) < self.counter.count_message(self.form(message)):
            self.show(message, form)
            self.shortened[message.id] = reason

    def show(self, message: Message, form: Message | None) -> None:
        turn = self.history.turn_of(message.id)
        self.tokens -= self.size(turn)
        turn.show(message.id, form)
        self.tokens += self.size(turn)

    def messages(self) -> list[Message]:
        """What is left, less any thinking that was signed against a prefix that has changed."""
        positions = self._positions
        first_change = min(
            (positions[id] for id in (*self.dropped, *self.shortened)), default=math.inf
        )
        return [
            message.unsigned
            if isinstance(message, AIMessage)
            and message.signed
            and positions[message.id] >= first_change
            else message
            for turn in self.turns
            for message in self.shown(turn)
        ]

    def removal(self, message: Message, reason: str) -> Removal:
        return Removal(
            self._input_indexes[message.id],
            message.role,
            self.categories[message.id],
            round(self.score(message), 3),
            self.counter.count_message(message),
            reason,
        )


def _categories(messages: Iterable[Message]) -> dict[str, Category]:
    found, asked = {}, False
    for message in messages:
        found[message.id] = category = classify(message, after_question=asked)
        ending = message.content[-_QUESTION_CHARS:]
        asked = category is not Category.NOISE and ("?" in ending or "？" in ending)
    return found
