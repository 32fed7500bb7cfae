"""Makes the calls on one conversation run one at a time."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future

from longthread import forks
from longthread.pipeline.inputs import Address


class ConversationLocks:
    def __init__(self) -> None:
        self.after_fork()
        forks.register(self)

    def after_fork(self) -> None:
        """The calls that were waiting go on in the parent only."""
        self._lock = threading.Lock()
        self._last: dict[Address, Future[None]] = {}

    @contextlib.asynccontextmanager
    async def hold(self, address: Address) -> AsyncIterator[None]:
        """Hold a conversation's lock. Callers get it in order, from any thread or event loop."""
        mine: Future[None] = Future()
        with self._lock:
            ahead, self._last[address] = self._last.get(address), mine

        def release(_: object = None) -> None:
            with self._lock:
                if self._last.get(address) is mine:
                    del self._last[address]
            mine.set_result(None)

        try:
            if ahead:
                await asyncio.shield(asyncio.wrap_future(ahead))
            yield
        finally:
            if ahead:  # A call that is cancelled while it waits must not let the next one in.
                ahead.add_done_callback(release)
            else:
                release()
