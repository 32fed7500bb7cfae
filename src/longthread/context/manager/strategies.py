"""Strategies that drop whole turns in place of writing a digest, and the way to add your own."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from longthread.context.budget import Budget
from longthread.context.digest import DigestStrategy
from longthread.context.duplicates import duplicates
from longthread.context.engine import Engine, Policy
from longthread.context.history import History
from longthread.context.manager.custom import Tokenizer, ask_strategy
from longthread.context.overflow import Overflow, Pins, newest_that_fit
from longthread.context.turn import Turn
from longthread.errors import ConfigError
from longthread.messages import Json, formats

# Of the free room. Going well below the limit keeps compactions, and lost caches, rare.
_DEPTH = 0.6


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


class BuiltIn(CompressionStrategy):
    """A strategy that chooses among turns, and writes no text of its own."""

    @abstractmethod
    def narrow(self, turns: list[Turn], room: int, overflow: Overflow) -> list[Turn]:
        """Some of the turns. Those that are not required should take at most `room` tokens."""

    def compress(
        self, messages: list[Json], target_tokens: int, tokenizer: Tokenizer | None = None
    ) -> list[Json]:
        history = History(message for _, message in formats.read(messages))
        engine = Engine(history, policy_for(self, depth=1), history.apply)
        budget = Budget(target_tokens, tokenizer or Tokenizer())
        engine.compact(budget)
        return formats.to_dicts(engine.view(budget).messages)


@dataclass(frozen=True)
class SlidingWindowStrategy(BuiltIn):
    """Keeps the newest `keep_recent` messages, or as many as fit."""

    keep_system: bool = True
    keep_recent: int | None = 20
    keep_first_user: bool = True

    def narrow(self, turns: list[Turn], room: int, overflow: Overflow) -> list[Turn]:
        if self.keep_recent is not None:
            recent = set(newest_that_fit(turns, set(), lambda t: len(t.shown), self.keep_recent))
            turns = [turn for turn in turns if turn in recent or turn in overflow.required]
        return _newest(turns, room, overflow)


@dataclass(frozen=True)
class ImportanceStrategy(BuiltIn):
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

    def narrow(self, turns: list[Turn], room: int, overflow: Overflow) -> list[Turn]:
        def score(age: int, turn: Turn) -> float:
            weights: list[float] = [getattr(self, f"{m.role}_weight") for m in turn.shown]
            return sum(weights) / (len(weights) or 1) * self.recency_decay**age

        kept = set(overflow.required)
        for _, turn in sorted(enumerate(reversed(turns)), key=lambda aged: -score(*aged)):
            if (size := overflow.size([turn])) <= room:
                room -= size
                kept.add(turn)
        return [turn for turn in turns if turn in kept]


@dataclass(frozen=True)
class DeduplicationStrategy(BuiltIn):
    """Drops turns that another repeats exactly, with any calls and results.

    With a threshold below 1, the copy that stays may go on with further sentences, as long as the
    dropped text is at least that share of it.
    """

    similarity_threshold: float = 1.0
    keep_latest: bool = True

    def narrow(self, turns: list[Turn], room: int, overflow: Overflow) -> list[Turn]:
        def size(turn: Turn) -> int:
            return turn.tokens(overflow.budget.counter)

        found = duplicates(turns, size, self.similarity_threshold, keep_latest=self.keep_latest)
        repeats = {turn for turn, _ in found if turn.lead.role != "system"}
        return [turn for turn in turns if turn not in repeats or turn in overflow.required]


@dataclass(frozen=True)
class HybridStrategy(BuiltIn):
    """Applies strategies in order, until the conversation is small enough."""

    strategies: Sequence[CompressionStrategy | DigestStrategy]

    def __post_init__(self) -> None:
        for pin in ("keep_system", "keep_first_user"):
            object.__setattr__(self, pin, all(getattr(s, pin, True) for s in self.strategies))

    def narrow(self, turns: list[Turn], room: int, overflow: Overflow) -> list[Turn]:
        for strategy in self.strategies:
            turns = _apply(strategy, turns, room, overflow)
            if overflow.size(turns) <= room:
                break
        return turns


@dataclass(frozen=True)
class _Adapter:
    strategy: CompressionStrategy
    depth: float

    def select(self, overflow: Overflow) -> list[Turn]:
        room = int(overflow.free * self.depth)
        turns = _apply(self.strategy, overflow.history.live, room, overflow)
        return turns if overflow.size(turns) <= overflow.free else _newest(turns, room, overflow)


def policy_for(strategy: Any, depth: float = _DEPTH) -> Policy:
    if strategy is None or isinstance(strategy, DigestStrategy):
        return Policy(strategy or DigestStrategy())
    if isinstance(strategy, type) or not callable(getattr(strategy, "compress", None)):
        raise ConfigError(
            "a strategy is an object with compress(messages, target_tokens, tokenizer)"
        )
    pins = Pins(getattr(strategy, "keep_system", True), getattr(strategy, "keep_first_user", True))
    return Policy(_Adapter(strategy, depth), pins=pins)


def _apply(strategy: Any, turns: list[Turn], room: int, overflow: Overflow) -> list[Turn]:
    if isinstance(strategy, DigestStrategy):
        return strategy.select(overflow)
    if isinstance(strategy, BuiltIn) and type(strategy).compress is BuiltIn.compress:
        return strategy.narrow(turns, room, overflow)
    return overflow.with_required(ask_strategy(strategy.compress, turns, room, overflow))


def _newest(turns: list[Turn], room: int, overflow: Overflow) -> list[Turn]:
    return newest_that_fit(turns, overflow.required, lambda turn: overflow.size([turn]), room)
