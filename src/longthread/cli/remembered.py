"""Opens the memory that a command uses."""

from __future__ import annotations

import contextlib
import getpass
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING

from longthread import config
from longthread.errors import ConfigError

if TYPE_CHECKING:
    from longthread.memory.memory import Memory


def open_memory(model: str | None = None) -> Memory:
    from longthread.memory.memory import Memory

    return Memory(user=config.own("user") or getpass.getuser(), model=model)


@contextlib.contextmanager
def chat_memory(note: Callable[[str], None]) -> Iterator[Memory | None]:
    """None without the extra, which a chat can do without."""
    try:
        import_module("longthread.memory.search")
    except ConfigError as error:
        note(f"This chat has no long-term memory, as {error}.")
        memory = None
    else:
        memory = open_memory()
    yield memory
    if memory and not memory.wait(timeout=1):
        note("Summarising earlier conversations; Ctrl-C leaves that for next time.")
        with contextlib.suppress(KeyboardInterrupt):
            memory.wait()
