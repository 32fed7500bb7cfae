"""What `thread | agent` needs of an agent, and what it gives inside an event loop."""

from __future__ import annotations

import asyncio
import warnings
from collections.abc import AsyncGenerator, Generator
from typing import TYPE_CHECKING, Any, Protocol

from longthread.errors import ThreadConflictError
from longthread.messages import AIMessage, StreamEvent

if TYPE_CHECKING:
    from longthread.thread.thread import Thread

    class Reply(AIMessage, frozen=True):
        """What a type checker takes `thread | agent` for: a reply that may also be awaited."""

        def __await__(self) -> Generator[Any, None, AIMessage]: ...


class Runner(Protocol):
    """Something that answers a thread."""

    def invoke(self, thread: Thread) -> AIMessage: ...

    async def ainvoke(self, thread: Thread) -> AIMessage: ...

    def stream_events(self, thread: Thread) -> Generator[StreamEvent, None, None]: ...

    def astream_events(self, thread: Thread) -> AsyncGenerator[StreamEvent, None]: ...

    async def acompact(self, thread: Thread) -> bool: ...


class AgentInvoke:
    """A run that has not started. It runs once: when awaited, or when its reply is first read."""

    def __init__(self, thread: Thread, agent: Runner) -> None:
        self._thread, self._agent = thread, agent
        self._version: int | None = thread.log.version
        self._outcome: asyncio.Future[AIMessage] | None = None
        self._loop = asyncio.get_running_loop()

    def __await__(self) -> Generator[Any, None, AIMessage]:
        if self._outcome is None:
            self._claim()
            self._outcome = asyncio.ensure_future(self._agent.ainvoke(self._thread))
        return self._outcome.__await__()

    def resolve(self) -> AIMessage:
        """The reply. This blocks the event loop while the agent runs; awaiting does not."""
        if self._outcome is None:
            self._claim()
            self._outcome = self._loop.create_future()
            try:
                self._outcome.set_result(self._agent.invoke(self._thread))
            except Exception as error:
                self._outcome.set_exception(error)
        if not self._outcome.done():
            raise ThreadConflictError("this run is already under way: await it")
        return self._outcome.result()

    def _claim(self) -> None:
        version, self._version = self._version, None
        if version != self._thread.log.version:
            raise ThreadConflictError(
                "the thread changed between `thread | agent` and its run: await the run at once"
            )

    def __getattr__(self, name: str) -> Any:
        # Notebooks and debuggers probe for attributes; only the reply's own may start a run.
        if name.startswith("_") or not hasattr(AIMessage, name):
            raise AttributeError(f"a reply has no attribute {name!r}")
        return getattr(self.resolve(), name)

    def _reply(self) -> AIMessage | None:
        outcome = self._outcome
        if outcome and outcome.done() and not outcome.cancelled() and not outcome.exception():
            return outcome.result()
        return None

    def __repr__(self) -> str:
        reply = self._reply()
        return repr(reply) if reply else "<a run of an agent: await it, or read its .content>"

    def _repr_html_(self) -> str | None:
        return reply._repr_html_() if (reply := self._reply()) else None

    def __del__(self) -> None:
        if self._version is not None:
            message = "`thread | agent` never ran: inside an event loop, await it"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
