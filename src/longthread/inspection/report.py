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
from longthread.inspection.contents import Contents
from longthread.inspection.steps import Step, logged, replayed, was_generated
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
    """Read a thread's log. `model` and `budget` bear only on what it is compared with."""
    log, policy = thread.log, thread.options.policy
    replies = [e for e in log.path_entries() if isinstance(e, AIMessage) and was_generated(e)]
    if not replies:
        raise MessageError("no model has replied in this session yet")
    last = next((reply for reply in reversed(replies) if reply.model), replies[-1])
    if budget:
        policy = replace(policy, max_tokens=budget, sliding_tokens=None)
    sized = _fitter(model_of(last)).budget(log, policy, Preamble())
    spent = [reported(entry.reply) for entry in log.entries if isinstance(entry, Spent)]
    steps, aside = logged(thread, sized), list(filter(None, spent))
    return _report(steps, sized, model or model_of(last), model, aside, replayed=False)


def _fitter(model: str) -> Fitter:
    provider, name = split(model)
    return Fitter(NamedModel(name, provider, context_window(provider, name)))


def _report(
    steps: Iterable[Step],
    budget: Budget,
    model: str,
    priced_as: str | None,
    aside: Sequence[Charge] = (),
    *,
    replayed: bool,
) -> Report:
    """`aside` holds the calls that are no step, such as for notes. Only the engine makes them."""
    meter, contents = Meter(budget, priced_as), Contents(budget)
    rows: list[StepFigures] = []
    with warnings.catch_warnings(action="ignore", category=ContextWarning):  # the report shows it
        for step in steps:
            compacted = any(isinstance(entry, Compacted) for entry in step.news)
            rows.append(StepFigures(compacted, meter.measure(step), reported(step.reply)))
            contents.add(step)
    if not rows:
        raise MessageError("nothing in this conversation is a request to a model")
    said = [row.reported for row in rows if row.reported]
    figures = Figures(
        replayed=replayed,
        model=model,
        budget=budget.tokens,
        window=context_window(*split(model)),
        compactions=sum(row.compacted for row in rows),
        estimated=Compared(
            total([*(row.estimated.longthread for row in rows), *aside]),
            total([row.estimated.uncompressed for row in rows]),
            total([row.estimated.sliding_window for row in rows]),
        ),
        reported=total([*said, *aside]) if said else None,
        steps=rows,
    )
    return Report(figures, contents)
