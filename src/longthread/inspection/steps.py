"""The model calls of a conversation: replayed through the engine, or read from a log."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from longthread.context import recall
from longthread.context.budget import DEFAULT_BUDGET, Budget
from longthread.context.engine import Engine, Policy
from longthread.context.entries import Entry
from longthread.context.history import History
from longthread.context.view import View
from longthread.messages import AIMessage, calls_of, to_json
from longthread.messages.saved import Saved
from longthread.thread import Thread


class Step(Struct, frozen=True):
    """One request.

    Attributes:
        history: The state at that moment. It moves on when the next step is asked for.
        news: What has entered the history since the step before.
        reply: None for a request that has not been answered yet.
        own_schemas: The tool definitions that would be sent without the engine.
    """

    history: History
    news: list[Entry]
    view: View
    reply: AIMessage | None
    own_schemas: str = ""


class _Fold:
    def __init__(self) -> None:
        self.history = History()
        self._news: list[Entry] = []

    def record(self, entry: Entry) -> None:
        self.history.apply(entry)
        self._news.append(entry)

    def step(self, view: View, reply: AIMessage | None, own_schemas: str = "") -> Iterator[Step]:
        news, self._news = self._news, []
        yield Step(self.history, news, view, reply, own_schemas)
        if reply:
            self.record(replace(reply, prefix=view.fingerprint) if reply.signed else reply)


def replayed(saved: Saved, budget: Budget) -> Iterator[Step]:
    """The requests that an `Agent` would have made, had the model given these replies."""
    messages = [message for _, message in saved.messages]
    lead = tuple(takewhile(lambda message: message.role == "system", messages))
    tools = found if isinstance(found := saved.body.get("tools"), list) else []
    plain = replace(budget, lead=lead, schemas=to_json(tools).decode() if tools else "")
    wired = replace(plain, schemas=to_json([*tools, recall.definition(saved.format)]).decode())
    has_tools = bool(tools) or any(map(calls_of, messages))
    fold = _Fold()
    engine = Engine(fold.history, Policy(), fold.record)

    def step(reply: AIMessage | None) -> Iterator[Step]:
        view = engine.view(wired if has_tools or engine.would_omit(plain) else plain)
        return fold.step(view, reply, plain.schemas)

    for message in messages[len(lead) :]:
        if isinstance(message, AIMessage) and fold.history.messages:
            yield from step(message)
        else:
            fold.record(message)
    if messages[-1].role != "assistant":
        yield from step(None)


def logged(thread: Thread, budget: Budget) -> Iterator[Step]:
    """The requests of the active branch. Every decision is the log's: none is taken afresh."""
    options, fold = thread.options, _Fold()
    # Sliding windows alone leave nothing in the log, so the engine applies them again.
    engine = Engine(fold.history, replace(options.policy, hide_rules=()), lambda decision: None)
    room = options.within(options.compression_max_tokens or DEFAULT_BUDGET)
    budget = replace(budget, tokens=room if options.policy.slides else sys.maxsize)
    for entry in thread.log.path_entries():
        if isinstance(entry, AIMessage) and was_generated(entry):
            lead = tuple(filter(None, [fold.history.system]))
            yield from fold.step(engine.view(replace(budget, lead=lead)), entry)
        else:
            fold.record(entry)


def was_generated(reply: AIMessage) -> bool:
    """Whether a model wrote it, as against a program that put it into the thread."""
    return bool(reply.model or reply.finish_reason)
