"""Finds the stored session that a command names, and opens the one that a chat goes into."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Iterator

from longthread.cli.screen import Screen
from longthread.errors import ConfigError, NameTakenError, NotFoundError
from longthread.store import ChatProject, ChatSession
from longthread.store.project import SessionInfo
from longthread.text import one_line
from longthread.thread import Thread

CHAT_PROJECT = "chat"
SHORT_ID = 8

Found = tuple[ChatProject, SessionInfo]


def listed(project: str | None) -> list[Found]:
    """The sessions of one project or of all, the most recently changed first."""
    projects = ChatProject.list_all() if project is None else [ChatProject.get(name=project)]
    found = [(p, info) for p in projects for info in p.list_sessions()]
    return sorted(found, key=lambda pair: pair[1]["updated_at"], reverse=True)


def find(name: str, project: str | None) -> Found:
    """By its name, or else by the start of its id."""
    sessions = listed(project)
    found = [pair for pair in sessions if name and pair[1]["name"] == name] or [
        pair for pair in sessions if len(name) >= SHORT_ID and pair[1]["id"].startswith(name)
    ]
    if not found:
        raise NotFoundError(f"there is no session {name!r}; `longthread sessions` lists them")
    if len(found) > 1:
        ids = ", ".join(f"{info['id']} in {p.name}" for p, info in found)
        raise ConfigError(f"{name!r} could be {ids}: give the id, or --project")
    return found[0]


def load(home: ChatProject, info: SessionInfo) -> ChatSession:
    """For reading only, so it needs no hide rules, whose functions could not be stored."""
    return home.get_session(id=info["id"], tool_hide_rules=())


@contextlib.contextmanager
def chat_session(
    name: str | None, project: str | None, fresh: Thread, screen: Screen, *, interactive: bool
) -> Iterator[ChatSession]:
    """The session called `name`, with the settings of `fresh`; else a new one that starts so."""
    try:
        session = _resumed(name or "", project, fresh)
        if interactive:
            _recap(session, screen)
    except NotFoundError:
        home = ChatProject.open(project or CHAT_PROJECT)
        try:
            session = ChatSession(None, name or "", fresh, None).promote_to(home)
        except NameTakenError:  # another process was quicker
            session = _resumed(name or "", project, fresh)
    command = shlex.join(["longthread", "chat", name or str(session.id)[:SHORT_ID]])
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
    home, info = find(name, project)
    # An application's session is not to be written to because a chat happens to share its name.
    if project is None and info["name"] == name and home.name != CHAT_PROJECT:
        raise ConfigError(f"{name!r} is a session of {home.name!r}: say which --project you mean")
    session = home.get_session(id=info["id"])
    thread, system = session.thread, fresh.log.history.system
    if fresh.compression_max_tokens:
        thread.compression_max_tokens = fresh.compression_max_tokens
    if isinstance(thread.compression_prompt, bool):  # it goes with the model, which may be another
        thread.compression_prompt = fresh.compression_prompt
    if system and system != thread.log.history.system:
        thread.append(system)
    return session


def _recap(session: ChatSession, screen: Screen) -> None:
    messages = session.thread.messages
    screen.note(f"Resuming after {len(messages):,} messages.")
    for message in messages[-2:]:
        if message.content:
            screen.note(one_line(f"{message.role}: {message.content}", 300))
