"""The public classes of storage. A project opens sessions, and a session finds its project."""

from __future__ import annotations

import contextlib
import functools
import json
import time
import warnings
from collections.abc import AsyncGenerator, Generator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self, Unpack
from uuid import UUID, uuid4

from longthread import runtime
from longthread.errors import ConfigError, ContextWarning, NameTakenError, NotFoundError
from longthread.messages import (
    AIMessage,
    AIMessageChunk,
    Json,
    Message,
    StreamEvent,
    ToolMessage,
)
from longthread.store import archive, codec, erasure
from longthread.store.database import Database, Location, open_database
from longthread.store.rows import (
    ProjectRows,
    SessionInfo,
    SessionRows,
    checked_name,
    select_projects,
    select_session,
)
from longthread.thread import Thread
from longthread.thread.branch import Branches
from longthread.thread.options import ThreadSettings

if TYPE_CHECKING:
    from longthread.agent.agent import Agent, RunOptions


@dataclass(frozen=True)
class ChatProject:
    """A named group of sessions. Class methods take `db`, a path or URL for `LONGTHREAD_DB`."""

    id: str
    name: str
    created_at: datetime
    database: Database = field(repr=False, compare=False)

    @classmethod
    def create(cls, name: str, *, db: Location = None) -> Self:
        if not checked_name(name).strip():
            raise ConfigError("a project needs a name")
        database, id, now = open_database(db), str(uuid4()), time.time()
        ProjectRows(database, id).insert(name, now)
        return cls(id, name, datetime.fromtimestamp(now, UTC), database)

    @classmethod
    def get(
        cls, *, id: str | UUID | None = None, name: str | None = None, db: Location = None
    ) -> Self:
        return cls.find(open_database(db), id=id, name=name)

    @classmethod
    def open(cls, name: str, *, db: Location = None) -> Self:
        """The project with this name, created if need be."""
        with contextlib.suppress(NotFoundError):
            return cls.get(name=name, db=db)
        with contextlib.suppress(NameTakenError):  # Another process was quicker.
            return cls.create(name, db=db)
        return cls.get(name=name, db=db)

    @classmethod
    def find(cls, database: Database, *, id: object = None, name: str | None = None) -> Self:
        wanted = {
            key: checked_name(str(v)) for key, v in (("id", id), ("name", name)) if v is not None
        }
        if not wanted:
            raise ConfigError("give a project's id or name")
        found = cls._select(database, wanted)
        if not found:
            raise NotFoundError(f"there is no project {name or str(id)!r}")
        return found[0]

    @classmethod
    def list_all(cls, *, db: Location = None) -> list[Self]:
        return cls._select(open_database(db), {})

    @classmethod
    def delete_by(
        cls, *, id: str | UUID | None = None, name: str | None = None, db: Location = None
    ) -> None:
        cls.get(id=id, name=name, db=db).delete()

    @classmethod
    def _select(cls, database: Database, wanted: dict[str, str]) -> list[Self]:
        return [cls(*row, database) for row in select_projects(database, wanted)]

    @property
    def updated_at(self) -> datetime:
        return max([self.created_at, *(info["updated_at"] for info in self.list_sessions())])

    def delete(self) -> None:
        """Erase the project with all its sessions and memories."""
        erasure.delete_project(self.database, self.id)

    def new_session(
        self, name: str = "", *, incognito: bool = False, **options: Unpack[ThreadSettings]
    ) -> ChatSession:
        session = self.new_incognito_session(name, **options)
        return session if incognito else session.promote_to(self)

    def new_incognito_session(
        self, name: str = "", **options: Unpack[ThreadSettings]
    ) -> ChatSession:
        return ChatSession.incognito(project=self, name=name, **options)

    def get_session(
        self,
        *,
        id: str | UUID | None = None,
        name: str | None = None,
        **options: Unpack[ThreadSettings],
    ) -> ChatSession:
        return ChatSession.load(id, project=self, name=name, **options)

    def open_session(self, name: str, **options: Unpack[ThreadSettings]) -> ChatSession:
        """The session with this name, created if need be."""
        with contextlib.suppress(NotFoundError):
            return self.get_session(name=name, **options)
        with contextlib.suppress(NameTakenError):  # Another process was quicker.
            return self.new_session(name, **options)
        return self.get_session(name=name, **options)

    async def aopen_session(self, name: str, **options: Unpack[ThreadSettings]) -> ChatSession:
        return await runtime.in_thread(functools.partial(self.open_session, name, **options))

    def list_sessions(self) -> list[SessionInfo]:
        """The most recently changed first, without loading any."""
        return ProjectRows(self.database, self.id).sessions()

    def opening_of(self, id: str) -> str:
        """What the user said first in a session, found without loading it."""
        return ProjectRows(self.database, self.id).first_user_text(id)

    def sessions(self) -> list[ChatSession]:
        return [self.get_session(id=info["id"]) for info in self.list_sessions()]


