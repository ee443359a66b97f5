import sqlalchemy as sa

from tiebreak.server.db.columns import Id, Json, Serial, Text, Time, created_column, id_column, schema, workspace_column

prompts = sa.Table(
    "prompts",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("name", Text, nullable=False),
    sa.Column("description", Text),
    sa.Column("readme", Text),
    sa.Column("labels", Json, nullable=False),
    sa.Column("liked_by", Json, nullable=False),
    sa.Column("is_archived", sa.Boolean, nullable=False),
    sa.Column("commit_count", sa.Integer, nullable=False),
    sa.Column("head", Text),
    # Rises with each commit and tag move, so that a cache reloads only the prompts that changed.
    sa.Column("revision", sa.BigInteger, nullable=False),
    created_column(),
    sa.Column("updated_at", Time, nullable=False),
    sa.UniqueConstraint("workspace_id", "name"),
)

prompt_commits = sa.Table(
    "prompt_commits",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("prompt_id", Id, sa.ForeignKey(prompts.c.id, ondelete="CASCADE"), nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("hash", Text, nullable=False),
    sa.Column("parent", Text),
    sa.Column("message", Text),
    sa.Column("author", Text, nullable=False),
    created_column(),
    sa.Column("manifest", Json, nullable=False),
    sa.UniqueConstraint("prompt_id", "number"),
    sa.UniqueConstraint("prompt_id", "hash"),
)

# A tag is its newest move, so it cannot exist without its record. Rows name the prompt, and outlive it.
tag_moves = sa.Table(
    "tag_moves",
    schema,
    sa.Column("id", Serial, primary_key=True),
    workspace_column(),
    sa.Column("prompt", Text, nullable=False),
    sa.Column("tag", Text, nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("previous", Text),
    sa.Column("commit", Text),
    sa.Column("kind", Text, nullable=False),
    sa.Column("reason", Text),
    sa.Column("actor", Text, nullable=False),
    sa.Column("passed_gate", sa.Boolean, nullable=False),
    sa.Column("beside", Text),
    sa.Column("percent", sa.Double),
    created_column(),
    sa.UniqueConstraint("workspace_id", "prompt", "tag", "number"),
    sqlite_autoincrement=True,
)

prompt_runtimes = sa.Table(
    "prompt_runtimes",
    schema,
    workspace_column(),
    sa.Column("id", Id, nullable=False),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("process", Text, nullable=False),
    sa.Column("key_name", Text, nullable=False),
    sa.Column("holds", Json, nullable=False),
    sa.Column("variables", Json, nullable=False),
    sa.Column("seen_at", Time, nullable=False),
    sa.Column("expires_at", Time, nullable=False),
    sa.PrimaryKeyConstraint("workspace_id", "id"),
)
