"""Brings a database up to date. Each file in `versions/` starts with its revision's number."""

from __future__ import annotations

from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table

from longthread.errors import StorageError
from longthread.store.schema import VERSION_TABLE

_FOLDER = Path(__file__).parent
_REVISIONS = sorted(path.name[1:5] for path in _FOLDER.glob("versions/v[0-9]*.py"))
_ADVISORY_LOCK = 0x6C6F6E67  # Any fixed key will do. This one is "long" in ASCII.


def is_current(connection: Connection) -> bool:
    """Whether the database is up to date. This avoids Alembic, which is slow to import."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    revision = connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE)))
    if revision is not None and revision not in _REVISIONS:
        raise StorageError(
            f"a newer Longthread wrote it (format {revision}; this one reads up to "
            f"{_REVISIONS[-1]}): upgrade Longthread"
        )
    return revision == _REVISIONS[-1]


def upgrade(connection: Connection) -> None:
    """Migrate in one transaction. Any other process waits for its lock, and finds the work done."""
    from alembic import command
    from alembic.config import Config

    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
    if not is_current(connection):
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
        command.upgrade(config, "head")
