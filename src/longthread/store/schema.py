"""The tables as they are now. `migrations/` is how a database gets there."""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    exists,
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
    # It is short because each entry repeats it, and never reused so that a stale writer is refused.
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
    Column("data", LargeBinary, nullable=False),  # JSON as bytes, since text columns refuse NUL.
)

# One row for each owner of memories: a user, or a user within a project. Other tables call it
# `user`. Writers of an owner's memories lock this row, so their ids commit in order. `writes` and
# `erased` tell a process that its copy of the index is stale. A trigger raises `erased` whenever
# passages are deleted.
users = Table(
    "longthread_users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("writes", BigInteger, nullable=False),
    Column("erased", BigInteger, nullable=False),
    Column("project_id", Text),  # It is no foreign key, as the project may be in another database.
    Column("last_legacy", Integer),  # The newest memory that was stored in format 0002.
)

memories = Table(
    "longthread_memories",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("user", ForeignKey(users.c.name), nullable=False),
    Column("kind", Text, nullable=False),
    Column("text", LargeBinary, nullable=False),
    Column("speaker", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("conversation", Text, index=True),
    Column("session", ForeignKey(sessions.c.id, ondelete="CASCADE"), index=True),
    Column("tags", LargeBinary, nullable=False),
    # No foreign keys: forgetting a memory must not revive what it replaced, or have it rewritten.
    Column("superseded_by", Integer),
    Column("episode", Integer),
    Column("origin", Text),  # A hash of the message that a turn was stored from.
    Index("ix_longthread_memories_user", "user", "id"),
    Index("ix_longthread_memories_kind", "user", "kind", "episode"),
    sqlite_autoincrement=True,
)

IS_LEGACY = (
    exists()
    .where(users.c.name == memories.c.user, memories.c.id <= users.c.last_legacy)
    .correlate(memories)
)

# The other databases that hold a project's sessions or memories.
links = Table(
    "longthread_links",
    metadata,
    Column("project_id", Text, primary_key=True),
    Column("location", Text, primary_key=True),
)

# The turns that each memory was derived from. Deleting a row triggers deletion of the memory.
sources = Table(
    "longthread_sources",
    metadata,
    Column("memory", ForeignKey(memories.c.id, ondelete="CASCADE"), primary_key=True),
    Column("turn", ForeignKey(memories.c.id, ondelete="CASCADE"), primary_key=True, index=True),
)

# The search index, which can always be made again from the memories.
passages = Table(
    "longthread_passages",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("memory", ForeignKey(memories.c.id, ondelete="CASCADE"), nullable=False, index=True),
    Column("user", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("start", Integer, nullable=False),
    Column("stop", Integer, nullable=False),
    Column("terms", LargeBinary, nullable=False),
    Column("traits", LargeBinary, nullable=False),
    Column("vector", LargeBinary),  # Only SQLite uses it. PostgreSQL has a pgvector table.
    Index("ix_longthread_passages_user", "user", "model", "id"),
    sqlite_autoincrement=True,
)
