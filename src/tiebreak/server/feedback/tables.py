import sqlalchemy as sa

from tiebreak.server.db.columns import Id, Json, Text, Time, created_column, id_column, schema, workspace_column

# Nothing here has a foreign key to a run or a project, because feedback can arrive before either.
feedback = sa.Table(
    "feedback",
    schema,
    workspace_column(),
    sa.Column("id", Id, nullable=False),
    sa.Column("run_id", Id),
    sa.Column("trace_id", Id),
    sa.Column("project_id", Id),
    sa.Column("thread_id", Text),
    sa.Column("comparative_experiment_id", Id),
    sa.Column("group_id", Id),
    sa.Column("key", Text, nullable=False),
    sa.Column("score", sa.Double),
    sa.Column("value", Json),
    sa.Column("label", Text),  # a short value as text, to filter and count by
    sa.Column("comment", Text),
    sa.Column("correction", Json),
    sa.Column("extra", Json),
    sa.Column("is_error", sa.Boolean, nullable=False),
    sa.Column("source_type", Text, nullable=False),  # as the sender claims; `role` is what can be trusted
    sa.Column("source_metadata", Json),
    # Who wrote the row, or last changed it.
    sa.Column("role", Text, nullable=False),
    sa.Column("credential_id", Id),
    sa.Column("user_id", Id, nullable=False),
    sa.Column("user_name", Text, nullable=False),
    created_column(),
    sa.Column("modified_at", Time, nullable=False),
    sa.PrimaryKeyConstraint("id", "workspace_id"),
    sa.Index(None, "run_id", "key"),
    sa.Index(None, "project_id", "run_id"),
    # No index starts with the workspace: SQLite would prefer it to those above, and scan all of it.
    sa.Index(None, "created_at"),
    sa.Index(
        None,
        "comparative_experiment_id",
        "run_id",
        sqlite_where=sa.text("comparative_experiment_id IS NOT NULL"),
        postgresql_where=sa.text("comparative_experiment_id IS NOT NULL"),
    ),
)

feedback_configs = sa.Table(
    "feedback_configs",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("key", Text, nullable=False),
    sa.Column("scale", Json, nullable=False),
    sa.Column("is_lower_score_better", sa.Boolean, nullable=False),
    sa.Column("is_enforced", sa.Boolean, nullable=False),
    sa.Column("is_deleted", sa.Boolean, nullable=False),
    sa.Column("modified_at", Time, nullable=False),
    sa.UniqueConstraint("workspace_id", "key"),
)

feedback_tokens = sa.Table(
    "feedback_tokens",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("user_id", Id, nullable=False),
    sa.Column("feedback_id", Id, nullable=False),
    sa.Column("run_id", Id, nullable=False, index=True),
    sa.Column("project_id", Id),
    sa.Column("key", Text, nullable=False),
    sa.Column("scale", Json),
    sa.Column("expires_at", Time, nullable=False, index=True),
    created_column(),
)
