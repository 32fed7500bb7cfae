"""The model calls of a conversation: replayed through the engine, or read from a log."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from longthread.context import recall
from longthread.context.budget import Budget
from longthread.context.engine import Engine, Policy
from longthread.context.entries import Entry
from longthread.context.history import History
from longthread.context.view import View
from longthread.messages import AIMessage, Usage, calls_of, to_json
from longthread.thread import Thread
from longthread.thread.budgeting import Preamble
from longthread.thread.fitter import Fitter
from longthread.thread.follower import Follower
from longthread.wire.registry import format_for_dicts
from longthread.wire.saved import Saved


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


def replayed(saved: Saved, fitter: Fitter, policy: Policy) -> Iterator[Step]:
    """The requests that an `Agent` would have made, had the model given these replies."""
    messages = [message for _, message in saved.messages]
    system = tuple(takewhile(lambda message: message.role == "system", messages))
    tools = found if isinstance(found := saved.body.get("tools"), list) else []
    preamble = Preamble(
        system,
        to_json(tools).decode() if tools else "",
        to_json([*tools, format_for_dicts(saved.format).request.tool(recall.spec())]).decode(),
        always_recall=bool(tools) or any(map(calls_of, messages)),
    )
    follower, reported = Follower(), 0

    def step(reply: AIMessage | None) -> Step:
        nonlocal reported
        log = follower.log
        follower.unanswered = fitter.begin(log, policy, preamble)
        view = follower.unanswered.view()
        news = [entry for entry in log.entries[reported:] if isinstance(entry, Entry)]
        reported = len(log.entries)
        return Step(log.history, news, view, reply, preamble.schemas)

    for message in messages[len(system) :]:
        if isinstance(message, AIMessage):
            # What the file says of a prompt's size is about another request than the one made here.
            message = replace(message, usage=Usage())
            if follower.log.entries:
                yield step(message)
        follower.add(message)
    if messages[-1].role != "assistant":
        yield step(None)


def logged(thread: Thread, budget: Budget) -> Iterator[Step]:
    """The requests of the active branch. Every decision is the log's: none is taken afresh."""
    policy, history = thread.options.policy, History()
    # Sliding windows alone leave nothing in the log, so the engine applies them again.
    engine = Engine(history, replace(policy, hide_rules=()), lambda decision: None)
    budget = replace(budget, tokens=policy.sliding_tokens or sys.maxsize)
    news: list[Entry] = []
    for entry in thread.log.path_entries():
        if isinstance(entry, AIMessage) and was_generated(entry):
            view = engine.view(replace(budget, system=tuple(filter(None, [history.system]))))
            yield Step(history, news, view, entry)
            news = []
        history.apply(entry)
        news.append(entry)


def was_generated(reply: AIMessage) -> bool:
    """Whether a model wrote it, as against a program that put it into the thread."""
    return bool(reply.model or reply.finish_reason)
