import sqlalchemy as sa

from tiebreak.server.db.columns import Id, Json, Serial, Text, Time, created_column, id_column, schema, workspace_column

workspaces = sa.Table("workspaces", schema, id_column(), sa.Column("name", Text, nullable=False), created_column())

# A CI or application key has a user of its own, so that it outlives whoever made it.
users_table = sa.Table(
    "users",
    schema,
    id_column(),
    sa.Column("name", Text, nullable=False),
    sa.Column("email", Text, unique=True),  # in lower case; guests, services and the first owner have none
    sa.Column("password_hash", Text),
    sa.Column("oidc_issuer", Text),
    sa.Column("oidc_subject", Text),
    created_column(),
    sa.UniqueConstraint("oidc_issuer", "oidc_subject"),
)

members_table = sa.Table(
    "members",
    schema,
    sa.Column("workspace_id", Id, sa.ForeignKey(workspaces.c.id), primary_key=True),
    sa.Column("user_id", Id, sa.ForeignKey(users_table.c.id), primary_key=True),
    sa.Column("role", Text, nullable=False),
)

credentials = sa.Table(
    "credentials",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("user_id", Id, sa.ForeignKey(users_table.c.id), nullable=False),
    sa.Column("kind", Text, nullable=False),
    sa.Column("name", Text, nullable=False),
    sa.Column("role", Text, nullable=False),
    sa.Column("secret_hash", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("expires_at", Time),
    sa.Column("lifetime", sa.BigInteger),  # seconds, which a rotated key gets afresh
    sa.Column("parent_id", Id, sa.ForeignKey("credentials.id", ondelete="CASCADE"), index=True),  # a key it ends with
    created_column(),
)

# An invitation has a role, and a link that resets a password has a user.
account_links = sa.Table(
    "account_links",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("email", Text, nullable=False),
    sa.Column("role", Text),
    sa.Column("user_id", Id),
    sa.Column("made_by", Id, nullable=False),
    sa.Column("secret_hash", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("expires_at", Time, nullable=False),
    created_column(),
)

password_attempts = sa.Table(
    "password_attempts",
    schema,
    id_column(),
    sa.Column("account", sa.LargeBinary, nullable=False, index=True),  # hashed: people type passwords as emails
    sa.Column("address", Text, nullable=False, index=True),
    sa.Column("at", Time, nullable=False, index=True),
)

restrictions = sa.Table(
    "restrictions",
    schema,
    sa.Column("workspace_id", Id, primary_key=True),
    sa.Column("kind", Text, primary_key=True),
    sa.Column("resource_id", Id, primary_key=True),
    sa.Column("user_ids", Json, nullable=False),
)

# By project or dataset rather than by run, since a copy outlives its run.
copied_from = sa.Table(
    "copied_from",
    schema,
    sa.Column("workspace_id", Id, primary_key=True),
    sa.Column("holder_id", Id, primary_key=True),  # a dataset or a prompt
    sa.Column("source_id", Id, primary_key=True),
    # No longer, once an owner has said who may see the holder while this source was restricted.
    sa.Column("follows", sa.Boolean, nullable=False),
)

# The migration adds triggers that refuse to change or delete a row.
audit_log = sa.Table(
    "audit_log",
    schema,
    sa.Column("id", Serial, primary_key=True),
    workspace_column(),
    sa.Column("actor", Text, nullable=False),
    sa.Column("user_id", Id, nullable=False),
    sa.Column("credential_id", Id),
    sa.Column("action", Text, nullable=False),
    sa.Column("subject", Text, nullable=False),
    sa.Column("details", Json, nullable=False),
    created_column(),
    sa.Index(None, "workspace_id", "id"),
)
