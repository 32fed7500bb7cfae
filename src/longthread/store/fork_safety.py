"""Ensures that no database connection crosses a fork.

SQLite records in each process which file locks it holds. A child inherits the records but not the
locks, so even its new connections take none, and another process deletes the write-ahead log from
under them. On PostgreSQL, a child's copy of a socket keeps a dead parent's transaction open, with
its locks. So a fork waits for the transactions under way and closes every connection, and both
processes connect again when they next need to.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
import time
import weakref
from collections.abc import Iterator

from sqlalchemy import Engine

from longthread.errors import StorageError

_POLL_SECONDS = 0.001  # This is about the length of a write.


class _Pools:
    def __init__(self) -> None:
        self.engines: weakref.WeakSet[Engine] = weakref.WeakSet()
        self._active_threads: list[int] = []  # It has a thread's id for each use under way.
        self._gate = threading.RLock()  # A fork holds it, to keep new uses out.
        self._pid = os.getpid()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Surrounds every use of a connection. It may be nested."""
        me = threading.get_ident()
        # A fork may already be waiting for this thread, so a nested use must not wait for it.
        is_nested = me in self._active_threads
        with contextlib.nullcontext() if is_nested else self._gate:
            if self._pid != os.getpid():
                self._drop_inherited()
            self._active_threads.append(me)
        try:
            yield
        finally:
            self._active_threads.remove(me)

    def before_fork(self) -> None:
        self._gate.acquire()
        while set(self._active_threads) - {threading.get_ident()}:
            time.sleep(_POLL_SECONDS)
        self.close()

    def after_fork(self) -> None:
        self._gate.release()

    def close(self) -> None:
        for engine in list(self.engines):
            # Closing an inherited socket would end the parent's session on the server.
            engine.dispose(close=self._pid == os.getpid() or engine.name == "sqlite")

    def _drop_inherited(self) -> None:
        """A server that forks in C, such as uWSGI, may not have run Python's hooks."""
        if self._active_threads:
            raise StorageError(
                "this process was forked in the middle of a transaction, so what it stored could "
                "be lost: fork at another point, or spawn the process instead"
            )
        self.close()
        self._pid = os.getpid()


_pools = _Pools()
in_use, register = _pools.in_use, _pools.engines.add

atexit.register(_pools.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_pools.before_fork,
        after_in_parent=_pools.after_fork,
        after_in_child=_pools.after_fork,
    )
