"""Keeps an object in a process of its own, so that none pays for another's heap or threads."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

_resident: Any = None


class Remote:
    def __init__(self, pool: ProcessPoolExecutor) -> None:
        self._pool = pool

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return `function(the_object, *args)`, as run in the object's process."""
        return self._pool.submit(_apply, function, *args).result()


@contextmanager
def isolated(factory: Callable[..., Any], *args: Any) -> Iterator[Remote]:
    """Build `factory(*args)` in a fresh interpreter."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_build, factory, *args).result()
        yield Remote(pool)


def _build(factory: Callable[..., Any], *args: Any) -> None:
    global _resident
    _resident = factory(*args)


def _apply(function: Callable[..., Any], *args: Any) -> Any:
    return function(_resident, *args)
