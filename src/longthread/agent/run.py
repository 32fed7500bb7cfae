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
from longthread.agent.note import write_note
from longthread.agent.remembering import Remembering
from longthread.agent.toolset import RequestOptions, Toolset
from longthread.context.entries import Removed, Started
from longthread.context.view import View
from longthread.errors import (
    BadRequestError,
    ContextWarning,
    LongthreadError,
    MessageError,
    StepLimitError,
    ThreadConflictError,
)
from longthread.messages import (
    AIMessage,
    AssistantEvent,
    Message,
    StreamEvent,
    SystemMessage,
    ThinkingEvent,
    ToolCall,
    ToolCallEvent,
    ToolMessage,
    ToolResultEvent,
    new_call_id,
)
from longthread.models import Model
from longthread.thread import Thread
from longthread.thread.fitter import Fitter, Fitting
from longthread.thread.log import Spent
from longthread.tools import Tool, answer


@dataclass
class Run:
    """One agent answering one thread.

    Attributes:
        produced: The messages that this run has added.
        reply: The model's newest reply.
    """

    thread: Thread
    model: Model
    fitter: Fitter
    toolset: Toolset
    prompt: SystemMessage | None
    auto_tool_call: bool
    max_steps: int
    tool_timeout: float | None
    stream: bool = False
    memory: Remembering | None = None
    produced: list[Message] = field(default_factory=list)
    reply: AIMessage = field(init=False)
    _note: str = ""
    _tools: dict[str, Tool] | None = None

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
                if calls := self._due():
                    must_wait = any(map(self._needs_approval, calls))
                    async with aclosing(self._use_tools(calls)) as events:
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
            error.messages = [*self.produced, *error.messages]
            raise

    # The model's side of a step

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
                # The user has read this much. A stream that is closed late must not cut in, though.
                async with log:
                    if text and log.caller is self and log.version == version:
                        thread.append(AIMessage("".join(text), finish_reason="cancelled"))
                raise
            async with log:
                if shown or not fitting.retry_unread(reply):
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
            raise _conflict("the model was answering", reply)
        reply = fitting.accept(reply)
        if reply.refused:
            reply = replace(reply, tool_calls=())
        calls = _with_unique_ids(reply.tool_calls, log.history.call_ids)
        self.reply = reply if calls == reply.tool_calls else replace(reply, tool_calls=calls)
        self.produced.append(self.thread.append(self.reply))
        if not calls:
            self._tidy()

    # The tools' side of a step

    async def _use_tools(self, calls: list[ToolCall]) -> AsyncGenerator[StreamEvent, None]:
        self.reply = cast(AIMessage, self.thread.log.history.turns[-1].head)
        for call in calls:
            yield ToolCallEvent(call)
        for batch in self.toolset.batches(calls):
            unanswered = set(map(id, self._due()))  # the reader may have stepped in
            due = [c for c in batch if id(c) in unanswered and not self._needs_approval(c)]
            if len(due) == 1:
                yield ToolResultEvent(await self.use_tool(due[0]))
            elif due:
                async with aclosing(runtime.looped(self._use_at_once(due))) as results:
                    async for result in results:
                        yield ToolResultEvent(result)

    async def _use_at_once(self, calls: list[ToolCall]) -> AsyncGenerator[ToolMessage, None]:
        tasks = [asyncio.ensure_future(self.use_tool(call)) for call in calls]
        try:
            for finished in asyncio.as_completed(tasks):
                yield await finished
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def use_tool(self, call: ToolCall) -> ToolMessage:
        """Run a pending call. Its start is logged first, so that it can never run twice."""
        log = self.thread.log
        async with log:
            pending = own_call(call, self._due())
            log.append(Started((call.id,)))
        self._tools = self._tools or self.toolset.for_thread(self.thread)
        result = await runtime.on_loop(answer(call, self._tools, self.tool_timeout))
        if call.args != pending.args:  # or the model would report on what it had asked for
            result = result.with_text(f"(The user ran it with {call.arguments}.)\n{result.content}")
        async with log:
            if not log.history.awaits(pending):
                raise _conflict(f"{call.name} was running", result)
            self.produced.append(self.thread.append(result))
        return result

    def _due(self) -> list[ToolCall]:
        """The pending calls, and those that were interrupted but are safe to make again."""
        history, toolset = self.thread.log.history, self.toolset
        return [
            c for c in history.unanswered if not history.has_started(c) or toolset.may_repeat(c)
        ]

    def _needs_approval(self, call: ToolCall) -> bool:
        if self.auto_tool_call or call.name == self.toolset.recall_name:
            return False
        return not self.thread.log.history.has_started(call)  # which took an approval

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


def own_call(call: ToolCall, due: list[ToolCall]) -> ToolCall:
    """The thread's own copy of a call that is due."""
    if sum(own.id == call.id for own in due) > 1:  # as only an imported conversation can have
        raise MessageError(f"several pending calls have the id {call.id!r}: give each its own")
    for own in due:
        if (own.id, own.name) == (call.id, call.name):
            return own
    raise ThreadConflictError(
        f"the call {call.id} to {call.name} is not pending: it has been run, or the thread moved on"
    )


def _with_unique_ids(calls: Sequence[ToolCall], used: set[str]) -> tuple[ToolCall, ...]:
    """Some servers give blank or repeated ids, and approvals and results go by id."""
    unique: dict[str, ToolCall] = {}
    for call in calls:
        id = call.id if call.id and call.id not in used and call.id not in unique else new_call_id()
        unique[id] = call if id == call.id else replace(call, id=id)
    return tuple(unique.values())


def _conflict(during: str, message: Message) -> ThreadConflictError:
    error = ThreadConflictError(
        f"the thread changed while {during}; the outcome is in this error's .messages. "
        "Give each concurrent run a thread of its own, such as thread.copy()"
    )
    error.messages = [message]
    return error
