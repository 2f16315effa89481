"""Alembic runs this file, with the connection that `upgrade` was given."""

from alembic import context

from lastword_shared.archive.migrations import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
