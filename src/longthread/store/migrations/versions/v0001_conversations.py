"""Projects, their sessions, and each session's log."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "longthread_projects",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("created_at", sa.Double, nullable=False),
    )
    project = sa.ForeignKey("longthread_projects.id", ondelete="CASCADE")
    op.create_table(
        "longthread_sessions",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("project_id", sa.Text, project, nullable=False),
        sa.Column("name", sa.Text),
        sa.Column("options", sa.LargeBinary, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.UniqueConstraint("project_id", "name"),
        sqlite_autoincrement=True,
    )
    session = sa.ForeignKey("longthread_sessions.number", ondelete="CASCADE")
    op.create_table(
        "longthread_entries",
        sa.Column("session", sa.Integer, session, primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
