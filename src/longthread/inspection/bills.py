"""Sizes and prices each request, beside those of no compression and of a sliding window."""

from __future__ import annotations

import time
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Generic, TypeVar

from msgspec import Struct

from longthread.context.budget import Budget
from longthread.context.turn import Turn
from longthread.inspection.calls import ModelCall
from longthread.messages import AIMessage, Message
from longthread.tokens import list_price

T = TypeVar("T")

_MIN_CACHED_TOKENS = 1_024  # OpenAI and Anthropic cache no shorter prefix.


class Compared(Struct, Generic[T], frozen=True):
    longthread: T
    uncompressed: T
    sliding_window: T


class Charge(Struct, frozen=True):
    """The tokens and price of one call, or of several.

    Attributes:
        input_tokens: The whole request, cached tokens included.
        cost: US dollars; None if the price is unknown.
    """

    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: float | None


def reported(reply: AIMessage | None) -> Charge | None:
    """The usage that the provider reported for a call, if any."""
    if reply is None or not (usage := reply.usage).input_tokens:
        return None
    return Charge(usage.input_tokens, usage.cached_tokens, usage.output_tokens, reply.cost)


def total(charges: Sequence[Charge]) -> Charge:
    costs = [charge.cost for charge in charges]
    return Charge(
        sum(charge.input_tokens for charge in charges),
        sum(charge.cached_tokens for charge in charges),
        sum(charge.output_tokens for charge in charges),
        None if None in costs else sum(filter(None, costs), 0.0),
    )


class Meter:
    """Estimates the three bills alike: a prefix shared with the previous request is cached.

    Args:
        model: Whose prices apply; by default those of each reply's own model.
    """

    def __init__(self, budget: Budget, model: str | None) -> None:
        self._budget, self._model = budget, model
        self._last: ModelCall | None = None
        self._current_model = ""
        self._turns: list[Turn] = []
        self._ends = [0]  # Item n is the uncompressed size of the first n turns.
        self._window_start = 0

    def measure(self, call: ModelCall) -> Compared[Charge]:
        view, counter, usage = call.view, self._budget.counter, reported(call.reply)
        scale, unlogged = self._budget.scale, 0.0
        if usage:  # The provider also counts what no log holds, such as tool definitions.
            scale = min(scale, usage.input_tokens / view.tokens)
            unlogged = usage.input_tokens - view.tokens * scale
            output = usage.output_tokens
        else:
            output = round(counter.count_message(call.reply) * scale) if call.reply else 0
        last, self._last = self._last, call
        if call.reply and call.reply.model and model_of(call.reply) != self._current_model:
            last, self._current_model = None, model_of(call.reply)  # Each model has its own cache.

        def charge(tokens: int, shared: int | None) -> Charge:
            cached = 0 if shared is None else round(unlogged + shared * scale)
            return self._priced(call, round(unlogged + tokens * scale), cached, output)

        shared = None
        if last and last.view.budget.schemas == view.budget.schemas:
            shared = view.budget.schema_tokens + counter.count(
                _common_prefix(last.view.messages, view.messages)
            )
        fixed = counter.count_tokens(call.tool_schemas) + counter.count(view.budget.system)
        kept, ends = self._follow(call.history.turns), self._ends
        room = (self._budget.tokens - unlogged) / scale - fixed
        start = min(bisect_left(ends, ends[-1] - room), max(len(self._turns) - 1, 0))
        still_cached = max(ends[kept] - ends[start], 0) if start == self._window_start else 0
        self._window_start = start
        is_warm = last and last.view.budget.system == view.budget.system
        return Compared(
            charge(view.tokens, shared),
            charge(fixed + ends[-1], fixed + ends[kept] if is_warm else None),
            charge(fixed + ends[-1] - ends[start], fixed + still_cached if is_warm else None),
        )

    def _follow(self, turns: list[Turn]) -> int:
        """Catch up with the conversation. Returns how many of its first turns are unchanged."""
        kept = min(len(turns), len(self._turns))
        while kept and turns[kept - 1] is not self._turns[kept - 1]:
            kept -= 1
        del self._turns[kept:], self._ends[kept + 1 :]
        for turn in turns[kept:]:
            self._turns.append(turn)
            self._ends.append(self._ends[-1] + self._budget.counter.count(turn.messages))
        return kept

    def _priced(self, call: ModelCall, tokens: int, cached: int, output: int) -> Charge:
        cached = cached if cached >= _MIN_CACHED_TOKENS else 0
        cost = list_price(
            *split(self._model or self._current_model),
            (call.reply and call.reply.created) or time.time(),
            input_tokens=tokens,
            cache_read_tokens=cached,
            cache_write_tokens=tokens - cached if tokens >= _MIN_CACHED_TOKENS else 0,
            output_tokens=output,
        )
        return Charge(tokens, cached, output, cost)


def split(model: str) -> tuple[str, str]:
    """The provider, if one is named, and the model."""
    provider, _, name = model.partition("/")
    return (provider, name) if name else ("", model)


def model_of(reply: AIMessage) -> str:
    return "/".join(filter(None, [reply.provider, reply.model]))


def _common_prefix(before: list[Message], now: list[Message]) -> Iterable[Message]:
    pairs = takewhile(lambda p: p[0] is p[1] or p[0] == p[1], zip(before, now, strict=False))
    return (message for message, _ in pairs)
