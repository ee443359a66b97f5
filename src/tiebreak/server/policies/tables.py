import sqlalchemy as sa

from tiebreak.server.core.columns import Id, Json, Text, created_column, schema

policy_versions = sa.Table(
    "policy_versions",
    schema,
    sa.Column("workspace_id", Id, primary_key=True),
    sa.Column("release", Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("policy", Json, nullable=False),
    sa.Column("author", Text, nullable=False),
    created_column(),
)

gated_prompts = sa.Table(
    "gated_prompts",
    schema,
    sa.Column("workspace_id", Id, primary_key=True),
    sa.Column("prompt", Text, primary_key=True),
    sa.Column("release", Text, nullable=False),
)
