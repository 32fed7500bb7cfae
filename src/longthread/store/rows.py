"""One stored session's rows: the journal behind its thread."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from sqlalchemy import Column, Connection, Select, exc, func, insert, select, update

from longthread.errors import (
    ConfigError,
    NameTakenError,
    NotFoundError,
    StorageError,
    ThreadConflictError,
)
from longthread.store import codec
from longthread.store.archive import Archive
from longthread.store.database import Database
from longthread.store.schema import entries, projects, sessions
from longthread.thread.log import LogEntry
from longthread.thread.options import ThreadOptions

T = TypeVar("T")

_LONGEST_NAME = 200
_INSERT = insert(entries)

# When a session last changed. Derived, so that an append is one row and nothing else.
UPDATED_AT = func.coalesce(
    select(entries.c.at)
    .where(entries.c.session == sessions.c.number)
    .order_by(entries.c.position.desc())
    .limit(1)
    .correlate(sessions)
    .scalar_subquery(),
    sessions.c.created_at,
)


@dataclass(frozen=True)
class SessionRows:
    database: Database
    number: int
    id: str

    @classmethod
    def create(cls, database: Database, project_id: str, whole: Archive) -> Self:
        """A session with all of its entries, or nothing. It keeps its id unless that is taken."""
        id, name = str(whole.id), checked_name(whole.name)
        statement = insert(sessions).values(
            project_id=project_id,
            name=name or None,
            options=codec.encode(whole.options),
            created_at=whole.created_at,
        )
        try:
            with database.transaction() as connection:
                if connection.scalar(select(sessions.c.id).filter_by(id=id)):
                    id = str(uuid.uuid4())
                number = connection.scalar(statement.values(id=id).returning(sessions.c.number))
                rows = cls(database, number, id)
                rows._insert(connection, 0, whole.log)
                return rows
        except exc.IntegrityError:
            with database.transaction() as connection:
                if not connection.scalar(select(projects.c.id).filter_by(id=project_id)):
                    raise NotFoundError("the project has been deleted") from None
            raise NameTakenError(f"the project already has a session called {name!r}") from None

    def write(self, position: int, new: Sequence[LogEntry], /) -> None:
        now = time.time()
        try:
            with self.database.transaction() as connection:
                self._insert(connection, position, [(now, entry) for entry in new])
        except exc.IntegrityError:
            self.updated_at()  # raises if the session is gone
            raise ThreadConflictError(
                "another writer has added to this session, so this was not stored: "
                "call session.refresh(), and then repeat it if it still applies"
            ) from None

    def configure(self, options: ThreadOptions) -> None:
        statement = update(sessions).filter_by(number=self.number)
        with self.database.transaction() as connection:
            connection.execute(statement.values(options=codec.encode_options(options)))

    def read(self, start: int = 0) -> list[LogEntry]:
        with self.database.transaction() as connection:
            rows = connection.scalars(self._from(start, entries.c.data)).all()
        try:
            return list(map(codec.decode, rows))
        except ValueError as error:
            raise StorageError(
                f"{self.database.name}: session {self.id} is damaged: {error}"
            ) from None

    def archive(self) -> Archive:
        """All that is stored, whoever wrote it."""
        log = self.read()
        about = select(sessions, projects.c.name.label("project")).join(projects)
        with self.database.transaction() as connection:
            times = connection.scalars(self._from(0, entries.c.at).limit(len(log))).all()
            row = connection.execute(about.where(sessions.c.number == self.number)).first()
        if row is None:
            raise NotFoundError(f"the session {self.id} has been deleted")
        return Archive(
            longthread_session=1,
            id=uuid.UUID(self.id),
            project=row.project,
            name=row.name or "",
            created_at=row.created_at,
            options=json.loads(row.options),
            log=list(zip(times, log, strict=True)),
        )

    def updated_at(self) -> float:
        statement = select(UPDATED_AT).where(sessions.c.number == self.number)
        with self.database.transaction() as connection:
            updated: float | None = connection.scalar(statement)
        if updated is None:
            raise NotFoundError(f"the session {self.id} has been deleted")
        return updated

    def _from(self, start: int, column: Column[T]) -> Select[T]:
        mine = select(column).where(entries.c.session == self.number, entries.c.position >= start)
        return mine.order_by(entries.c.position)

    def _insert(
        self, connection: Connection, start: int, log: Sequence[tuple[float, LogEntry]]
    ) -> None:
        rows = [
            {"session": self.number, "position": position, "at": at, "data": codec.encode(entry)}
            for position, (at, entry) in enumerate(log, start)
        ]
        if rows:
            connection.execute(_INSERT, rows)


def checked_name(name: object) -> str:
    if not isinstance(name, str) or len(name) > _LONGEST_NAME or not name.isprintable():
        raise ConfigError(f"a name must be printable text of at most {_LONGEST_NAME} characters")
    return name
