"""Datasets, jobs, models, aliases and loose files."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_resource("datasets", sa.Column("record", sa.Text, nullable=False))
    _create_resource(
        "models", sa.Column("record", sa.Text, nullable=False), sa.Column("file", sa.LargeBinary, nullable=False)
    )
    _create_resource(
        "aliases",
        sa.Column("model_id", sa.Text, sa.ForeignKey("models.id"), nullable=False, index=True),
        sa.Column("record", sa.Text, nullable=False),
    )
    _create_resource(
        "jobs",
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("small", sa.Boolean, nullable=False),
        sa.Column("stage", sa.Text, nullable=False),
        sa.Column("fraction", sa.Double, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("spent", sa.Double, nullable=False),
        sa.Column("due_at", sa.Double, nullable=False),
        sa.Column("fencing_token", sa.Text),
        sa.Column("model_id", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("error", sa.Text),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("result", sa.Text),
    )
    op.create_table(
        "prediction_files",
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("model_id", sa.Text, nullable=False),
        sa.Column("dataset_id", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
    )
    op.create_table(
        "job_datasets",
        sa.Column("dataset_id", sa.Text, primary_key=True),
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id"), primary_key=True),
    )
    op.create_table(
        "loose_files", sa.Column("key", sa.Text, primary_key=True), sa.Column("sweep_at", sa.Double, nullable=False)
    )


def _create_resource(name: str, *columns: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("idempotency_key", sa.Text, unique=True),
        sa.Column("fingerprint", sa.Text),
        *columns,
    )
