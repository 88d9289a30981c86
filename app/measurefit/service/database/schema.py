"""The database's tables. A change here needs a migration.

Records are kept as JSON text, which holds any character of a user's on either database. Times are Unix seconds.
`records.restore` reads them, whichever release wrote them.
"""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, LargeBinary, MetaData, Table, Text

# A migration can drop only a constraint that has a name, and SQLite gives none.
metadata = MetaData(
    naming_convention={kind: f"{kind}_%(table_name)s_%(column_0_name)s" for kind in ("ix", "uq", "fk")}
    | {"pk": "pk_%(table_name)s"}
)

UNFINISHED = ("queued", "running")
"""The statuses of a job that has not ended."""


def _resource(name: str, *columns: Column[Any]) -> Table:
    """A table whose rows have a public id, are listed by `position`, and can be created under an idempotency key."""
    return Table(
        name,
        metadata,
        Column("position", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("id", Text, nullable=False, unique=True),
        Column("idempotency_key", Text, unique=True),
        Column("fingerprint", Text),
        *columns,
    )


datasets = _resource("datasets", Column("record", Text, nullable=False))

models = _resource(
    "models",
    Column("record", Text, nullable=False),
    Column("file", LargeBinary, nullable=False),
    Column("trained_rows_id", Text, index=True),
)

# Hashes of the rows that a job trained on, under its model's id. The model's operating points share them.
trained_rows = Table(
    "trained_rows", metadata, Column("id", Text, primary_key=True), Column("hashes", LargeBinary, nullable=False)
)

aliases = _resource(
    "aliases",
    Column("model_id", Text, ForeignKey("models.id"), nullable=False, index=True),
    Column("record", Text, nullable=False),
)

jobs = _resource(
    "jobs",
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("small", Boolean, nullable=False),
    Column("stage", Text, nullable=False),
    Column("fraction", Double, nullable=False),
    Column("tries", Integer, nullable=False),
    # Seconds that all of its tries have run for.
    Column("spent", Double, nullable=False),
    # When a runner may next claim the job: the end of its lease, or of the pause before another try.
    Column("due_at", Double, nullable=False),
    Column("fencing_token", Text),
    Column("model_id", Text),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("error", Text),
    Column("request", Text, nullable=False),
    Column("result", Text),
)

job_datasets = Table(
    "job_datasets",
    metadata,
    Column("dataset_id", Text, primary_key=True),
    Column("job_id", Text, ForeignKey("jobs.id"), primary_key=True),
)

# A row whose model or dataset has been deleted is never served, and is swept.
prediction_files = Table(
    "prediction_files",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id"), primary_key=True),
    Column("model_id", Text, nullable=False),
    Column("dataset_id", Text, nullable=False),
    Column("key", Text, nullable=False),
)

# Stored files that no row owns: they are being written, or have been deleted.
loose_files = Table(
    "loose_files", metadata, Column("key", Text, primary_key=True), Column("sweep_at", Double, nullable=False)
)
