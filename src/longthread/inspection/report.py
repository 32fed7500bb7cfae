"""Goes through a conversation's steps, and gathers the figures and the contents."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from longthread.context.budget import Budget
from longthread.context.engine import Policy
from longthread.context.entries import Compacted
from longthread.errors import ContextWarning, MessageError
from longthread.inspection.bills import Charge, Compared, Meter, model_of, reported, split, total
from longthread.inspection.calls import ModelCall, logged, replayed, was_generated
from longthread.inspection.contents import Contents
from longthread.messages import AIMessage
from longthread.thread import Thread
from longthread.thread.budgeting import NamedModel, Preamble
from longthread.thread.fitter import Fitter
from longthread.thread.log import Log, Spent
from longthread.tokens import context_window
from longthread.wire.saved import Saved

DEFAULT_MODEL = "openai/gpt-4.1"


class StepFigures(Struct, frozen=True):
    compacted: bool
    estimated: Compared[Charge]
    reported: Charge | None


class Figures(Struct, frozen=True, kw_only=True):
    """docs/inspect.md explains the fields."""

    replayed: bool
    model: str
    budget: int
    window: int | None
    compactions: int
    estimated: Compared[Charge]
    reported: Charge | None
    steps: list[StepFigures]


class Report(Struct, frozen=True):
    figures: Figures
    contents: Contents


def inspect_saved(saved: Saved, model: str | None = None, budget: int | None = None) -> Report:
    """Replay a saved conversation through the engine."""
    named = saved.body.get("model")
    model = model or (named if named and isinstance(named, str) else DEFAULT_MODEL)
    fitter, policy = _fitter(model), Policy(max_tokens=budget)
    sized = fitter.budget(Log(), policy, Preamble())
    return _report(replayed(saved, fitter, policy), sized, model, model, replayed=True)


def inspect_thread(thread: Thread, model: str | None = None, budget: int | None = None) -> Report:
    """Read a thread's log. `model` and `budget` affect only what it is compared with."""
    log, policy = thread.log, thread.options.policy
    replies = [e for e in log.path_entries() if isinstance(e, AIMessage) and was_generated(e)]
    if not replies:
        raise MessageError("no model has replied in this session yet")
    last = next((reply for reply in reversed(replies) if reply.model), replies[-1])
    if budget:
        policy = replace(policy, max_tokens=budget, sliding_tokens=None)
    sized = _fitter(model_of(last)).budget(log, policy, Preamble())
    spent = [reported(entry.reply) for entry in log.entries if isinstance(entry, Spent)]
    calls, extra_charges = logged(thread, sized), list(filter(None, spent))
    return _report(calls, sized, model or model_of(last), model, extra_charges, replayed=False)


def _fitter(model: str) -> Fitter:
    provider, name = split(model)
    return Fitter(NamedModel(name, provider, context_window(provider, name)))


def _report(
    calls: Iterable[ModelCall],
    budget: Budget,
    model: str,
    priced_as: str | None,
    extra_charges: Sequence[Charge] = (),
    *,
    replayed: bool,
) -> Report:
    """`extra_charges` are for the engine's own model calls, such as for notes."""
    meter, contents = Meter(budget, priced_as), Contents(budget)
    rows: list[StepFigures] = []
    with warnings.catch_warnings(action="ignore", category=ContextWarning):  # The report shows it.
        for call in calls:
            compacted = any(isinstance(entry, Compacted) for entry in call.new_entries)
            rows.append(StepFigures(compacted, meter.measure(call), reported(call.reply)))
            contents.add(call)
    if not rows:
        raise MessageError("nothing in this conversation is a request to a model")
    reported_charges = [row.reported for row in rows if row.reported]
    figures = Figures(
        replayed=replayed,
        model=model,
        budget=budget.tokens,
        window=context_window(*split(model)),
        compactions=sum(row.compacted for row in rows),
        estimated=Compared(
            total([*(row.estimated.longthread for row in rows), *extra_charges]),
            total([row.estimated.uncompressed for row in rows]),
            total([row.estimated.sliding_window for row in rows]),
        ),
        reported=total([*reported_charges, *extra_charges]) if reported_charges else None,
        steps=rows,
    )
    return Report(figures, contents)