class ChatSession:
    """A thread with a name. A call that adds to `thread` returns once the entry is stored."""

    def __init__(
        self, project: ChatProject | None, name: str, thread: Thread, rows: SessionRows | None
    ) -> None:
        self.project, self.name, self.thread, self._rows = project, name, thread, rows
        thread.log.journal, thread.incognito = rows, rows is None

    @classmethod
    def incognito(
        cls,
        *,
        project: ChatProject | None = None,
        name: str = "",
        **options: Unpack[ThreadSettings],
    ) -> Self:
        """A session that touches no database, unless it is promoted."""
        return cls(project, name, Thread(**options), None)

    @classmethod
    def load(
        cls,
        session_id: str | UUID | None = None,
        *,
        project: ChatProject | str | None = None,
        name: str | None = None,
        db: Location = None,
        **options: Unpack[ThreadSettings],
    ) -> Self:
        """By id, or by project and name. Options given here apply to this object only."""
        if isinstance(project, str):
            project = ChatProject.get(name=project, db=db)
        if session_id is None and not (project and name):
            raise ConfigError("give a session_id, or a project and a name")
        database = project.database if project else open_database(db)
        wanted = {"id": session_id, "name": name, "project_id": project and project.id}
        row = select_session(database, wanted)
        if row is None:
            raise NotFoundError(f"there is no session {name or str(session_id)!r}")
        settings, losses = codec.decode_options(row.options, options)
        for loss in losses:
            warnings.warn(loss, ContextWarning, stacklevel=2)
        project = project or ChatProject.find(database, id=row.project_id)
        session = cls(project, row.name or "", Thread(**settings), SessionRows(database, row.id))
        session.refresh()
        return session

    @classmethod
    async def aload(cls, session_id: str | UUID | None = None, **arguments: Any) -> Self:
        return await runtime.in_thread(functools.partial(cls.load, session_id, **arguments))

    @classmethod
    def import_from(
        cls,
        file: archive.File,
        *,
        project: ChatProject | str | None = None,
        name: str | None = None,
        db: Location = None,
        **options: Unpack[ThreadSettings],
    ) -> Self:
        """Store what `export` wrote, by default under the same project and name, and load it."""
        data = archive.read(file)
        with archive.errors_located_at(f"{file}: name or project"):
            data.name, data.project = map(checked_name, (data.name, data.project))
        data.name = checked_name(data.name if name is None else name)
        if not isinstance(project, ChatProject):
            project = ChatProject.open(project or data.project, db=db)
        rows = SessionRows.create(project.database, project.id, data)
        return cls.load(rows.id, project=project, **options)

    @classmethod
    def delete_by_id(cls, id: str | UUID, *, db: Location = None) -> None:
        _erase(open_database(db), str(id))

    @property
    def id(self) -> str | None:
        return self._rows.id if self._rows else None

    @property
    def is_incognito(self) -> bool:
        return self._rows is None

    @property
    def branch(self) -> Branches:
        return self.thread.branch

    def __repr__(self) -> str:
        return (
            f"<ChatSession {self.name or self.id or 'incognito'!r} of {len(self.thread)} messages>"
        )

    def append(self, message: Message) -> Message:
        return self.thread.append(message)

    async def aappend(self, message: Message) -> Message:
        async with self.thread.log:
            return self.thread.append(message)

    def refresh(self) -> None:
        """Load what other writers have added."""
        if self._rows:
            self.thread.log.catch_up(self._rows.read)

    async def arefresh(self) -> None:
        await runtime.in_thread(self.refresh)

    def continue_from_tail(self) -> None:
        self.branch.switch_to_tail()

    def promote_to(self, project: ChatProject, name: str | None = None) -> ChatSession:
        """Store a copy of this session in a project, and return the copy."""
        thread, name = self.thread.copy(), self.name if name is None else name
        rows = SessionRows.create(
            project.database, project.id, _archive(thread, project.name, name)
        )
        return ChatSession(project, name, thread, rows)

    def export(self, file: archive.File) -> None:
        """Write the whole session to a JSON file that only its owner can read."""
        project = self.project.name if self.project else "incognito"
        data = self._rows.archive() if self._rows else _archive(self.thread, project, self.name)
        data.write(file)

    def delete(self) -> None:
        """Erase the session and all that was derived from it."""
        if self._rows:
            _erase(self._rows.database, self._rows.id)

    def branch_graph(self) -> Json:
        """The tree of branches as plain data."""
        branch = self.branch
        nodes = [
            {
                "id": n.id,
                "parent_id": n.parent_id,
                "children": n.children[:],
                "has_compressed": bool(n.compressed),
            }
            for n in branch.nodes.values()
        ]
        return {
            "session_id": self.id,
            "incognito": self.is_incognito,
            "head": branch.head,
            "tail": branch.tail,
            "active_id": branch.active_id,
            "history": [node.id for node in branch.history()],
            "nodes": nodes,
        }

    def invoke(self, agent: Agent, **options: Unpack[RunOptions]) -> AIMessage:
        return _checked_agent(agent).invoke(self.thread, **options)

    async def ainvoke(self, agent: Agent, **options: Unpack[RunOptions]) -> AIMessage:
        return await _checked_agent(agent).ainvoke(self.thread, **options)

    def stream_events(
        self, agent: Agent, **options: Unpack[RunOptions]
    ) -> Generator[StreamEvent, None, None]:
        return _checked_agent(agent).stream_events(self.thread, **options)

    def astream_events(
        self, agent: Agent, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[StreamEvent, None]:
        return _checked_agent(agent).astream_events(self.thread, **options)

    def stream(
        self, agent: Agent, **options: Unpack[RunOptions]
    ) -> Generator[AIMessageChunk | ToolMessage, None, None]:
        return _checked_agent(agent).stream(self.thread, **options)

    def astream(
        self, agent: Agent, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[AIMessageChunk | ToolMessage, None]:
        return _checked_agent(agent).astream(self.thread, **options)


def _checked_agent(given: Agent) -> Agent:
    if not hasattr(given, "ainvoke"):
        raise ConfigError(
            f"a session runs an Agent, not a {type(given).__name__}: append() adds a message"
        )
    return given


def _archive(thread: Thread, project: str, name: str) -> archive.Archive:
    now = time.time()
    return archive.Archive(
        longthread_session=1,
        id=uuid4(),
        project=project,
        name=name,
        created_at=now,
        options=json.loads(codec.encode_options(thread.options)),
        log=[(now, entry) for entry in thread.log.entries[:]],
    )


def _erase(database: Database, id: str) -> None:
    if not erasure.delete_session(database, checked_name(id)):
        raise NotFoundError(f"there is no session {id!r}")
