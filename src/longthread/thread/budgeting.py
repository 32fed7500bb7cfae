"""Works out a request's budget from the model, the settings and what earlier requests taught."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from longthread.context.budget import DEFAULT_BUDGET, Budget, input_room
from longthread.context.engine import Policy
from longthread.context.history import History
from longthread.messages import Message, calculator
from longthread.profiles import Profile
from longthread.thread.limits import Limits
from longthread.thread.log import Calibrated
from longthread.tokens import context_window

# The fewest tokens of conversation that are worth sending.
LEAST_ROOM = 256
# A request of so few bytes fits any hosted model, so the slow catalogue of windows stays unloaded.
_FITS_ANY_WINDOW = 16_000
# Tokens that only the provider sees may have grown by this much since it last reported them.
_UNEXPLAINED_GROWTH = 1.1


class ModelFacts(Protocol):
    """What fitting needs to know of a model. `Model` describes the attributes."""

    name: str
    provider: str
    window: int | None
    max_tokens: int | None
    takes_tools: bool


class NamedModel(Struct):
    """A model that someone else calls, so that little more than its name is known."""

    name: str = ""
    provider: str = ""
    window: int | None = None
    max_tokens: int | None = None
    takes_tools: bool = True


class Preamble(Struct, frozen=True):
    """What a request holds besides the conversation.

    Attributes:
        schemas: The caller's own tool definitions and output schema, as they are sent.
        with_recall: The same with `recall` among the tools. Empty if it cannot be offered.
        always_recall: Offer it from the first request, so that the tools never change.
        for_reply: A model is to answer, so the user must speak first and last.
    """

    system: tuple[Message, ...] = ()
    schemas: str = ""
    with_recall: str = ""
    always_recall: bool = False
    for_reply: bool = True


class Learned(Struct, frozen=True):
    """
    Attributes:
        window: The model's window, as the provider named it in an error.
    """

    window: int | None
    limits: Limits
    counts: Calibrated


def budget_for(
    model: ModelFacts,
    profile: Profile,
    learned: Learned,
    history: History,
    policy: Policy,
    preamble: Preamble,
) -> Budget:
    tokens = most_tokens(model, policy, learned.window, lambda: _bytes(history, preamble))
    budget = Budget(
        min(tokens, learned.limits.ceiling or tokens),
        policy.counter or calculator(profile.encoder),
        learned.counts.scale,
        preamble.system,
        preamble.schemas,
        preamble.for_reply,
        replace(profile, checks_images=True) if learned.limits.checks_images else profile,
    )
    if learned.counts.lasting:
        return _less_unexplained(budget, learned.counts.unexplained, history, policy)
    return budget


def most_tokens(
    model: ModelFacts, policy: Policy, reported_window: int | None, size: Callable[[], float]
) -> int:
    """What the settings and the model's window allow. `size` gives the request's bytes."""
    tokens = policy.max_tokens or DEFAULT_BUDGET
    window = reported_window or model.window
    if not (window or policy.max_tokens) and model.name and size() > _FITS_ANY_WINDOW:
        window = context_window(model.provider, model.name)
    room = input_room(window, model.max_tokens) if window else tokens
    return min(tokens, room, policy.sliding_tokens or tokens)


def _bytes(history: History, preamble: Preamble) -> float:
    """A conversation that has been cut counts as large, so that its budget does not move."""
    text = len(preamble.schemas) + sum(len(message.content) for message in preamble.system)
    return math.inf if history.omits else text + history.tally.bound


def _less_unexplained(budget: Budget, unexplained: int, history: History, policy: Policy) -> Budget:
    """Once tokens that only the provider sees would overflow, the turns give way for them."""
    turns = history.tally.tokens(budget.counter)
    total = turns + unexplained * _UNEXPLAINED_GROWTH / budget.scale
    if total <= budget.room:
        return budget
    required = sum(turn.tokens(budget.counter) for turn in policy.strategy.pins.required(history))
    room = max(budget.room * turns / total, required + LEAST_ROOM)
    return replace(budget, tokens=min(budget.tokens, int((budget.fixed + room) * budget.scale)))
