"""The database layer: connections, the schema, migrations and change notifications."""
