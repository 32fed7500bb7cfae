"""A named group of sessions."""

from __future__ import annotations

import contextlib
import functools
import time
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self, TypedDict, Unpack

from sqlalchemy import exc, insert, select

from longthread import runtime
from longthread.errors import ConfigError, NameTakenError, NotFoundError
from longthread.messages import HumanMessage
from longthread.store import codec, erasure
from longthread.store.database import Database, Location, open_database
from longthread.store.rows import UPDATED_AT, checked_name
from longthread.store.schema import entries, projects, sessions
from longthread.store.session import ChatSession
from longthread.thread.options import ThreadSettings


class SessionInfo(TypedDict):
    id: str
    name: str
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class ChatProject:
    """Each class method takes `db`, a path or URL in place of `LONGTHREAD_DB`."""

    id: str
    name: str
    created_at: datetime
    database: Database = field(repr=False, compare=False)

    @classmethod
    def create(cls, name: str, *, db: Location = None) -> Self:
        if not checked_name(name).strip():
            raise ConfigError("a project needs a name")
        database, id, now = open_database(db), str(uuid.uuid4()), time.time()
        try:
            with database.transaction() as connection:
                connection.execute(insert(projects).values(id=id, name=name, created_at=now))
        except exc.IntegrityError:
            raise NameTakenError(
                f"there is already a project {name!r}; ChatProject.open takes either case"
            ) from None
        return cls(id, name, _moment(now), database)

    @classmethod
    def get(
        cls, *, id: str | uuid.UUID | None = None, name: str | None = None, db: Location = None
    ) -> Self:
        return cls.find(open_database(db), id=id, name=name)

    @classmethod
    def open(cls, name: str, *, db: Location = None) -> Self:
        """The project with this name, created if need be."""
        with contextlib.suppress(NotFoundError):
            return cls.get(name=name, db=db)
        with contextlib.suppress(NameTakenError):  # another process was quicker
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
        cls, *, id: str | uuid.UUID | None = None, name: str | None = None, db: Location = None
    ) -> None:
        cls.get(id=id, name=name, db=db).delete()

    @classmethod
    def _select(cls, database: Database, wanted: dict[str, str]) -> list[Self]:
        with database.transaction() as connection:
            rows = connection.execute(select(projects).filter_by(**wanted).order_by("name")).all()
        return [cls(row.id, row.name, _moment(row.created_at), database) for row in rows]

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
        id: str | uuid.UUID | None = None,
        name: str | None = None,
        **options: Unpack[ThreadSettings],
    ) -> ChatSession:
        return ChatSession.load(id, project=self, name=name, **options)

    def open_session(self, name: str, **options: Unpack[ThreadSettings]) -> ChatSession:
        """The session with this name, created if need be."""
        with contextlib.suppress(NotFoundError):
            return self.get_session(name=name, **options)
        with contextlib.suppress(NameTakenError):  # another process was quicker
            return self.new_session(name, **options)
        return self.get_session(name=name, **options)

    async def aopen_session(self, name: str, **options: Unpack[ThreadSettings]) -> ChatSession:
        return await runtime.in_thread(functools.partial(self.open_session, name, **options))

    def list_sessions(self) -> list[SessionInfo]:
        """The most recently changed first, without loading any."""
        columns = sessions.c.id, sessions.c.name, sessions.c.created_at, UPDATED_AT.label("updated")
        statement = select(*columns).where(sessions.c.project_id == self.id)
        with self.database.transaction() as connection:
            rows = connection.execute(statement.order_by(columns[-1].desc())).all()
        return [
            SessionInfo(
                id=id, name=name or "", created_at=_moment(created), updated_at=_moment(updated)
            )
            for id, name, created, updated in rows
        ]

    def opening_of(self, id: str) -> str:
        """What the user said first in a session, found without loading it."""
        mine = select(entries.c.data).join(sessions).filter_by(id=id, project_id=self.id)
        with self.database.transaction() as connection:
            rows = connection.scalars(mine.order_by(entries.c.position).limit(8)).all()
        with contextlib.suppress(ValueError):  # a damaged session must still be listed
            for entry in map(codec.decode, rows):
                if isinstance(entry, HumanMessage):
                    return entry.content
        return ""

    def sessions(self) -> list[ChatSession]:
        return [self.get_session(id=info["id"]) for info in self.list_sessions()]


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
