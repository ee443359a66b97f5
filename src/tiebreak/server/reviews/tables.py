import sqlalchemy as sa

from tiebreak.server.core.columns import Id, Json, Text, Time, created_column, id_column, schema, workspace_column

queues = sa.Table(
    "review_queues",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("name", Text, nullable=False),
    sa.Column("queue_type", Text, nullable=False),
    sa.Column("description", Text),
    sa.Column("rubric_instructions", Text),
    sa.Column("rubric_items", Json, nullable=False),
    sa.Column("default_dataset", Id),
    sa.Column("metadata", Json),
    sa.Column("num_reviewers_per_item", sa.Integer, nullable=False),
    sa.Column("reviewer_access_mode", Text, nullable=False),
    sa.Column("enable_reservations", sa.Boolean, nullable=False),
    sa.Column("reservation_minutes", sa.Integer, nullable=False),
    sa.Column("updated_at", Time, nullable=False),
    created_column(),
    sa.UniqueConstraint("workspace_id", "name"),
)

assignments = sa.Table(
    "review_assignments",
    schema,
    sa.Column("queue_id", Id, sa.ForeignKey(queues.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("user_id", Id, primary_key=True),
    workspace_column(),
)

# An item is a run or a thread.
items = sa.Table(
    "review_items",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("queue_id", Id, sa.ForeignKey(queues.c.id, ondelete="CASCADE"), nullable=False),
    sa.Column("project_id", Id, nullable=False, index=True),
    sa.Column("run_id", Id, index=True),
    sa.Column("thread_id", Text),
    sa.Column("start_time", Time),
    sa.Column("source_type", Text, nullable=False),
    sa.Column("source_rule_id", Id),
    sa.Column("added_at", Time, nullable=False),
    sa.Column("last_reviewed_time", Time),
    sa.Column("completed_at", Time),
    # Derived from the answers, which are feedback, so that lists can filter on them.
    sa.Column("agreement_state", Text, nullable=False, default="none"),
    sa.Column("has_unresolved_keys", sa.Boolean, nullable=False, default=False),
    sa.Index(None, "queue_id", "added_at", "id"),
)

# How far one person has come with one item.
turns = sa.Table(
    "review_turns",
    schema,
    sa.Column("item_id", Id, sa.ForeignKey(items.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("user_id", Id, primary_key=True),
    workspace_column(),
    sa.Column("reserved_until", Time),
    sa.Column("completed_at", Time),
)
