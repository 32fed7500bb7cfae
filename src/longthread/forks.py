"""Only the thread that forks lives on in the child, so nothing there may wait for the others."""

from __future__ import annotations

import os
import threading
import weakref
from typing import Protocol


class Survivor(Protocol):
    def after_fork(self) -> None:
        """In the child: give up whatever the parent's other threads were in the middle of."""


_survivors: weakref.WeakSet[Survivor] = weakref.WeakSet()


def register(survivor: Survivor) -> None:
    """Have its `after_fork` called in every child, for as long as it lives."""
    _survivors.add(survivor)


class Lock:
    """A lock that a child finds free. What it guards must be sound wherever its holder stops."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        register(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        return self._lock.acquire(blocking, timeout)

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


def _tell_survivors() -> None:
    for survivor in list(_survivors):
        survivor.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_tell_survivors)
