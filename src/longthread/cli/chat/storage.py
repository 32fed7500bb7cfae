"""Opens the session that a chat goes into, and the memory that it uses."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING

from longthread.cli.chat.screen import Screen
from longthread.cli.memory import open_memory
from longthread.cli.sessions import SHORT_ID_CHARS, find
from longthread.errors import ConfigError, NameTakenError, NotFoundError
from longthread.store import ChatProject, ChatSession
from longthread.text import one_line
from longthread.thread import Thread

if TYPE_CHECKING:
    from longthread.memory.memory import Memory

CHAT_PROJECT = "chat"
_RECAP_MESSAGES = 2  # The last exchange reminds the user where the chat left off.
_RECAP_CHARS = 300  # A few lines of each message are enough for that.
_QUIET_WAIT_SECONDS = 1  # A longer wait at exit needs an explanation.


@contextlib.contextmanager
def chat_session(
    name: str | None, project: str | None, fresh: Thread, screen: Screen, *, interactive: bool
) -> Iterator[ChatSession]:
    """Resume the session called `name` with the settings of `fresh`, or store `fresh` as new."""
    try:
        session = _resumed(name or "", project, fresh)
        if interactive:
            _recap(session, screen)
    except NotFoundError:
        parent = ChatProject.open(project or CHAT_PROJECT)
        try:
            session = ChatSession(None, name or "", fresh, None).promote_to(parent)
        except NameTakenError:  # Another process was quicker.
            session = _resumed(name or "", project, fresh)
    command = shlex.join(["longthread", "chat", name or str(session.id)[:SHORT_ID_CHARS]])
    if not name:
        screen.note(f"Stored as you go. To resume: {command}")
    opened_with = len(session.thread.log.entries)
    try:
        yield session
    finally:
        if not name:
            session.refresh()
            if len(session.thread.log.entries) == opened_with:
                session.delete()
            else:
                screen.note(f"To resume: {command}")


def _resumed(name: str, project: str | None, fresh: Thread) -> ChatSession:
    parent, info = find(name, project)
    # An application's session is not to be written to because a chat happens to share its name.
    if project is None and info["name"] == name and parent.name != CHAT_PROJECT:
        raise ConfigError(f"{name!r} is a session of {parent.name!r}: say which --project you mean")
    session = parent.get_session(id=info["id"])
    thread, system = session.thread, fresh.log.history.system
    if fresh.compression_max_tokens:
        thread.compression_max_tokens = fresh.compression_max_tokens
    if isinstance(thread.compression_prompt, bool):  # It depends on the model, which may be new.
        thread.compression_prompt = fresh.compression_prompt
    if system and system != thread.log.history.system:
        thread.append(system)
    return session


def _recap(session: ChatSession, screen: Screen) -> None:
    messages = session.thread.messages
    screen.note(f"Resuming after {len(messages):,} messages.")
    for message in messages[-_RECAP_MESSAGES:]:
        if message.content:
            screen.note(one_line(f"{message.role}: {message.content}", _RECAP_CHARS))


@contextlib.contextmanager
def chat_memory(note: Callable[[str], None]) -> Iterator[Memory | None]:
    """The user's memory, or None if the `memory` extra is not installed."""
    try:
        import_module("longthread.memory.search")
    except ConfigError as error:
        note(f"This chat has no long-term memory, as {error}.")
        memory = None
    else:
        memory = open_memory()
    yield memory
    if memory and not memory.wait(timeout=_QUIET_WAIT_SECONDS):
        note("Summarising earlier conversations; Ctrl-C leaves that for next time.")
        with contextlib.suppress(KeyboardInterrupt):
            memory.wait()
