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
from longthread.encoding import to_json
from longthread.messages import AIMessage, Usage, calls_of
from longthread.thread import Thread
from longthread.thread.budgeting import Preamble
from longthread.thread.fitter import Fitter
from longthread.thread.follower import Follower
from longthread.wire.registry import format_for_dicts
from longthread.wire.saved import Saved


class ModelCall(Struct, frozen=True):
    """One request and its reply.

    Attributes:
        history: The state at that moment. It changes when the next call is generated.
        new_entries: What has entered the history since the previous call.
        reply: None for a request that has not been answered yet.
        tool_schemas: The tool definitions that would be sent without the engine.
    """

    history: History
    new_entries: list[Entry]
    view: View
    reply: AIMessage | None
    tool_schemas: str = ""


def replayed(saved: Saved, fitter: Fitter, policy: Policy) -> Iterator[ModelCall]:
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
    follower, entries_seen = Follower(), 0

    def call(reply: AIMessage | None) -> ModelCall:
        nonlocal entries_seen
        log = follower.log
        follower.pending_request = fitter.begin(log, policy, preamble)
        view = follower.pending_request.view()
        new_entries = [entry for entry in log.entries[entries_seen:] if isinstance(entry, Entry)]
        entries_seen = len(log.entries)
        return ModelCall(log.history, new_entries, view, reply, preamble.schemas)

    for message in messages[len(system) :]:
        if isinstance(message, AIMessage):
            # The saved usage is for the original request, not for the one that is made here.
            message = replace(message, usage=Usage())
            if follower.log.entries:
                yield call(message)
        follower.add(message)
    if messages[-1].role != "assistant":
        yield call(None)


def logged(thread: Thread, budget: Budget) -> Iterator[ModelCall]:
    """The requests of the active branch. They follow the logged decisions, and make none."""
    policy, history = thread.options.policy, History()
    # Sliding windows alone leave nothing in the log, so the engine applies them again.
    engine = Engine(history, replace(policy, hide_rules=()), lambda decision: None)
    budget = replace(budget, tokens=policy.sliding_tokens or sys.maxsize)
    new_entries: list[Entry] = []
    for entry in thread.log.path_entries():
        if isinstance(entry, AIMessage) and was_generated(entry):
            view = engine.view(replace(budget, system=tuple(filter(None, [history.system]))))
            yield ModelCall(history, new_entries, view, entry)
            new_entries = []
        history.apply(entry)
        new_entries.append(entry)


def was_generated(reply: AIMessage) -> bool:
    """Whether a model wrote it, rather than a program that put it into the thread."""
    return bool(reply.model or reply.finish_reason)
