"""Runs the turns of a chat, and tells the screen what happens."""

from __future__ import annotations

import asyncio
import json
import warnings
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from longthread.agent import Agent
from longthread.cli.chat.keyboard import read_answer, typed_messages
from longthread.cli.chat.screen import Screen, gauge
from longthread.errors import ContextWarning, LongthreadError, NotFoundError
from longthread.messages import HumanMessage, ToolCall, ToolResultEvent
from longthread.text import one_line, printable
from longthread.thread import Thread

if TYPE_CHECKING:
    from longthread.memory.memory import Memory
    from longthread.store import ChatSession

_HISTORY_MESSAGES = 100  # Up brings back this many earlier messages, however long the chat is.
_DROPPED_CHARS = 100  # One line is enough to confirm which message was dropped.


@dataclass
class Conversation:
    agent: Agent
    thread: Thread
    screen: Screen
    session: ChatSession | None = None
    memory: Memory | None = None
    _trusted: set[str] = field(default_factory=set, init=False)

    def answer_once(self, prompt: str) -> None:
        self._prepare()
        self._send(prompt)

    def run_interactively(self) -> None:
        """Answer what the user types. An error or Ctrl-C ends only the turn."""
        self._prepare()
        model = "/".join(filter(None, (self.agent.model.provider, self.agent.model.name)))
        self.screen.note(f"{model} · Ctrl-C stops a reply · Ctrl-D quits")
        with self._reporting_errors():
            self._resume()
        turns = self.thread.log.history.user_turns[-_HISTORY_MESSAGES:]
        for text in typed_messages([printable(turn.head.content) for turn in turns]):
            with self._reporting_errors():
                if text.strip() == "/drop":
                    self._drop()
                else:
                    self._send(text)

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.screen.note("Stopped.")
        except LongthreadError as error:
            self.screen.error(error)
        if self._unanswered():
            self.screen.note("Your last message has no answer. Up, Enter retries; /drop drops it.")
        self.screen.note("")

    def _prepare(self) -> None:
        """A download draws its own progress, so it comes before a reply takes over the screen."""
        asyncio.run(self.agent.model.prepare())

    def _resume(self) -> None:
        """Carry on with the calls that were waiting when the chat last ended."""
        waiting = {call.name for call in self.thread.pending_calls}
        if missing := waiting - {"recall", *(tool.name for tool in self.agent.tools)}:
            self.screen.warn(
                f"a call to {min(missing)} is waiting, and this chat has no such tool: "
                "start it again with --mcp, or send a message to decline the call"
            )
        elif waiting:
            self._answer()

    def _send(self, text: str) -> None:
        if self.session:
            self.session.refresh()  # It may be open in another terminal.
        self._decline_all()
        if (last := self._unanswered()) is None or last.content != text:  # A retry adds nothing.
            self.thread.append(HumanMessage(text))
        self._answer()

    def _unanswered(self) -> HumanMessage | None:
        last = self.thread[-1] if self.thread else None
        return last if isinstance(last, HumanMessage) else None

    def _drop(self) -> None:
        if last := self._unanswered():
            recalled = self.thread.log.history.recalled.get(last.id)
            if self.memory and recalled and recalled.stored:
                with suppress(NotFoundError):
                    self.memory.forget(recalled.stored[-1])
            self.screen.note(one_line(f"Dropped: {self.thread.pop().content}", _DROPPED_CHARS))
        else:
            self.screen.note("There is no unanswered message to drop.")

    def _decline_all(self) -> None:
        for call in self.thread.pending_calls:
            self.agent.decline_tool_call(call, thread=self.thread)

    def _answer(self) -> None:
        try:
            with warnings.catch_warnings(action="always", category=ContextWarning):
                warnings.showwarning = lambda warning, *_: self.screen.warn(str(warning))
                # asyncio turns Ctrl-C into a cancellation, which cannot interrupt a redraw.
                asyncio.run(self._stream())
                while calls := self.thread.pending_calls:
                    for call in calls:
                        self._run_or_decline(call)
                    asyncio.run(self._stream())
        except KeyboardInterrupt:
            self._decline_all()
            raise
        self.screen.note(gauge(self.thread))

    def _run_or_decline(self, call: ToolCall) -> None:
        """Run a call or decline it, as the user says."""
        answer = "y" if call.name in self._trusted else self._ask_about(call)
        choice = answer.lower()
        if choice in ("a", "always"):
            self._trusted.add(call.name)
        if choice in ("y", "yes", "a", "always"):
            asyncio.run(self._run_call(call))
        else:
            reason = "" if choice in ("n", "no") else answer
            result = self.agent.decline_tool_call(call, thread=self.thread, reason=reason)
            self.screen.show(ToolResultEvent(result))

    def _ask_about(self, call: ToolCall) -> str:
        self.screen.quote(f"{call.name} {json.dumps(call.args, indent=2, ensure_ascii=False)}")
        return read_answer("Run it? [y]es, [N]o, [a]lways for this tool, or say why not: ")

    async def _run_call(self, call: ToolCall) -> None:
        with self.screen.reply():
            result = await self.agent.arun_tool_call(call, thread=self.thread)
            self.screen.show(ToolResultEvent(result))

    async def _stream(self) -> None:
        branch = self.thread.branch
        node = branch.active
        with self.screen.reply():
            async with aclosing(self.agent.astream_events(self.thread)) as events:
                async for event in events:
                    if branch.active is not node:
                        node = branch.active
                        self.screen.note("Compacted the conversation to fit the budget.")
                    self.screen.show(event)
