import sqlalchemy as sa

from tiebreak.server.comparisons.tables import comparisons
from tiebreak.server.core.columns import Id, Json, Serial, Text, Time, created_column, schema, workspace_column

# A release's own history: one row for each move of a gated tag, however many prompts moved together.
release_moves = sa.Table(
    "release_moves",
    schema,
    sa.Column("id", Serial, primary_key=True),
    workspace_column(),
    sa.Column("release", Text, nullable=False),
    sa.Column("tag", Text, nullable=False),
    sa.Column("kind", Text, nullable=False),
    sa.Column("previous", Json, nullable=False),
    sa.Column("commits", Json, nullable=False),
    sa.Column("percent", sa.Double),
    sa.Column("comparison_id", Id),
    sa.Column("emergency", Text),
    sa.Column("regressions", sa.Integer),
    sa.Column("other_attempts", Json),
    sa.Column("reason", Text),
    sa.Column("actor", Text, nullable=False),
    sa.Column("after_comparison", sa.Integer, nullable=False),  # the sequence number of the last gate run before it
    sa.Column("after_tag_moves", Json),  # by prompt, the number of its tag's last move before it
    created_column(),
    sa.Index(None, "workspace_id", "release", "id"),
)

# The dataset as an owner last accepted it. Only a release's newest row counts.
dataset_approvals = sa.Table(
    "dataset_approvals",
    schema,
    sa.Column("id", Serial, primary_key=True),
    workspace_column(),
    sa.Column("release", Text, nullable=False),
    sa.Column("dataset_id", Id, nullable=False),
    sa.Column("dataset_version", Time, nullable=False),
    sa.Column("erasures", sa.Integer, nullable=False),
    sa.Column("after_comparison", sa.Integer, nullable=False),
    created_column(),
    sa.Index(None, "workspace_id", "release", "id"),
)

# Saves deciding again for every page. Tag moves never read it.
assessments = sa.Table(
    "assessments",
    schema,
    sa.Column("comparison_id", Id, sa.ForeignKey(comparisons.c.id, ondelete="CASCADE"), primary_key=True),
    workspace_column(),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("summary", Json, nullable=False),
    sa.Column("outcomes", Json, nullable=False),
)
