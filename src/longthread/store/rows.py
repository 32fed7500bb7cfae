"""The SQL behind projects and sessions. `SessionRows` is where a stored thread writes its log."""

from __future__ import annotations

import contextlib
import json
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self, TypedDict, TypeVar

from sqlalchemy import (
    Column,
    Integer,
    Row,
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
from longthread.messages import HumanMessage, Message
from longthread.store import codec, erasure
from longthread.store.archive import Archive
from longthread.store.database import Database
from longthread.store.schema import entries, projects, sessions
from longthread.thread.log import LogEntry
from longthread.thread.options import ThreadOptions

T = TypeVar("T")

_MAX_NAME_CHARS = 200  # Names are indexed, and PostgreSQL limits the size of an index entry.
_READ_BATCH_ROWS = 100  # These are few enough to be decoded while still in the CPU's cache.
_OPENING_ENTRIES = 8  # The user's first message follows at most a few entries of system text.
# A write is refused unless the entry before it is there: the database may have been replaced.
_POSITION = bindparam("place", type_=Integer)
_FOLLOWS = exists().where(
    entries.c.session == sessions.c.number, entries.c.position == _POSITION - 1
)
_SESSION = select(sessions.c.number).where(sessions.c.id == bindparam("id"))
# Without `inline`, SQLAlchemy adds a RETURNING, which newer sqlite3 versions refuse for many rows.
_INSERT = (
    insert(entries)
    .inline()
    .values(
        session=_SESSION.where((_POSITION == 0) | _FOLLOWS).scalar_subquery(),
        position=_POSITION,
        at=bindparam("at"),
        data=bindparam("data"),
    )
)

# When a session last changed is derived, so that an append writes one row and nothing else.
_UPDATED_AT = func.coalesce(
    select(entries.c.at)
    .where(entries.c.session == sessions.c.number)
    .order_by(entries.c.position.desc())
    .limit(1)
    .correlate(sessions)
    .scalar_subquery(),
    sessions.c.created_at,
)


class SessionInfo(TypedDict):
    id: str
    name: str
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class ProjectRows:
    database: Database
    id: str

    def insert(self, name: str, created_at: float) -> None:
        statement = insert(projects).values(id=self.id, name=name, created_at=created_at)
        try:
            with self.database.transaction() as connection:
                connection.execute(statement)
        except exc.IntegrityError:
            raise NameTakenError(
                f"there is already a project {name!r}; ChatProject.open takes either case"
            ) from None

    def sessions(self) -> list[SessionInfo]:
        updated_at = _UPDATED_AT.label("updated")
        statement = select(sessions.c.id, sessions.c.name, sessions.c.created_at, updated_at)
        statement = statement.where(sessions.c.project_id == self.id).order_by(updated_at.desc())
        with self.database.transaction() as connection:
            rows = connection.execute(statement).all()
        return [
            SessionInfo(
                id=id, name=name or "", created_at=_datetime(created), updated_at=_datetime(updated)
            )
            for id, name, created, updated in rows
        ]

    def first_user_text(self, session_id: str) -> str:
        log = select(entries.c.data).join(sessions).filter_by(id=session_id, project_id=self.id)
        opening = log.order_by(entries.c.position).limit(_OPENING_ENTRIES)
        with self.database.transaction() as connection:
            rows = connection.scalars(opening).all()
        with contextlib.suppress(ValueError):  # A damaged session must still be listed.
            for entry in map(codec.decode, rows):
                if isinstance(entry, HumanMessage):
                    return entry.content
        return ""


@dataclass(frozen=True)
class SessionRows:
    database: Database
    id: str

    @classmethod
    def create(cls, database: Database, project_id: str, archive: Archive) -> Self:
        """Store a session with its entries, atomically. It keeps its id unless that is taken."""
        id, name = str(archive.id), checked_name(archive.name)
        statement = insert(sessions).values(
            project_id=project_id,
            name=name or None,
            options=codec.encode(archive.options),
            created_at=archive.created_at,
        )
        try:
            with database.transaction() as connection:
                if connection.scalar(select(sessions.c.id).filter_by(id=id)):
                    id = str(uuid.uuid4())
                connection.execute(statement.values(id=id))
                rows = cls(database, id)
                if archive.log:
                    connection.execute(_INSERT, rows._rows(0, archive.log))
                return rows
        except exc.IntegrityError:
            with database.transaction() as connection:
                if not connection.scalar(select(projects.c.id).filter_by(id=project_id)):
                    raise NotFoundError("the project has been deleted") from None
            raise NameTakenError(f"the project already has a session called {name!r}") from None

    def write(self, position: int, new: Sequence[LogEntry], /) -> None:
        now = time.time()
        if not self.database.insert_all(_INSERT, self._rows(position, [(now, e) for e in new])):
            self._check_exists_up_to(position)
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
                batches = connection.scalars(self._from(start, entries.c.data)).partitions(
                    _READ_BATCH_ROWS
                )
                return [codec.decode(data) for batch in batches for data in batch]
        except ValueError as error:
            raise StorageError(
                f"{self.database.name}: session {self.id} is damaged: {error}"
            ) from None

    def archive(self) -> Archive:
        """Everything that is stored of the session, including other writers' entries."""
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

    def _check_exists_up_to(self, position: int) -> None:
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


def select_projects(
    database: Database, wanted: Mapping[str, str]
) -> list[tuple[str, str, datetime]]:
    """The id, name and creation time of each project whose columns have these values."""
    with database.transaction() as connection:
        rows = connection.execute(select(projects).filter_by(**wanted).order_by("name")).all()
    return [(row.id, row.name, _datetime(row.created_at)) for row in rows]


def select_session(
    database: Database, wanted: Mapping[str, object]
) -> Row[*tuple[Any, ...]] | None:
    """The session whose columns have these values. A value of None matches any."""
    given = {key: checked_name(str(value)) for key, value in wanted.items() if value is not None}
    with database.transaction() as connection:
        return connection.execute(select(sessions).filter_by(**given)).first()


def checked_name(name: object) -> str:
    if not isinstance(name, str) or len(name) > _MAX_NAME_CHARS or not name.isprintable():
        raise ConfigError(f"a name must be printable text of at most {_MAX_NAME_CHARS} characters")
    return name


def _datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
