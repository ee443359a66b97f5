"""Create the privacy tables."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "example_subjects",
        sa.Column("example_id", sa.LargeBinary(), nullable=False),
        sa.Column("digest", sa.BigInteger(), nullable=False),
        sa.Column("dataset_id", sa.LargeBinary(), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("example_id", "digest", "dataset_id", name=op.f("pk_example_subjects")),
    )
    op.create_index(op.f("ix_example_subjects_digest"), "example_subjects", ["digest"], unique=False)
    op.create_table(
        "extended_runs",
        sa.Column("run_id", sa.LargeBinary(), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "workspace_id", name=op.f("pk_extended_runs")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "project_privacy",
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("project_id", sa.LargeBinary(), nullable=False),
        sa.Column("mask_traces", sa.Boolean(), nullable=True),
        sa.Column("base_days", sa.Integer(), nullable=True),
        sa.Column("extended_days", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("workspace_id", "project_id", name=op.f("pk_project_privacy")),
    )
    op.create_table(
        "taught_turns",
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("turn", sa.Text(), nullable=False),
        sa.Column("digest", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "turn", "digest", name=op.f("pk_taught_turns")),
    )
    op.create_table(
        "workspace_privacy",
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("settings", sa.LargeBinary(), nullable=False),
        sa.Column("salt", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", name=op.f("pk_workspace_privacy")),
    )
