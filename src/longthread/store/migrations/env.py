"""What Alembic runs, on the connection that `upgrade` has locked."""

from alembic import context

from longthread.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
