"""Alembic runs this file to turn revisions into SQL."""

from alembic import context

context.configure(dialect_name=context.config.attributes["dialect"], literal_binds=True, transactional_ddl=False)
context.run_migrations()
