import sqlalchemy as sa

from tiebreak.server.core.columns import (
    Id,
    Json,
    Serial,
    Text,
    Time,
    created_column,
    id_column,
    schema,
    workspace_column,
)

workspaces = sa.Table("workspaces", schema, id_column(), sa.Column("name", Text, nullable=False), created_column())

users = sa.Table("users", schema, id_column(), sa.Column("name", Text, nullable=False), created_column())

members = sa.Table(
    "members",
    schema,
    sa.Column("workspace_id", Id, sa.ForeignKey(workspaces.c.id), primary_key=True),
    sa.Column("user_id", Id, sa.ForeignKey(users.c.id), primary_key=True),
    sa.Column("role", Text, nullable=False),
)

credentials = sa.Table(
    "credentials",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("user_id", Id, sa.ForeignKey(users.c.id), nullable=False),
    sa.Column("kind", Text, nullable=False),
    sa.Column("name", Text, nullable=False),
    sa.Column("role", Text, nullable=False),
    sa.Column("secret_hash", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("expires_at", Time),
    created_column(),
)

audit_log = sa.Table(
    "audit_log",
    schema,
    sa.Column("id", Serial, primary_key=True),
    workspace_column(),
    sa.Column("actor", Text, nullable=False),
    sa.Column("credential_id", Id),
    sa.Column("action", Text, nullable=False),
    sa.Column("subject", Text, nullable=False),
    sa.Column("details", Json, nullable=False),
    created_column(),
    sa.Index(None, "workspace_id", "id"),
)
