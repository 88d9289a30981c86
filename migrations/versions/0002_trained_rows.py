"""Hashes of each model's training rows. Earlier models have none, and are compared with their dataset instead."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "trained_rows", sa.Column("id", sa.Text, primary_key=True), sa.Column("hashes", sa.LargeBinary, nullable=False)
    )
    op.add_column("models", sa.Column("trained_rows_id", sa.Text))
    op.create_index("ix_models_trained_rows_id", "models", ["trained_rows_id"])
