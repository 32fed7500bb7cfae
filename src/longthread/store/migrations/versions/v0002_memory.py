"""Each user's memories, what they were derived from, and their search index."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "longthread_users",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("writes", sa.BigInteger, nullable=False),
        sa.Column("erased", sa.BigInteger, nullable=False),
    )
    session = sa.ForeignKey("longthread_sessions.id", ondelete="CASCADE")
    op.create_table(
        "longthread_memories",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("user", sa.Text, sa.ForeignKey("longthread_users.name"), nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("text", sa.LargeBinary, nullable=False),
        sa.Column("speaker", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("conversation", sa.Text),
        sa.Column("session", sa.Text, session, index=True),
        sa.Column("tags", sa.LargeBinary, nullable=False),
        sa.Column("superseded_by", sa.Integer),
        sa.Column("episode", sa.Integer),
        sa.Index("ix_longthread_memories_user", "user", "id"),
        sa.Index("ix_longthread_memories_kind", "user", "kind", "episode"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "longthread_sources",
        sa.Column("memory", sa.Integer, _memory(), primary_key=True),
        sa.Column("turn", sa.Integer, _memory(), primary_key=True, index=True),
    )
    op.create_table(
        "longthread_passages",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("memory", sa.Integer, _memory(), nullable=False, index=True),
        sa.Column("user", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("start", sa.Integer, nullable=False),
        sa.Column("stop", sa.Integer, nullable=False),
        sa.Column("terms", sa.LargeBinary, nullable=False),
        sa.Column("traits", sa.LargeBinary, nullable=False),
        sa.Column("vector", sa.LargeBinary),
        sa.Index("ix_longthread_passages_user", "user", "model", "id"),
        sqlite_autoincrement=True,
    )
    _after_delete("longthread_sources", "DELETE FROM longthread_memories WHERE id = OLD.memory")
    # PostgreSQL slows down with each update of one row in a transaction, so it gets only one.
    mark = "txid_current()" if _on_postgres() else "erased + 1"
    _after_delete(
        "longthread_passages",
        f'UPDATE longthread_users SET erased = {mark} WHERE name = OLD."user" AND erased <> {mark}',
    )


def _on_postgres() -> bool:
    return op.get_bind().dialect.name == "postgresql"


def _memory() -> sa.ForeignKey:
    return sa.ForeignKey("longthread_memories.id", ondelete="CASCADE")


def _after_delete(table: str, statement: str) -> None:
    name, action = f"{table}_deleted", f"BEGIN {statement}; END"
    if _on_postgres():
        body = f"BEGIN {statement}; RETURN NULL; END"
        op.execute(f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $${body}$$")
        action = f"EXECUTE FUNCTION {name}()"
    op.execute(f"CREATE TRIGGER {name} AFTER DELETE ON {table} FOR EACH ROW {action}")
