"""Create the feedback tables."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "feedback",
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("id", sa.LargeBinary(), nullable=False),
        sa.Column("run_id", sa.LargeBinary(), nullable=True),
        sa.Column("trace_id", sa.LargeBinary(), nullable=True),
        sa.Column("project_id", sa.LargeBinary(), nullable=True),
        sa.Column("thread_id", sa.Text(), nullable=True),
        sa.Column("comparative_experiment_id", sa.LargeBinary(), nullable=True),
        sa.Column("group_id", sa.LargeBinary(), nullable=True),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("score", sa.Double(), nullable=True),
        sa.Column("value", sa.LargeBinary(), nullable=True),
        sa.Column("label", sa.Text(), nullable=True),
        sa.Column("comment", sa.Text(), nullable=True),
        sa.Column("correction", sa.LargeBinary(), nullable=True),
        sa.Column("extra", sa.LargeBinary(), nullable=True),
        sa.Column("is_error", sa.Boolean(), nullable=False),
        sa.Column("source_type", sa.Text(), nullable=False),
        sa.Column("source_metadata", sa.LargeBinary(), nullable=True),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("credential_id", sa.LargeBinary(), nullable=True),
        sa.Column("user_id", sa.LargeBinary(), nullable=False),
        sa.Column("user_name", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("modified_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", "workspace_id", name=op.f("pk_feedback")),
    )
    op.create_index(
        op.f("ix_feedback_comparative_experiment_id_run_id"),
        "feedback",
        ["comparative_experiment_id", "run_id"],
        unique=False,
        sqlite_where=sa.text("comparative_experiment_id IS NOT NULL"),
        postgresql_where=sa.text("comparative_experiment_id IS NOT NULL"),
    )
    op.create_index(op.f("ix_feedback_created_at"), "feedback", ["created_at"], unique=False)
    op.create_index(op.f("ix_feedback_project_id_run_id"), "feedback", ["project_id", "run_id"], unique=False)
    op.create_index(op.f("ix_feedback_run_id_key"), "feedback", ["run_id", "key"], unique=False)
    op.create_table(
        "feedback_configs",
        sa.Column("id", sa.LargeBinary(), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("scale", sa.LargeBinary(), nullable=False),
        sa.Column("is_lower_score_better", sa.Boolean(), nullable=False),
        sa.Column("is_enforced", sa.Boolean(), nullable=False),
        sa.Column("is_deleted", sa.Boolean(), nullable=False),
        sa.Column("modified_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_feedback_configs")),
        sa.UniqueConstraint("workspace_id", "key", name=op.f("uq_feedback_configs_workspace_id_key")),
    )
    op.create_table(
        "feedback_tokens",
        sa.Column("id", sa.LargeBinary(), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("user_id", sa.LargeBinary(), nullable=False),
        sa.Column("feedback_id", sa.LargeBinary(), nullable=False),
        sa.Column("run_id", sa.LargeBinary(), nullable=False),
        sa.Column("project_id", sa.LargeBinary(), nullable=True),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("scale", sa.LargeBinary(), nullable=True),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_feedback_tokens")),
    )
    op.create_index(op.f("ix_feedback_tokens_expires_at"), "feedback_tokens", ["expires_at"], unique=False)
    op.create_index(op.f("ix_feedback_tokens_run_id"), "feedback_tokens", ["run_id"], unique=False)
