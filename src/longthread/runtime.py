"""Bridges between blocking and async code, so that each piece of logic is written once.

`run` and `iterate` let a blocking call drive a coroutine. They hand it to an event loop that the
library owns, unless its function is marked `loop_free`. Then they step through it on the caller's
own thread, which saves a switch of threads for each step.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import os
import queue
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from types import CodeType
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_IDLE_WORKER_SECONDS = 30  # long enough for a tool's thread to outlast a model's reply
_loop_free: dict[int, CodeType] = {}  # by id, since code objects are slow to hash


class _Shared:
    """The loop and the idle workers. Threads do not survive a fork, so a child starts afresh."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.Lock()
        self.loop: asyncio.AbstractEventLoop | None = None
        self.idle: list[queue.SimpleQueue[Callable[[], None]]] = []


class _OfThread(threading.local):
    held_up: asyncio.AbstractEventLoop | None = None  # a loop that waits for `finish`


_shared, _of_thread = _Shared(), _OfThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)


running_loop = asyncio._get_running_loop  # None where there is none, without an exception


def may_block() -> bool:
    """Whether a blocking call is driving this coroutine, so that no event loop will resume it."""
    return running_loop() is _of_thread.held_up


def finish(coroutine: Awaitable[T]) -> T:
    """The result of a coroutine that never suspends."""
    outer, _of_thread.held_up = _of_thread.held_up, running_loop()
    try:
        coroutine.send(None)  # type: ignore[attr-defined]
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        _of_thread.held_up = outer
    raise AssertionError("a coroutine that may block has suspended")


def loop_free(function: F) -> F:
    """Mark an async function that can run with no event loop.

    Where it `may_block` it must wait by blocking, and pass all that may suspend through `on_loop`
    or `looped`. The mark is on the code, so a subclass that overrides a method does not inherit it.
    """
    _loop_free[id(function.__code__)] = function.__code__
    return function


def _is_loop_free(running: object) -> bool:
    return id(getattr(running, "cr_code", None) or getattr(running, "ag_code", None)) in _loop_free


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine. Ctrl-C cancels it."""
    # A loop on this thread would adopt the async generators that are started here.
    if _is_loop_free(coroutine) and not running_loop():
        return finish(coroutine)
    return _run_on_loop(coroutine)


def iterate(
    items: AsyncGenerator[T, None], run_ahead: Callable[[T], bool]
) -> Generator[T, None, None]:
    """Iterate over an async generator, which waits for its reader after each item.

    A switch of threads costs more than a streamed word, so on the library's loop the generator
    carries on at once after an item for which `run_ahead` is true.
    """
    if running_loop() or not _is_loop_free(items):
        yield from _iterate_on_loop(items, run_ahead)
        return
    try:
        while True:
            yield finish(anext(items))
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())


async def on_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Await any coroutine from one that may have no event loop."""
    if may_block() and not _is_loop_free(coroutine):
        return _run_on_loop(coroutine)
    return await coroutine


def looped(
    items: AsyncGenerator[T, None], run_ahead: Callable[[T], bool] = lambda _: False
) -> AsyncGenerator[T, None]:
    """`on_loop` for an async generator."""

    async def waited_for() -> AsyncGenerator[T, None]:
        with contextlib.closing(_iterate_on_loop(items, run_ahead)) as blocking:
            for item in blocking:
                yield item

    return waited_for() if may_block() and not _is_loop_free(items) else items


def _library_loop() -> asyncio.AbstractEventLoop:
    with _shared.lock:
        if _shared.loop is None:
            _shared.loop = asyncio.new_event_loop()
            threading.Thread(
                target=_keep_running, args=(_shared.loop,), name="longthread", daemon=True
            ).start()
        return _shared.loop


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """An exit raised in a task stops the loop. Its caller still gets it; other calls go on."""
    while True:
        with contextlib.suppress(KeyboardInterrupt, SystemExit):
            loop.run_forever()


class _Job:
    """A coroutine on the library's loop. It puts itself in `outbox` when it has ended."""

    def __init__(self, coroutine: Coroutine[Any, Any, Any], outbox: queue.SimpleQueue[Any]) -> None:
        self.loop = _library_loop()
        if running_loop() is self.loop:
            coroutine.close()
            raise RuntimeError("a blocking call inside an async tool would hang: await it instead")
        self._outbox = outbox
        self._ended = threading.Lock()
        self._ended.acquire()
        self.loop.call_soon_threadsafe(self._start, coroutine)

    def _start(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self.task = self.loop.create_task(coroutine)
        self.task.add_done_callback(self._finish)

    def _finish(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled():
            task.exception()  # the caller may have left; do not have asyncio log it
        self._ended.release()
        self._outbox.put(self)

    def stop(self) -> None:
        """Cancel the coroutine and let it clean up, so that the caller finds settled state."""
        if self._ended.locked():
            self.loop.call_soon_threadsafe(lambda: self.task.cancel())
            if running_loop() is not self.loop:  # the collector may close a stream anywhere
                self._ended.acquire(timeout=2)


def _run_on_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    job = _Job(coroutine, outbox)
    try:
        outbox.get()
    finally:
        job.stop()
    result: T = job.task.result()
    return result


async def on_library_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Await, from any loop, a coroutine that must run on the library's. Cancelling reaches it."""
    loop = _library_loop()
    if running_loop() is loop:
        return await coroutine
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))


def _iterate_on_loop(
    items: AsyncGenerator[T, None], run_ahead: Callable[[T], bool]
) -> Generator[T, None, None]:
    outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    async def pump() -> None:
        async with contextlib.aclosing(items):
            async for item in items:
                resume = None if run_ahead(item) else asyncio.Event()
                outbox.put((item, resume))
                if resume:
                    await resume.wait()

    job = _Job(pump(), outbox)
    try:
        while (delivery := outbox.get()) is not job:
            item, resume = delivery
            yield item
            if resume:
                job.loop.call_soon_threadsafe(resume.set)
    finally:
        job.stop()
    job.task.result()


async def in_thread(function: Callable[[], T]) -> T:
    """Run a blocking function on a daemon thread, or on this one if it may block.

    asyncio's own pool is small and is joined at exit: there, one hung tool would starve the
    others and keep the program from ending.
    """
    if may_block():
        return function()
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    outcome: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def deliver(result: Any, error: BaseException | None) -> None:
        if not outcome.done():
            outcome.set_result((result, error))

    def job() -> None:
        try:
            ending: tuple[Any, BaseException | None] = context.run(function), None
        except BaseException as error:
            ending = None, error
        with contextlib.suppress(RuntimeError):  # the loop has closed; nobody waits
            loop.call_soon_threadsafe(deliver, *ending)

    with _shared.lock:
        inbox = _shared.idle.pop() if _shared.idle else None
    if inbox is None:
        inbox = queue.SimpleQueue()
        threading.Thread(target=_work, args=(inbox,), name="longthread-tool", daemon=True).start()
    inbox.put(job)
    value, error = await outcome
    if error:
        raise error
    result: T = value
    return result


def threaded(function: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """The async form of a blocking function or method."""

    @functools.wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return await in_thread(functools.partial(function, *args, **kwargs))

    return call


def _work(inbox: queue.SimpleQueue[Callable[[], None]]) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_WORKER_SECONDS)()
        except queue.Empty:
            with _shared.lock:
                if inbox in _shared.idle:  # otherwise a job is on its way
                    _shared.idle.remove(inbox)
                    return
        else:
            with _shared.lock:
                _shared.idle.append(inbox)
