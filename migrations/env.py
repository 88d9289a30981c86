"""Alembic's entry point. `measurefit.service.database.migration` hands it a connection inside a locked transaction."""

from alembic import context

from measurefit.service.database.schema import metadata

# The revisions take their constraints' names from the metadata's convention.
context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
with context.begin_transaction():
    context.run_migrations()
