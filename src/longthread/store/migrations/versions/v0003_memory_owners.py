"""Memories that belong to a project, know their messages, and may be in another database.

The tables do not say which projects are pipelines, and the sessions may be in another database. So
the memories that are there are only marked here, and each project then takes over its own.
"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("longthread_users", sa.Column("project_id", sa.Text))
    op.add_column("longthread_users", sa.Column("last_legacy", sa.Integer))
    op.execute(
        "UPDATE longthread_users SET last_legacy = "
        '(SELECT max(id) FROM longthread_memories WHERE "user" = longthread_users.name)'
    )
    op.add_column("longthread_memories", sa.Column("origin", sa.Text))
    op.create_index("ix_longthread_memories_conversation", "longthread_memories", ["conversation"])
    op.create_table(
        "longthread_links",
        sa.Column("project_id", sa.Text, primary_key=True),
        sa.Column("location", sa.Text, primary_key=True),
    )
