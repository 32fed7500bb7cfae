"""Has the model write the note that joins a digest."""

from __future__ import annotations

import asyncio
import contextlib
import warnings
from itertools import accumulate, takewhile

from msgspec.structs import replace

from longthread.agent import traced
from longthread.agent.toolset import Offer
from longthread.context.budget import Budget
from longthread.context.digest import note_tokens
from longthread.context.tally import Tally
from longthread.context.turn import CONTINUE
from longthread.errors import BudgetError, ContextWarning, ModelError
from longthread.messages import AIMessage, HumanMessage, Message
from longthread.models import Model, Request
from longthread.thread import Thread
from longthread.thread.log import Spent

# The digest keeps the names and figures far better than a summary does, so this asks for the rest.
_PROMPT = (
    "The older part of this conversation is about to be replaced by a list of its steps, with "
    "excerpts. Write a note to go with that list, for whoever carries on: where the work stands, "
    "what was decided or ruled out and why, and what is to be done next. Keep what still holds of "
    "any earlier note. Leave out details that the list will have, such as file contents and data."
)
_SECONDS = 90
_MOST_TURNS_UNSEEN = 3


async def write_note(model: Model, thread: Thread, budget: Budget, offer: Offer) -> str:
    """The note, or nothing if none is wanted or it fails: the digest alone serves."""
    prompt = thread.options.compression_prompt
    if not prompt:
        return ""
    words = note_tokens(budget) // 2
    ask = HumanMessage(
        f"{_PROMPT if prompt is True else prompt}\n"
        f"Call no tools. Reply with the note alone, in at most {words} words."
    )
    budget = replace(budget, schemas=offer.schemas)
    try:
        messages = _seen_so_far(thread, budget, budget.counter.count_message(ask))
        request = offer.request([*messages, ask], thread)
        # Where forbidding calls would cost the cache, it is done only if asking did not help.
        for allow_calls in (True, False) if budget.profile.cache_marks else (False,):
            reply = await _reply_to(replace(request, allow_calls=allow_calls), model)
            async with thread.log:
                thread.log.append(Spent(reply))
            if not reply.tool_calls:
                return "" if reply.refused else reply.content.strip()
    except (ModelError, BudgetError, TimeoutError) as error:
        reason = str(error) or f"it took over {_SECONDS} s"
        warnings.warn(f"no note joins this digest: {reason}", ContextWarning, stacklevel=2)
    return ""


async def _reply_to(request: Request, model: Model) -> AIMessage:
    async with (
        asyncio.timeout(_SECONDS),
        contextlib.aclosing(traced.generate(model, request)) as parts,
    ):
        (reply,) = [part async for part in parts if isinstance(part, AIMessage)]
    return reply


def _seen_so_far(thread: Thread, budget: Budget, reserve: int) -> list[Message]:
    """The cached start of the view, or where that misses much, a compacted view of everything."""
    engine, room = thread.engine(), budget.room - reserve
    live = engine.history.live
    totals = accumulate(turn.tokens(budget.counter) for turn in live)
    turns = live[: sum(1 for _ in takewhile(lambda total: total <= room, totals))]
    if turns and len(live) - len(turns) <= _MOST_TURNS_UNSEEN:
        view = engine.view_of(Tally(turns), budget)
    else:
        view = thread.preview(
            replace(budget, tokens=budget.tokens - int(reserve * budget.scale) - 1)
        )
    return view.messages[:-1] if view.messages[-1] is CONTINUE else view.messages
