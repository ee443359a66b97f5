import sqlalchemy as sa

from tiebreak.server.db.columns import Id, Json, Text, Time, created_column, id_column, schema, workspace_column

channels = sa.Table(
    "channels",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("name", Text, nullable=False),
    sa.Column("kind", Text, nullable=False),
    # What may be shown of the destination. The whole of it is in `sealed`.
    sa.Column("address", Text, nullable=False),
    sa.Column("header_names", Json, nullable=False),
    sa.Column("events", Json, nullable=False),
    sa.Column("only", Json, nullable=False),
    sa.Column("excluded", Json, nullable=False),
    sa.Column("paused", sa.Boolean, nullable=False),
    created_column(),
    sa.Column("updated_at", Time, nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    sa.UniqueConstraint("workspace_id", "name"),
)

deliveries = sa.Table(
    "deliveries",
    schema,
    id_column(),
    workspace_column(),
    # None for mail to one person.
    sa.Column("channel_id", Id, sa.ForeignKey(channels.c.id, ondelete="CASCADE")),
    sa.Column("address", Text, nullable=False),
    sa.Column("event", Text, nullable=False),
    sa.Column("subject", Text, nullable=False),
    sa.Column("state", Text, nullable=False),
    sa.Column("attempts", Json, nullable=False),
    sa.Column("next_try_at", Time),
    # Rises with each redelivery, which retires the jobs of the round before.
    sa.Column("round", sa.Integer, nullable=False),
    created_column(),
    sa.Column("text", Text, nullable=False),
    sa.Column("link", Text),
    sa.Column("payload", Json, nullable=False),
    sa.Index(None, "workspace_id", "created_at"),
    sa.Index(None, "channel_id", "created_at"),
)
