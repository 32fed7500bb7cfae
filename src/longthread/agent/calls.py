"""Runs the tool calls of a thread: in order, once each, and only with the approval they need."""

from __future__ import annotations

import asyncio
import inspect
import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field

from longthread import runtime
from longthread.agent.toolset import Toolset
from longthread.context.entries import Started
from longthread.errors import MessageError, ThreadConflictError
from longthread.messages import (
    Message,
    StreamEvent,
    ToolCall,
    ToolCallEvent,
    ToolMessage,
    ToolResultEvent,
)
from longthread.thread import Thread
from longthread.tools import Tool, answer, failure


@dataclass
class CallRunner:
    """
    Attributes:
        produced: The messages that the run has added, which each result joins.
    """

    thread: Thread
    toolset: Toolset
    auto_tool_call: bool
    tool_timeout: float | None
    produced: list[Message] = field(default_factory=list)
    _tools: dict[str, Tool] | None = None

    async def run_all(self, calls: list[ToolCall]) -> AsyncGenerator[StreamEvent, None]:
        """Run the calls that need no approval, in order."""
        for call in calls:
            yield ToolCallEvent(call)
        overdue: ToolCall | None = None
        for batch in self.toolset.batches(calls):
            unanswered = set(map(id, self.due()))  # the reader may have stepped in
            due = [c for c in batch if id(c) in unanswered and not self.needs_approval(c)]
            if overdue:  # Python cannot stop a thread, so these would run beside it
                for call in due:
                    reason = f"not run: {overdue.name} timed out and may still be running"
                    yield ToolResultEvent(await self._store(call, failure(call, reason)))
            elif len(due) == 1:
                started = time.monotonic()
                result = await self.run(due[0])
                if result.is_error and self._may_still_run(due[0], time.monotonic() - started):
                    overdue = due[0]
                yield ToolResultEvent(result)
            elif due:
                async with aclosing(runtime.looped(self._run_at_once(due))) as results:
                    async for result in results:
                        yield ToolResultEvent(result)

    def _may_still_run(self, call: ToolCall, seconds: float) -> bool:
        """Whether a call with effects timed out, and could not be cancelled."""
        tool = self.toolset.tools.get(call.name)
        if not tool or self.toolset.may_overlap(call) or inspect.iscoroutinefunction(tool.function):
            return False
        return seconds >= (tool.timeout or self.tool_timeout or math.inf)

    async def _run_at_once(self, calls: list[ToolCall]) -> AsyncGenerator[ToolMessage, None]:
        tasks = [asyncio.ensure_future(self.run(call)) for call in calls]
        try:
            for finished in asyncio.as_completed(tasks):
                yield await finished
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def run(self, call: ToolCall) -> ToolMessage:
        """Run a pending call. Its start is logged first, so that it can never run twice."""
        log = self.thread.log
        async with log:
            pending = own_call(call, self.due())
            log.append(Started((call.id,)))
        self._tools = self._tools or self.toolset.for_thread(self.thread)
        result = await runtime.on_loop(answer(call, self._tools, self.tool_timeout))
        if call.args != pending.args:  # or the model would report on what it had asked for
            result = result.with_text(f"(The user ran it with {call.arguments}.)\n{result.content}")
        return await self._store(pending, result)

    async def _store(self, call: ToolCall, result: ToolMessage) -> ToolMessage:
        log = self.thread.log
        async with log:
            if not log.history.awaits(call):
                raise conflict(f"{call.name} was running", result)
            self.produced.append(self.thread.append(result))
        return result

    def due(self) -> list[ToolCall]:
        """The pending calls, and those that were interrupted but are safe to make again."""
        history, toolset = self.thread.log.history, self.toolset
        return [
            c for c in history.unanswered if not history.has_started(c) or toolset.may_repeat(c)
        ]

    def needs_approval(self, call: ToolCall) -> bool:
        if self.auto_tool_call or call.name == self.toolset.recall_name:
            return False
        return not self.thread.log.history.has_started(call)  # which took an approval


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


def conflict(during: str, message: Message) -> ThreadConflictError:
    """The error for a reply or result whose place in the thread has been taken."""
    error = ThreadConflictError(
        f"the thread changed while {during}; the outcome is in this error's .messages. "
        "Give each concurrent run a thread of its own, such as thread.copy()"
    )
    error.messages = [message]
    return error
