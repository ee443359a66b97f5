"""Create the evaluators tables."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "evaluator_spend",
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("day", sa.BigInteger(), nullable=False),
        sa.Column("evaluator_id", sa.LargeBinary(), nullable=False),
        sa.Column("rule_id", sa.LargeBinary(), nullable=False),
        sa.Column("dollars", sa.Double(), nullable=False),
        sa.Column("held", sa.Double(), nullable=False),
        sa.Column("held_at", sa.BigInteger(), nullable=False),
        sa.Column("scored", sa.Integer(), nullable=False),
        sa.Column("skipped", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("workspace_id", "day", "evaluator_id", "rule_id", name=op.f("pk_evaluator_spend")),
    )
    op.create_table(
        "evaluators",
        sa.Column("id", sa.LargeBinary(), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("metadata", sa.LargeBinary(), nullable=False),
        sa.Column("feedback_keys", sa.LargeBinary(), nullable=False),
        sa.Column("weekly_cap", sa.Double(), nullable=True),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_evaluators")),
    )
    op.create_index(op.f("ix_evaluators_workspace_id"), "evaluators", ["workspace_id"], unique=False)
    op.create_table(
        "spend_caps",
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("weekly_cap", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("workspace_id", name=op.f("pk_spend_caps")),
    )
    op.create_table(
        "evaluator_corrections",
        sa.Column("evaluator_id", sa.LargeBinary(), nullable=False),
        sa.Column("feedback_id", sa.LargeBinary(), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["evaluator_id"], ["evaluators.id"], name=op.f("fk_evaluator_corrections_evaluator_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("evaluator_id", "feedback_id", name=op.f("pk_evaluator_corrections")),
    )
    op.create_table(
        "evaluator_versions",
        sa.Column("evaluator_id", sa.LargeBinary(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("definition", sa.LargeBinary(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["evaluator_id"], ["evaluators.id"], name=op.f("fk_evaluator_versions_evaluator_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("evaluator_id", "number", name=op.f("pk_evaluator_versions")),
    )
    op.create_table(
        "rules",
        sa.Column("id", sa.LargeBinary(), nullable=False),
        sa.Column("workspace_id", sa.LargeBinary(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("source_id", sa.LargeBinary(), nullable=False),
        sa.Column("evaluator_id", sa.LargeBinary(), nullable=True),
        sa.Column("is_enabled", sa.Boolean(), nullable=False),
        sa.Column("follows_feedback", sa.Boolean(), nullable=False),
        sa.Column("settings", sa.LargeBinary(), nullable=False),
        sa.Column("channel_ids", sa.LargeBinary(), nullable=False),
        sa.Column("user_id", sa.LargeBinary(), nullable=False),
        sa.Column("is_backfilling", sa.Boolean(), nullable=False),
        sa.Column("last_success_at", sa.BigInteger(), nullable=True),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("last_error_at", sa.BigInteger(), nullable=True),
        sa.Column("setbacks", sa.Integer(), nullable=False),
        sa.Column("resting_until", sa.BigInteger(), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["evaluator_id"], ["evaluators.id"], name=op.f("fk_rules_evaluator_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_rules")),
    )
    op.create_index(op.f("ix_rules_evaluator_id"), "rules", ["evaluator_id"], unique=False)
    op.create_index(op.f("ix_rules_workspace_id_source_id"), "rules", ["workspace_id", "source_id"], unique=False)
    op.create_table(
        "rule_tasks",
        sa.Column("rule_id", sa.LargeBinary(), nullable=False),
        sa.Column("run_key", sa.BigInteger(), nullable=False),
        sa.Column("thread_id", sa.Text(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("due_at", sa.BigInteger(), nullable=False),
        sa.Column("is_backfill", sa.Boolean(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("has_acted", sa.Boolean(), nullable=False),
        sa.Column("scored_version", sa.Integer(), nullable=True),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["rule_id"], ["rules.id"], name=op.f("fk_rule_tasks_rule_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("rule_id", "run_key", name=op.f("pk_rule_tasks")),
        sqlite_with_rowid=False,
    )
    op.create_index(
        op.f("ix_rule_tasks_rule_id_state_due_at"), "rule_tasks", ["rule_id", "state", "due_at"], unique=False
    )
