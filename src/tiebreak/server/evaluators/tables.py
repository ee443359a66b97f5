import sqlalchemy as sa

from tiebreak.server.db.columns import Id, Json, Text, Time, created_column, id_column, schema, workspace_column

evaluators = sa.Table(
    "evaluators",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("name", Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("metadata", Json, nullable=False),
    # Code declares none, so the keys that it spells out are noted as it returns them.
    sa.Column("feedback_keys", Json, nullable=False),
    sa.Column("weekly_cap", sa.Double),
    sa.Column("created_by", Text, nullable=False),
    created_column(),
    sa.Column("updated_at", Time, nullable=False),
    sa.Index(None, "workspace_id"),
)

evaluator_versions = sa.Table(
    "evaluator_versions",
    schema,
    sa.Column("evaluator_id", Id, sa.ForeignKey(evaluators.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    workspace_column(),
    sa.Column("definition", Json, nullable=False),
    sa.Column("author", Text, nullable=False),
    created_column(),
)

# Only pointers, so that a run or feedback that is deleted or erased stops being shown to the judge.
evaluator_corrections = sa.Table(
    "evaluator_corrections",
    schema,
    sa.Column("evaluator_id", Id, sa.ForeignKey(evaluators.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("feedback_id", Id, primary_key=True),
    workspace_column(),
)

rules_table = sa.Table(
    "rules",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("name", Text, nullable=False),
    # The project, or the dataset whose experiments it follows.
    sa.Column("source_id", Id, nullable=False),
    sa.Column("evaluator_id", Id, sa.ForeignKey(evaluators.c.id), index=True),
    sa.Column("is_enabled", sa.Boolean, nullable=False),
    sa.Column("follows_feedback", sa.Boolean, nullable=False),
    sa.Column("settings", Json, nullable=False),
    sa.Column("channel_ids", Json, nullable=False),
    sa.Column("user_id", Id, nullable=False),
    sa.Column("is_backfilling", sa.Boolean, nullable=False),
    sa.Column("last_success_at", Time),
    sa.Column("last_error", Text),  # in words that come from no run
    sa.Column("last_error_at", Time),
    # How many batches in a row got nowhere, and until when the rule rests because of that.
    sa.Column("setbacks", sa.Integer, nullable=False, default=0),
    sa.Column("resting_until", Time),
    created_column(),
    sa.Column("updated_at", Time, nullable=False),
    sa.Column("last_error_run_key", sa.BigInteger),  # whose task holds the whole error
    sa.Index(None, "workspace_id", "source_id"),
)

# One row for each run that a rule has picked, which is what makes it once. A thread goes by its last turn.
rule_tasks = sa.Table(
    "rule_tasks",
    schema,
    sa.Column("rule_id", Id, sa.ForeignKey(rules_table.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("run_key", sa.BigInteger, primary_key=True),
    sa.Column("thread_id", Text),
    sa.Column("state", Text, nullable=False),  # pending, done, failed or skipped
    sa.Column("due_at", Time, nullable=False),  # once it is no longer pending, when it ended
    sa.Column("is_backfill", sa.Boolean, nullable=False),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("has_acted", sa.Boolean, nullable=False),
    sa.Column("scored_version", sa.Integer),
    sa.Column("problem", Text),
    sa.Column("created_at", Time, nullable=False),
    sa.Index(None, "rule_id", "state", "due_at"),
    sqlite_with_rowid=False,
)

# No foreign keys: deleting an evaluator must not give the workspace its money back.
evaluator_spend = sa.Table(
    "evaluator_spend",
    schema,
    sa.Column("workspace_id", Id, primary_key=True),
    sa.Column("day", Time, primary_key=True),
    sa.Column("evaluator_id", Id, primary_key=True),
    sa.Column("rule_id", Id, primary_key=True),
    sa.Column("dollars", sa.Double, nullable=False),  # including what is held for calls under way
    sa.Column("held", sa.Double, nullable=False),
    sa.Column("held_at", Time, nullable=False),
    sa.Column("scored", sa.Integer, nullable=False),
    sa.Column("skipped", sa.Integer, nullable=False),
)

spend_caps = sa.Table(
    "spend_caps",
    schema,
    sa.Column("workspace_id", Id, primary_key=True),
    sa.Column("weekly_cap", sa.Double),
)
