"""Alembic's entry point. `measurefit.service.migration` hands it a connection inside a locked transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
with context.begin_transaction():
    context.run_migrations()
