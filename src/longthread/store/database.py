"""Opens a database, and turns its failures into errors that say what to do."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import platformdirs
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Delete,
    Engine,
    Insert,
    create_engine,
    event,
    exc,
    make_url,
    select,
)

from longthread import config
from longthread.errors import ConfigError, StorageError, needs_extra
from longthread.store import migrations
from longthread.store.quotes import unquoting
from longthread.store.schema import memories, sessions
from longthread.text import one_line

Location = str | os.PathLike[str] | None

FILE_NAME = "longthread.db"

_WAIT_SECONDS = 30  # for a lock, or for a connection from the pool
_CONNECT_SECONDS = 10
# FULL: a commit survives a power cut. secure_delete: deleted text is overwritten.
_PRAGMAS = (
    "PRAGMA foreign_keys=ON; PRAGMA recursive_triggers=ON; "
    "PRAGMA synchronous=FULL; PRAGMA secure_delete=ON"
)
_ADVICE = {
    "SQLITE_BUSY": "another program is holding it locked",
    "SQLITE_FULL": "free some disk space",
    "SQLITE_IOERR": "the disk may be full",
    "SQLITE_CORRUPT": "the file is damaged; restore a copy of it",
    "SQLITE_NOTADB": "the file is damaged, or is not a database",
}


class Database:
    """One engine for each place, shared by all that is stored there."""

    def __init__(self, url: URL) -> None:
        self.url = url
        self.path = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = str(self.path or url.set(query={}))  # without any password
        if self.path:
            timeout = float(str(url.query.get("timeout", _WAIT_SECONDS)))
            self.engine = create_engine(
                url, hide_parameters=True, paramstyle="named", connect_args={"timeout": timeout}
            )
            event.listen(self.engine, "connect", lambda raw, _: raw.executescript(_PRAGMAS))
        else:
            with needs_extra("postgres"):
                self.engine = create_engine(
                    url.update_query_dict({"connect_timeout": str(_CONNECT_SECONDS), **url.query}),
                    hide_parameters=True,
                    pool_pre_ping=True,
                    pool_timeout=_WAIT_SECONDS,
                )

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Connection]:
        """An IntegrityError is left for the caller, who knows what it means."""
        try:
            with self.engine.begin() as connection:
                yield connection
        except exc.IntegrityError:
            raise
        except (exc.SQLAlchemyError, OSError) as error:
            raise self._explained(getattr(error, "orig", None) or error) from None

    def insert_all(self, statement: Insert, rows: Sequence[Mapping[str, object]]) -> bool:
        """In one transaction; False if a constraint refuses them.

        It goes straight to the driver, since SQLAlchemy's execution costs more than the write.
        """
        sql, constants = _compiled(statement, self.engine)
        driver = self.engine.dialect.loaded_dbapi
        try:
            with contextlib.closing(self.engine.raw_connection()) as connection:  # which rolls back
                connection.cursor().executemany(sql, [{**constants, **row} for row in rows])
                connection.commit()
        except driver.IntegrityError:
            return False
        except (driver.Error, exc.SQLAlchemyError, OSError) as error:
            raise self._explained(error) from None
        return True

    def erase(self, statement: Delete, sessions_gone: ColumnElement[bool]) -> int:
        """Delete rows, and what depends on them, leaving no copy in SQLite's files."""
        derived = memories.c.session.in_(select(sessions.c.id).where(sessions_gone))
        with self.transaction() as connection, unquoting(connection, derived):
            deleted = connection.execute(statement).rowcount
        if deleted:
            self.scrub()
        return deleted

    def scrub(self) -> None:
        """Empty SQLite's write-ahead log, which holds text that was deleted or overwritten."""
        if self.path:
            with self.transaction() as connection:
                if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    raise StorageError(
                        f"deleted, but the text stays in {self.path}-wal until the other program "
                        "that is reading the database has finished"
                    )

    def _prepare(self) -> None:
        try:
            if self.path and not self.path.exists():
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self.path.touch(0o600)  # SQLite gives its other files the same mode
        except OSError as error:
            raise self._explained(error) from None
        with self.transaction() as connection:
            if migrations.is_current(connection):
                return
            if self.path:
                _switch_to_wal(connection)
            migrations.upgrade(connection)

    def _explained(self, error: BaseException) -> StorageError:
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        advice = f" ({_ADVICE[code]})" if code in _ADVICE else ""
        return StorageError(f"{self.name}: {one_line(str(error), 300)}{advice}")


@functools.lru_cache
def _compiled(statement: Insert, engine: Engine) -> tuple[str, Mapping[str, object]]:
    compiled = statement.compile(engine)
    return str(compiled), compiled.params


_opened: dict[URL, Database] = {}
_opening = threading.Lock()


def open_database(location: Location = None) -> Database:
    """A path or URL; by default `LONGTHREAD_DB`, or a file in the user's data folder."""
    url = _url_of(location)
    with _opening:
        database = _opened.get(url)
        if database is None or (database.path and not database.path.exists()):
            if database:
                database.engine.dispose()
            database = Database(url)
            try:
                database._prepare()
            except BaseException:
                database.engine.dispose()
                raise
            _opened[url] = database
        return database


def _url_of(location: Location) -> URL:
    given = os.fspath(location or config.own("db") or "")
    if "://" not in given:
        folder = config.own("folder_path") or platformdirs.user_data_path("longthread", False)
        url = URL.create("sqlite", database=given or str(Path(folder, FILE_NAME)))
    else:
        try:
            url = make_url(given)
        except (exc.ArgumentError, ValueError):
            raise ConfigError("the database URL is malformed") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise ConfigError(
            "the database must be a file's path, or a sqlite:/// or postgresql:// URL; "
            "to store nothing, use an incognito session"
        )
    return url.set("sqlite", database=str(Path(url.database or "").expanduser().resolve()))


def _switch_to_wal(connection: Connection) -> None:
    """Then readers and the writer do not block each other. SQLite will not wait for this lock."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            return
        except exc.OperationalError as error:
            code = getattr(error.orig, "sqlite_errorcode", None)
            if code != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _release(*, close: bool) -> None:
    for database in _opened.values():
        database.engine.dispose(close=close)


atexit.register(_release, close=True)
if hasattr(os, "register_at_fork"):  # a child must not speak on its parent's connections
    os.register_at_fork(after_in_child=lambda: _release(close=False))
