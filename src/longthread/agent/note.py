"""Has the model write the note that joins a digest."""

from __future__ import annotations

import asyncio
import contextlib
import warnings

from msgspec.structs import replace

from longthread.agent import traced
from longthread.agent.toolset import Toolset
from longthread.errors import BudgetError, ContextWarning, ModelError
from longthread.messages import AIMessage, Request
from longthread.models import Model
from longthread.thread import Thread
from longthread.thread.fitter import Fitting
from longthread.thread.log import Spent

_SECONDS = 90  # the user is waiting, and the digest can serve without a note


async def write_note(model: Model, thread: Thread, fitting: Fitting, toolset: Toolset) -> str:
    """The note, or nothing if none is wanted or it fails: the digest alone serves."""
    prompt = thread.options.compression_prompt
    if not (prompt and fitting.engine.policy.strategy.takes_note):
        return ""
    try:
        async with thread.log:
            messages, with_recall = fitting.request_for_note(prompt)
        request = toolset.options(with_recall=with_recall).request(messages, thread)
        # Where forbidding calls would cost the cache, it is done only if asking did not help.
        for allow_calls in (True, False) if fitting.budget.profile.cache_marks else (False,):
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
