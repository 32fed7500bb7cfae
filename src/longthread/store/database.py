"""Opens a database, and turns its failures into errors that say what to do."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import platformdirs
from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    Insert,
    bindparam,
    create_engine,
    event,
    exc,
    make_url,
    select,
)

from longthread import config
from longthread.errors import ConfigError, StorageError, needs_extra
from longthread.store import fork_safety, migrations
from longthread.store.schema import users
from longthread.store.scrubber import Scrubber
from longthread.text import one_line

Location = str | os.PathLike[str] | None

FILE_NAME = "longthread.db"

_WAIT_SECONDS = 30  # A lock or a pooled connection is waited for long enough to outlast a burst.
_CONNECT_SECONDS = 10  # An unreachable server should be an error rather than a hang.
_WAL_RETRY_SECONDS = 0.01  # Another process holds the lock only while it opens the database.
_ERROR_CHARS = 300  # A driver's error may quote a whole statement.
# FULL: a commit survives a power cut, for which macOS needs fullfsync too, as its plain fsync
# leaves the data in the drive's cache. secure_delete: deleted text is overwritten.
_PRAGMAS = (
    "PRAGMA foreign_keys=ON; PRAGMA recursive_triggers=ON; "
    "PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA secure_delete=ON"
)
_SECRET = re.compile("password|secret|scram_.*_key")  # It matches names of libpq's parameters.
_ADVICE = {
    "SQLITE_BUSY": "another program is holding it locked",
    "SQLITE_FULL": "free some disk space",
    "SQLITE_IOERR": "the disk may be full",
    "SQLITE_CORRUPT": "the file is damaged; restore a copy of it",
    "SQLITE_NOTADB": "the file is damaged, or is not a database",
}


class Database:
    """One engine for each database, shared by all the projects and memories in it.

    Attributes:
        location: A path or URL that opens it again, with any password removed.
        has_legacy: Whether it had memories of format 0002 when it was opened.
    """

    def __init__(self, url: URL) -> None:
        self.url = url
        self.path = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self.name = str(self.path or url.set(query={}))  # This hides any password.
        self.location = str(self.path or _without_secrets(url))
        self.has_legacy = False
        self._scrubber = Scrubber(self.path, self._truncate_log) if self.path else None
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
        fork_safety.register(self.engine)

    def transaction(self) -> contextlib.AbstractContextManager[Connection]:
        """An IntegrityError is left for the caller, who knows what it means."""
        if self._scrubber:
            self._scrubber.resume()
        return self._transaction()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with fork_safety.in_use(), self.engine.begin() as connection:
                yield connection
        except exc.IntegrityError:
            raise
        except (exc.SQLAlchemyError, OSError) as error:
            raise self._explained(getattr(error, "orig", None) or error) from None

    def insert_all(self, statement: Insert, rows: Sequence[Mapping[str, object]]) -> bool:
        """Insert the rows in one transaction. Returns False if a constraint refuses them.

        It goes straight to the driver, since SQLAlchemy's execution costs more than the write.
        """
        sql, constants = _compiled(statement, self.engine)
        driver = self.engine.dialect.loaded_dbapi
        if self._scrubber:
            self._scrubber.resume()
        try:  # Closing the connection rolls back.
            with (
                fork_safety.in_use(),
                contextlib.closing(self.engine.raw_connection()) as connection,
            ):
                connection.cursor().executemany(sql, [{**constants, **row} for row in rows])
                connection.commit()
        except driver.IntegrityError:
            return False
        except (driver.Error, exc.SQLAlchemyError, OSError) as error:
            raise self._explained(error) from None
        return True

    def scrub(self) -> None:
        """Leave no copy of deleted text in SQLite's files, as soon as no reader needs it."""
        try:
            if self._scrubber:
                self._scrubber.scrub()
        except OSError as error:
            raise self._explained(error) from None

    def _truncate_log(self) -> bool:
        with self._transaction() as connection:
            run = connection.exec_driver_sql
            timeout = run("PRAGMA busy_timeout").scalar()
            try:
                run("PRAGMA busy_timeout=0").close()
                return not run("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                run(f"PRAGMA busy_timeout={timeout}").close()

    def _prepare(self) -> None:
        try:
            if self.path and not self.path.exists():
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self.path.touch(0o600)  # SQLite gives its other files the same mode.
        except OSError as error:
            raise self._explained(error) from None
        with self.transaction() as connection:
            is_current = migrations.is_current(connection)
            if self.path and os.access(self.path, os.W_OK):  # A restored dump is not in WAL mode.
                _switch_to_wal(connection)
            if not is_current:
                migrations.upgrade(connection)
            legacy = select(users.c.name).where(users.c.last_legacy.is_not(None)).limit(1)
            self.has_legacy = connection.scalar(legacy) is not None

    def _explained(self, error: BaseException) -> StorageError:
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        advice = f" ({_ADVICE[code]})" if code in _ADVICE else ""
        return StorageError(f"{self.name}: {one_line(str(error), _ERROR_CHARS)}{advice}")


def among(column: ColumnElement[Any], values: Collection[object]) -> ColumnElement[bool]:
    """`IN` with literal values, since there may be more than the limit on bound parameters."""
    return column.in_(bindparam(None, list(values), expanding=True, literal_execute=True))


@functools.lru_cache
def _compiled(statement: Insert, engine: Engine) -> tuple[str, Mapping[str, object]]:
    compiled = statement.compile(engine)
    return str(compiled), compiled.params


_opened: dict[URL, Database] = {}
_opening = threading.Lock()


def open_database(location: Location = None) -> Database:
    """A path or URL; by default `LONGTHREAD_DB`, or a file in the user's data folder."""
    url = _url_of(location)
    with fork_safety.in_use(), _opening:  # No fork can then find the lock held.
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


def opened() -> list[Database]:
    """The databases that this process has opened, and that still exist."""
    return [each for each in list(_opened.values()) if not each.path or each.path.exists()]


def _without_secrets(url: URL) -> str:
    query = {key: value for key, value in url.query.items() if not _SECRET.search(key)}
    bare = URL.create(url.drivername, url.username, None, url.host, url.port, url.database, query)
    return bare.render_as_string()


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
    """In WAL mode, readers never block the writer. SQLite will not wait for this lock itself."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            return
        except exc.OperationalError as error:
            code = getattr(error.orig, "sqlite_errorcode", None)
            if code != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(_WAL_RETRY_SECONDS)
