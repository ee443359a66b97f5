import sqlalchemy as sa

from tiebreak.server.db.columns import Id, Json, Serial, Text, Time, created_column, id_column, schema, workspace_column

queues_table = sa.Table(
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
    sa.Column("announcements", sa.Integer, nullable=False, default=0),
    sa.Column("updated_at", Time, nullable=False),
    created_column(),
    sa.UniqueConstraint("workspace_id", "name"),
)

assignments = sa.Table(
    "review_assignments",
    schema,
    sa.Column("queue_id", Id, sa.ForeignKey(queues_table.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("user_id", Id, primary_key=True),
    workspace_column(),
    sa.Column("email", Text),  # for notices, in place of the account's
)

# An item is a run, a thread, or a pair of answers.
review_items = sa.Table(
    "review_items",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("queue_id", Id, sa.ForeignKey(queues_table.c.id, ondelete="CASCADE"), nullable=False),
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
item_reviews = sa.Table(
    "review_turns",
    schema,
    sa.Column("item_id", Id, sa.ForeignKey(review_items.c.id, ondelete="CASCADE"), primary_key=True),
    sa.Column("user_id", Id, primary_key=True),
    workspace_column(),
    sa.Column("reserved_until", Time),
    sa.Column("skipped_at", Time),
    sa.Column("completed_at", Time),
)

# What makes a queue pairwise: its two sides.
pairings_table = sa.Table(
    "review_pairings",
    schema,
    sa.Column("queue_id", Id, sa.ForeignKey(queues_table.c.id, ondelete="CASCADE"), primary_key=True),
    workspace_column(),
    sa.Column("comparison_id", Id, index=True),
    sa.Column("decides", sa.Boolean, nullable=False),  # whether that comparison's verdict waits for it
    sa.Column("batch", Id, nullable=False),  # of its labels: the candidate's outputs if it decides, otherwise its own
    sa.Column("dataset_id", Id, nullable=False),
    sa.Column("dataset_version", Time, nullable=False),
    sa.Column("baseline_experiment", Id, nullable=False),  # in a first release's queue, the candidate's again
    sa.Column("candidate_experiment", Id, nullable=False),
    sa.Column("secret", Text, nullable=False),  # says which side each reviewer sees on the left
    sa.Column("closed_because", Text),
    sa.Column("last_label", sa.BigInteger),  # set when the review is decided; later labels are not read
    created_column(),
)

pairs = sa.Table(
    "review_pairs",
    schema,
    sa.Column("item_id", Id, sa.ForeignKey(review_items.c.id, ondelete="CASCADE"), primary_key=True),
    workspace_column(),
    sa.Column("example", Text, nullable=False),
    sa.Column("repetition", sa.Integer, nullable=False),
    sa.Column("baseline_run", Id, nullable=False),
    sa.Column("candidate_run", Id, nullable=False),
    sa.Column("required", sa.Boolean, nullable=False),
    sa.Column("critical", sa.Boolean, nullable=False),
)

# Keyed by the outputs and not by the item, so that they carry over to an attempt that reuses those outputs.
labels = sa.Table(
    "review_labels",
    schema,
    sa.Column("id", Serial, primary_key=True),
    workspace_column(),
    sa.Column("batch", Id, nullable=False),
    sa.Column("example", Text, nullable=False),
    sa.Column("repetition", sa.Integer, nullable=False),
    sa.Column("user_id", Id, nullable=False),
    sa.Column("verdict", Text, nullable=False),  # baseline, candidate, tie or both_bad
    sa.Column("shown_left", Text, nullable=False),
    sa.Column("comment", Text),
    sa.Column("final", sa.Boolean, nullable=False, default=False),
    created_column(),
    sa.UniqueConstraint("batch", "example", "repetition", "user_id"),
)

invitations = sa.Table(
    "review_invitations",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("queue_id", Id, sa.ForeignKey(queues_table.c.id, ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("user_id", Id, nullable=False),
    sa.Column("name", Text, nullable=False),
    sa.Column("invited_by", Text, nullable=False),
    sa.Column("inviter_id", Id, nullable=False),
    sa.Column("expires_at", Time, nullable=False),
    created_column(),
)

# How one version of a judge did against people on one dataset.
judge_records = sa.Table(
    "judge_records",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("dataset_id", Id),  # none for a queue of production runs without a default dataset
    sa.Column("judge", Text, nullable=False),
    sa.Column("version", Text, nullable=False),
    sa.Column("source", Text, nullable=False),  # gate, adhoc or scored
    sa.Column("scorer_key", Text),
    sa.Column("queue_id", Id, nullable=False),
    sa.Column("agreement", Json),
    sa.Column("passed", sa.Boolean),
    sa.Column("after_comparison", sa.Integer),  # the sequence number of the last gate run before it
    created_column(),
    sa.Index(None, "workspace_id", "dataset_id"),
)

# The examples or runs that a judge's commit holds as worked examples, and so cannot be scored on.
judge_worked_examples = sa.Table(
    "judge_lessons",
    schema,
    sa.Column("workspace_id", Id, primary_key=True),
    sa.Column("commit_hash", Text, primary_key=True),
    sa.Column("subject", Text, primary_key=True),
)
