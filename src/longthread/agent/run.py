"""The agent loop. Blocking, async and streaming calls all consume its one stream of events."""

from __future__ import annotations

import asyncio
import itertools
import warnings
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import cast

from msgspec.structs import replace

from longthread import runtime
from longthread.agent import traced
from longthread.agent.calls import CallRunner, conflict
from longthread.agent.note import write_note
from longthread.agent.remembering import Remembering
from longthread.agent.toolset import RequestOptions, Toolset
from longthread.context.entries import Removed
from longthread.context.view import View
from longthread.errors import (
    BadRequestError,
    ContextWarning,
    LongthreadError,
    MessageError,
    StepLimitError,
)
from longthread.messages import (
    AIMessage,
    AssistantEvent,
    StreamEvent,
    SystemMessage,
    ThinkingEvent,
    ToolCall,
    new_call_id,
)
from longthread.models import Model
from longthread.thread import Thread
from longthread.thread.fitter import Fitter, Fitting
from longthread.thread.log import Spent


@dataclass
class Run:
    """One agent answering one thread.

    Attributes:
        reply: The model's newest reply.
    """

    thread: Thread
    model: Model
    fitter: Fitter
    calls: CallRunner
    prompt: SystemMessage | None
    max_steps: int
    stream: bool = False
    memory: Remembering | None = None
    reply: AIMessage = field(init=False)
    _note: str = ""

    @property
    def toolset(self) -> Toolset:
        return self.calls.toolset

    def events(self) -> AsyncGenerator[StreamEvent, None]:
        return traced.turn(self, self._steps())

    async def prepare(self) -> None:
        await runtime.on_loop(self.model.prepare())
        await self.toolset.prepare()

    @runtime.loop_free
    async def _steps(self) -> AsyncGenerator[StreamEvent, None]:
        try:
            await self.prepare()
            if self.memory:
                await self.memory.withdraw_outdated()
                if user_messages := self.memory.new_messages():
                    await self.memory.remember(user_messages, (await self._view())[1])
            for step in itertools.count():
                if calls := self.calls.due():
                    self.reply = cast(AIMessage, self.thread.log.history.turns[-1].head)
                    must_wait = any(map(self.calls.needs_approval, calls))
                    async with aclosing(self.calls.run_all(calls)) as events:
                        async for event in events:
                            yield event
                    if must_wait:
                        return
                if step == self.max_steps:
                    raise StepLimitError(f"no answer after {step} steps; run again to carry on")
                async with aclosing(self._get_reply()) as events:
                    async for event in events:
                        yield event
                if not self.reply.tool_calls:
                    if self.memory:
                        await self.memory.keep(self.reply, self.model)
                    return
        except LongthreadError as error:
            error.messages = [*self.calls.produced, *error.messages]
            raise

    async def _get_reply(self) -> AsyncGenerator[StreamEvent, None]:
        """Get a reply into the thread, shrinking the request for as long as it proves too large."""
        thread, log = self.thread, self.thread.log
        if not len(thread) and not self.prompt:
            raise MessageError("the thread is empty: add a message for the agent to answer")
        version, log.caller = log.version, self
        fitting: Fitting | None = None
        while True:
            fitting, view = await self._view(fitting)
            text: list[str] = []
            shown = False
            try:
                async with aclosing(self._generate(view, self.options(fitting))) as parts:
                    async for part in parts:
                        if isinstance(part, AIMessage):
                            reply = part
                            continue
                        shown = True
                        if part.reasoning:
                            yield ThinkingEvent(part.reasoning)
                        if part.content:
                            text.append(part.content)
                            yield AssistantEvent(part.content)
            except BadRequestError as error:
                async with log:
                    if shown or not self._retry(fitting, error):
                        raise
                continue
            except (asyncio.CancelledError, GeneratorExit, KeyboardInterrupt):
                # The user has read this much, so it stays, unless a newer run has begun since.
                async with log:
                    if text and log.caller is self and log.version == version:
                        thread.append(AIMessage("".join(text), finish_reason="cancelled"))
                raise
            async with log:
                if shown or not fitting.retry_if_truncated(reply):
                    self._keep(reply, fitting, version)
                    break
                log.append(Spent(reply))
        self._report_early_end(reply)

    def begin(self) -> Fitting:
        thread = self.thread
        preamble = self.toolset.preamble(self.prompt or thread.log.history.system)
        return self.fitter.begin(thread.log, thread.options.policy, preamble)

    def options(self, fitting: Fitting) -> RequestOptions:
        return self.toolset.options(with_recall=fitting.offers_recall)

    def _generate(self, view: View, options: RequestOptions) -> traced.Parts:
        request = options.request(view.messages, self.thread, stream=self.stream)
        return traced.generate(self.model, request)

    async def _view(self, fitting: Fitting | None = None) -> tuple[Fitting, View]:
        """The next view of a request, which is begun here if none is given."""
        thread = self.thread
        async with thread.log:
            if fitting is None:
                fitting, self._note = self.begin(), ""
            wants_note = thread.options.compression_prompt and not self._note
            if not (wants_note and fitting.engine.overflows(fitting.budget)):
                return fitting, fitting.view(self._note)
        self._note = await runtime.on_loop(write_note(self.model, thread, fitting, self.toolset))
        async with thread.log:
            return fitting, fitting.view(self._note)

    def _retry(self, fitting: Fitting, error: BadRequestError) -> bool:
        return fitting.retry(error)

    def _report_early_end(self, reply: AIMessage) -> None:
        if reply.refused:
            unrun = ", so its calls were not run" if reply.tool_calls else ""
            problem = f"refused to answer ({reply.finish_reason}){unrun}"
        elif reply.finish_reason == "length":
            problem = "was cut off at its limit of output tokens; raise max_tokens"
        else:
            return
        warnings.warn(f"{self.model.name} {problem}", ContextWarning, stacklevel=2)

    def _keep(self, reply: AIMessage, fitting: Fitting, version: int) -> None:
        log = self.thread.log
        if log.version != version:
            log.append(Spent(reply))
            raise conflict("the model was answering", reply)
        reply = fitting.accept(reply)
        if reply.refused:
            reply = replace(reply, tool_calls=())
        calls = _with_unique_ids(reply.tool_calls, log.history.call_ids)
        self.reply = reply if calls == reply.tool_calls else replace(reply, tool_calls=calls)
        self.calls.produced.append(self.thread.append(self.reply))
        if not calls:
            self._tidy()

    def _tidy(self) -> None:
        """Take out of the finished turn what the thread's `auto_append_*` options do not want."""
        options, log = self.thread.options, self.thread.log
        unwanted = [] if options.auto_append_ai_message else [self.reply.id]
        wanted = {
            "assistant": options.auto_append_tool_calls,
            "tool": options.auto_append_tool_results,
        }
        earlier = itertools.islice(reversed(log.history.turns), 1, None)
        for turn in itertools.takewhile(lambda turn: turn.results, earlier):
            unwanted += (message.id for message in turn.messages if not wanted[message.role])
        if unwanted:
            log.append(Removed(tuple(unwanted)))


def _with_unique_ids(calls: Sequence[ToolCall], used: set[str]) -> tuple[ToolCall, ...]:
    """Some servers give blank or repeated ids, and approvals and results go by id."""
    unique: dict[str, ToolCall] = {}
    for call in calls:
        id = call.id if call.id and call.id not in used and call.id not in unique else new_call_id()
        unique[id] = call if id == call.id else replace(call, id=id)
    return tuple(unique.values())
