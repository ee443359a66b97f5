"""Create the comparisons tables."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "comparison_holes",
        sa.Column("comparison_id", sa.LargeBinary(), nullable=False),
        sa.Column("example", sa.Text(), nullable=False),
        sa.Column("repetition", sa.Integer(), nullable=False),
        sa.Column("side", sa.Text(), nullable=False),
        sa.Column("scorer", sa.Text(), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("raw", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint(
            "comparison_id", "example", "repetition", "side", "scorer", name=op.f("pk_comparison_holes")
        ),
    )
    op.create_table(
        "comparison_results",
        sa.Column("batch", sa.LargeBinary(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("example", sa.Text(), nullable=False),
        sa.Column("repetition", sa.Integer(), nullable=False),
        sa.Column("side", sa.Text(), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("fact", sa.LargeBinary(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint(
            "batch", "subject", "example", "repetition", "side", name=op.f("pk_comparison_results")
        ),
    )
    op.create_table(
        "comparisons",
        sa.Column("id", sa.LargeBinary(), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("release", sa.Text(), nullable=True),
        sa.Column("candidate_key", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("emergency", sa.Text(), nullable=True),
        sa.Column("policy_version", sa.Integer(), nullable=True),
        sa.Column("baseline_moves", sa.LargeBinary(), nullable=False),
        sa.Column("dataset_id", sa.LargeBinary(), nullable=False),
        sa.Column("dataset_name", sa.Text(), nullable=False),
        sa.Column("dataset_version", sa.BigInteger(), nullable=False),
        sa.Column("baseline_batch", sa.LargeBinary(), nullable=True),
        sa.Column("candidate_batch", sa.LargeBinary(), nullable=False),
        sa.Column("baseline_experiment", sa.LargeBinary(), nullable=True),
        sa.Column("candidate_experiment", sa.LargeBinary(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("heard_at", sa.BigInteger(), nullable=True),
        sa.Column("started_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("plan", sa.LargeBinary(), nullable=False),
        sa.Column("cases", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_comparisons")),
    )
    op.create_index(op.f("ix_comparisons_baseline_experiment"), "comparisons", ["baseline_experiment"], unique=False)
    op.create_index(op.f("ix_comparisons_candidate_experiment"), "comparisons", ["candidate_experiment"], unique=False)
    op.create_index(op.f("ix_comparisons_dataset_id"), "comparisons", ["dataset_id"], unique=False)
    op.create_index(
        op.f("ix_comparisons_workspace_id_created_at"), "comparisons", ["workspace_id", "created_at"], unique=False
    )
    op.create_index(
        op.f("ix_comparisons_workspace_id_release_candidate_key"),
        "comparisons",
        ["workspace_id", "release", "candidate_key"],
        unique=False,
    )
