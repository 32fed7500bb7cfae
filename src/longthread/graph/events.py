"""What a run reports as it goes: to callbacks, and as a stream."""

from __future__ import annotations

import asyncio
import reprlib
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

from msgspec import Struct

Listener = Callable[[Any], object]
GraphEventKind = Literal[
    "flow_start", "node_start", "agent", "node_finish", "node_error", "flow_end", "flow_error"
]

_PRINTED_CHARS = 200  # `StdoutCallback` cuts values to this length, to keep its lines readable.
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


class GraphEvent(Struct, frozen=True):
    """Something that happened in a run.

    Attributes:
        node: The node's name; None for the run as a whole.
        data: The input, the output, the error, or an agent's own event.
    """

    kind: GraphEventKind
    node: str | None
    data: Any
    run_id: str


class BaseCallback:
    """Override what you need, with quick blocking methods or async ones."""

    def flow_start(self, inputs: Any, run_id: str) -> Any: ...

    def flow_end(self, outputs: Any, run_id: str) -> Any: ...

    def flow_error(self, error: Exception, run_id: str) -> Any: ...

    def node_start(self, inputs: Any, node_name: str, run_id: str) -> Any: ...

    def node_finish(self, outputs: Any, node_name: str, run_id: str) -> Any: ...

    def node_error(self, error: Exception, node_name: str, run_id: str) -> Any: ...


class StdoutCallback(BaseCallback):
    """Prints a line as each node starts and ends."""

    def node_start(self, inputs: Any, node_name: str, run_id: str) -> None:
        _print(node_name, "<-", inputs)

    def node_finish(self, outputs: Any, node_name: str, run_id: str) -> None:
        _print(node_name, "->", outputs)

    def node_error(self, error: Exception, node_name: str, run_id: str) -> None:
        _print(node_name, "failed:", error)


def _print(node_name: str, verb: str, value: object) -> None:
    short = reprlib.Repr()
    short.maxstring = short.maxother = _PRINTED_CHARS
    line = f"{node_name} {verb} {short.repr(value)}"
    print("".join(c if c.isprintable() else repr(c)[1:-1] for c in line))


def listener() -> Listener | None:
    """The listener for the current node's events, or None unless its run is being streamed."""
    return _listener.get()


@contextmanager
def listening(listener: Listener | None) -> Iterator[Listener | None]:
    """Send the events of a `with` block to `listener`. Yields the listener that it replaces."""
    outer = _listener.get()
    token = _listener.set(listener)
    try:
        yield outer
    finally:
        _listener.reset(token)


async def streamed(
    work: Callable[[Listener], Coroutine[Any, Any, object]],
) -> AsyncGenerator[Any, None]:
    """Yield what `work` reports, from any thread. Closing the stream cancels the work."""
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[Any] = asyncio.Queue()
    task = loop.create_task(work(lambda item: loop.call_soon_threadsafe(queue.put_nowait, item)))
    task.add_done_callback(queue.put_nowait)
    try:
        while (item := await queue.get()) is not task:
            yield item
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    task.result()
