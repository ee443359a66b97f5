from typing import Any

import sqlalchemy as sa

from tiebreak.server.db.columns import Id, Json, Serial, Text, Time, created_column, id_column, schema, workspace_column


def _served_by() -> list[sa.Column[Any]]:
    """Empty where a trace names no prompt, or no tag."""
    return [sa.Column(name, Text, nullable=False) for name in ("prompt", "commit", "tag")]


def _trace() -> list[sa.Column[Any]]:
    return [
        sa.Column("key", Serial, primary_key=True),
        workspace_column(),
        sa.Column("project_key", sa.BigInteger, nullable=False),
        sa.Column("trace_id", Id, nullable=False, index=True),
        sa.Column("root_id", Id, nullable=False),
        sa.Column("start_time", Time, nullable=False),
        *_served_by(),
    ]


# What has changed since it was last counted: one row for each batch of runs or feedback.
uncounted_batches = sa.Table(
    "uncounted_batches",
    schema,
    sa.Column("id", Serial, primary_key=True),
    workspace_column(),
    sa.Column("run_keys", Json, nullable=False),
    sa.Column("ids", Json, nullable=False),  # of runs or traces
    sa.Column("deleted_project_key", sa.BigInteger),
    created_column(),
    sa.Index(None, "workspace_id", "id"),
    sqlite_autoincrement=True,
)

# What each finished trace has added to the rollups, once for each prompt that it used.
counted_traces = sa.Table(
    "counted_traces",
    schema,
    *_trace(),
    sa.Column("is_first", sa.Boolean, nullable=False),  # a project's figures count a trace under its first prompt only
    sa.Column("is_error", sa.Boolean, nullable=False),
    sa.Column("latency", sa.Double, nullable=False),
    sa.Column("tokens", sa.BigInteger, nullable=False),
    sa.Column("cost", sa.Double, nullable=False),
    sa.Column("scores", Json),
    sa.Column("is_unpriced", sa.Boolean, nullable=False, server_default=sa.false()),  # so `cost` is only a part
    sa.Index(None, "project_key", "start_time"),
    sa.Index(None, "commit", "key"),
    sqlite_autoincrement=True,
)

# One score for each trace of a prompt, feedback key and scorer, in order of arrival: what the release watch reads.
sampled_scores = sa.Table(
    "sampled_scores",
    schema,
    *_trace(),
    sa.Column("name", Text, nullable=False),
    sa.Column("source", Text, nullable=False),  # as in a policy's watched score
    sa.Column("scorer", Text, nullable=False),  # an evaluator and its version; empty for a key's own scores
    sa.Column("score", sa.Double, nullable=False),
    sa.Index(None, "commit", "name", "source", "key"),
    sqlite_autoincrement=True,
)

rollups = sa.Table(
    "rollups",
    schema,
    workspace_column(),
    sa.Column("seconds", sa.Integer, nullable=False),
    sa.Column("start_time", Time, nullable=False),
    sa.Column("project_key", sa.BigInteger, nullable=False),
    *_served_by(),
    sa.Column("is_first", sa.Boolean, nullable=False),
    sa.Column("counts", Json, nullable=False),
    sa.PrimaryKeyConstraint(
        "workspace_id", "seconds", "start_time", "project_key", "prompt", "commit", "tag", "is_first"
    ),
)

watches = sa.Table(
    "watches",
    schema,
    sa.Column("id", Serial, primary_key=True),
    workspace_column(),
    sa.Column("release", Text, nullable=False),
    sa.Column("tag", Text, nullable=False),
    sa.Column("commits", Json, nullable=False),
    sa.Column("baseline", Json, nullable=False),
    sa.Column("user_id", Id, nullable=False),
    sa.Column("signals", Json, nullable=False),
    sa.Column("started_at", Time, nullable=False),
    sa.Column("ended_at", Time),
    sa.Column("ending", Text),
    sa.Index(None, "workspace_id", "release", "id"),
)

alert_rules = sa.Table(
    "alert_rules",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("name", Text, nullable=False),
    sa.Column("rule", Json, nullable=False),
    created_column(),
    sa.UniqueConstraint("workspace_id", "name"),
)

incidents = sa.Table(
    "incidents",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("cause", Text, nullable=False),  # at most one incident of a cause is open
    sa.Column("trouble", Json, nullable=False),
    sa.Column("opened_at", Time, nullable=False),
    sa.Column("calm_since", Time),
    sa.Column("resolved_at", Time),
    sa.Column("resolution", Text),
    sa.Column("needs_attention", sa.Boolean, nullable=False),
    sa.Column("queue_id", Id),
    sa.Index(None, "workspace_id", "opened_at"),
    sa.Index(None, "workspace_id", "resolved_at"),
)
