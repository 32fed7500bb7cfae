"""Finds the stored session that a command names."""

from __future__ import annotations

from longthread.errors import ConfigError, NotFoundError
from longthread.store import ChatProject, ChatSession
from longthread.store.project import SessionInfo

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
