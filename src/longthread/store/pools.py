"""Sees to it that no database connection crosses a fork.

SQLite notes in each process which file locks it holds. A child inherits the notes but not the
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

_POLL_SECONDS = 0.001  # about the length of a write


class _Pools:
    def __init__(self) -> None:
        self.engines: weakref.WeakSet[Engine] = weakref.WeakSet()
        self._users: list[int] = []  # the id of a thread, for each use that is under way
        self._entrance = threading.RLock()  # a fork holds it, to keep new uses out
        self._pid = os.getpid()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Surrounds every use of a connection. It may be nested."""
        me = threading.get_ident()
        is_nested = me in self._users  # then a fork is waiting for this thread, which must go on
        with contextlib.nullcontext() if is_nested else self._entrance:
            if self._pid != os.getpid():
                self._drop_inherited()
            self._users.append(me)
        try:
            yield
        finally:
            self._users.remove(me)

    def before_fork(self) -> None:
        self._entrance.acquire()
        while set(self._users) - {threading.get_ident()}:
            time.sleep(_POLL_SECONDS)
        self.close()

    def after_fork(self) -> None:
        self._entrance.release()

    def close(self) -> None:
        for engine in list(self.engines):
            # Closing an inherited socket would end the parent's session on the server.
            engine.dispose(close=self._pid == os.getpid() or engine.name == "sqlite")

    def _drop_inherited(self) -> None:
        """A server that forks in C, such as uWSGI, may not have run Python's hooks."""
        if self._users:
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
