"""The base class of the built-in strategies, and the adapter for whatever `strategy=` is given."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from longthread.context.budget import Budget
from longthread.context.digest import DigestStrategy
from longthread.context.engine import Engine, Policy
from longthread.context.history import History
from longthread.context.overflow import Overflow, Strategy
from longthread.context.pins import Pins
from longthread.context.strategies.custom import (
    CompressionStrategy,
    CustomStrategy,
    DictAdapter,
    Tokenizer,
)
from longthread.context.turn import Turn
from longthread.errors import ConfigError
from longthread.messages import Json
from longthread.wire import dicts


class BuiltInStrategy(CompressionStrategy):
    """A strategy that works on turns. It gets its `compress` for dicts from the engine."""

    takes_note = False

    @property
    def pins(self) -> Pins:
        return Pins(self.keep_system, self.keep_first_user)

    @abstractmethod
    def select(self, overflow: Overflow) -> list[Turn]: ...

    def compress(
        self, messages: list[Json], target_tokens: int, tokenizer: Tokenizer | None = None
    ) -> list[Json]:
        if isinstance(tokenizer, DictAdapter):
            return tokenizer.run_built_in(self, messages, target_tokens)
        history = History(message for _, message in dicts.read(messages))
        engine = Engine(history, Policy(self, fill=1), history.apply)
        budget = Budget(target_tokens, tokenizer or Tokenizer())
        engine.compact(budget)
        return dicts.to_dicts(engine.view(budget).messages)


def as_strategy(given: Any) -> Strategy:
    """What a user passed as `strategy=`, in the form that the engine calls."""
    if given is None or isinstance(given, DigestStrategy):
        return given or DigestStrategy()
    if isinstance(given, BuiltInStrategy) and type(given).compress is BuiltInStrategy.compress:
        return given
    if isinstance(given, type) or not callable(getattr(given, "compress", None)):
        raise ConfigError(
            "a strategy is an object with compress(messages, target_tokens, tokenizer)"
        )
    return CustomStrategy(given)
