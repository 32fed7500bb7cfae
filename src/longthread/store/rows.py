"""One stored session's rows: the journal behind its thread."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

from sqlalchemy import (
    Column,
    Integer,
    Select,
    bindparam,
    exc,
    exists,
    func,
    insert,
    select,
    update,
)

from longthread.errors import (
    ConfigError,
    NameTakenError,
    NotFoundError,
    StorageError,
    ThreadConflictError,
)
from longthread.messages import Message
from longthread.store import codec, erasure
from longthread.store.archive import Archive
from longthread.store.database import Database
from longthread.store.schema import entries, projects, sessions
from longthread.thread.log import LogEntry
from longthread.thread.options import ThreadOptions

T = TypeVar("T")

_LONGEST_NAME = 200
_BATCH = 100  # rows: few enough to be decoded while they are still in the cache
# A write is refused unless the entry before it is there: the database may have been replaced.
_PLACE = bindparam("place", type_=Integer)
_FOLLOWS = exists().where(entries.c.session == sessions.c.number, entries.c.position == _PLACE - 1)
_SESSION = select(sessions.c.number).where(sessions.c.id == bindparam("id"))
# Inline, or SQLAlchemy adds a RETURNING, which newer versions of sqlite3 refuse for many rows.
_INSERT = (
    insert(entries)
    .inline()
    .values(
        session=_SESSION.where((_PLACE == 0) | _FOLLOWS).scalar_subquery(),
        position=_PLACE,
        at=bindparam("at"),
        data=bindparam("data"),
    )
)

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
                connection.execute(statement.values(id=id))
                rows = cls(database, id)
                if whole.log:
                    connection.execute(_INSERT, rows._rows(0, whole.log))
                return rows
        except exc.IntegrityError:
            with database.transaction() as connection:
                if not connection.scalar(select(projects.c.id).filter_by(id=project_id)):
                    raise NotFoundError("the project has been deleted") from None
            raise NameTakenError(f"the project already has a session called {name!r}") from None

    def write(self, position: int, new: Sequence[LogEntry], /) -> None:
        now = time.time()
        if not self.database.insert_all(_INSERT, self._rows(position, [(now, e) for e in new])):
            self._check_reaches(position)
            raise ThreadConflictError(
                "another writer has added to this session, so this was not stored: "
                "call session.refresh(), and then repeat it if it still applies"
            )

    def configure(self, options: ThreadOptions, name: str, /) -> None:
        change = update(sessions).filter_by(id=self.id)
        locking_read = change.values(options=sessions.c.options).returning(sessions.c.options)
        with self.database.transaction() as connection:
            if (stored := connection.scalar(locking_read)) is None:
                raise self._deleted()
            connection.execute(change.values(options=codec.with_option(stored, options, name)))

    def forget(self, messages: Sequence[Message], /) -> None:
        erasure.forget_in_session(self.database, self.id, messages)

    def read(self, start: int = 0) -> list[LogEntry]:
        try:
            with self.database.transaction() as connection:
                batches = connection.scalars(self._from(start, entries.c.data)).partitions(_BATCH)
                return [codec.decode(data) for batch in batches for data in batch]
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
            row = connection.execute(about.where(sessions.c.id == self.id)).first()
        if row is None:
            raise self._deleted()
        return Archive(
            longthread_session=1,
            id=uuid.UUID(self.id),
            project=row.project,
            name=row.name or "",
            created_at=row.created_at,
            options=json.loads(row.options),
            log=list(zip(times, log, strict=True)),
        )

    def _check_reaches(self, position: int) -> None:
        with self.database.transaction() as connection:
            if connection.scalar(_SESSION, {"id": self.id}) is None:
                raise self._deleted()
            if connection.scalar(self._from(position - 1, entries.c.at).limit(1)) is None:
                raise StorageError(
                    f"{self.database.name} has lost this session's newest entries, as if it was "
                    "restored from a backup: load the session again, or promote_to a new one"
                )

    def _deleted(self) -> NotFoundError:
        return NotFoundError(f"the session {self.id} has been deleted")

    def _from(self, start: int, column: Column[T]) -> Select[T]:
        mine = (
            select(column)
            .join(sessions)
            .where(sessions.c.id == self.id, entries.c.position >= start)
        )
        return mine.order_by(entries.c.position)

    def _rows(self, start: int, log: Sequence[tuple[float, LogEntry]]) -> list[dict[str, object]]:
        return [
            {"id": self.id, "place": position, "at": at, "data": codec.encode_entry(entry)}
            for position, (at, entry) in enumerate(log, start)
        ]


def checked_name(name: object) -> str:
    if not isinstance(name, str) or len(name) > _LONGEST_NAME or not name.isprintable():
        raise ConfigError(f"a name must be printable text of at most {_LONGEST_NAME} characters")
    return name
