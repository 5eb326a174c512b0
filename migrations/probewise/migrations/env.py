"""Runs the migrations on the connection, and in the transaction, of `store.schema.migrate`."""

from alembic import context

from probewise.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
with context.begin_transaction():
    context.run_migrations()
