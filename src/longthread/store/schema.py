"""The tables as they are now. `migrations/` is how a database gets there."""

from sqlalchemy import (
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

VERSION_TABLE = "longthread_version"

metadata = MetaData()

projects = Table(
    "longthread_projects",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("created_at", Double, nullable=False),
)

sessions = Table(
    "longthread_sessions",
    metadata,
    # Short, since each entry repeats it; and never used again, so that a stale writer is refused.
    Column("number", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("project_id", ForeignKey(projects.c.id, ondelete="CASCADE"), nullable=False),
    Column("name", Text),
    Column("options", LargeBinary, nullable=False),
    Column("created_at", Double, nullable=False),
    UniqueConstraint("project_id", "name"),
    sqlite_autoincrement=True,
)

# The primary key is the whole of the concurrency control: one writer wins each position.
entries = Table(
    "longthread_entries",
    metadata,
    Column("session", ForeignKey(sessions.c.number, ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("at", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),  # JSON, as bytes: text columns refuse NUL
)
