import sqlalchemy as sa

from tiebreak.server.core.columns import Json, Serial, Text, Time, created_column, schema, workspace_column

jobs = sa.Table(
    "jobs",
    schema,
    sa.Column("id", Serial, primary_key=True),
    workspace_column(),
    sa.Column("kind", Text, nullable=False),
    sa.Column("payload", Json),
    sa.Column("lane", Text, index=True),
    # When it may next be taken: a lease pushes this forward, and a job that gave up has none.
    sa.Column("due_at", Time, index=True),
    sa.Column("attempts", sa.Integer, nullable=False, default=0),
    sa.Column("last_error", Text),
    created_column(),
    sqlite_autoincrement=True,
)

change_counters = sa.Table(
    "change_counters",
    schema,
    sa.Column("topic", Text, primary_key=True),
    sa.Column("counter", sa.BigInteger, nullable=False),
)

secrets = sa.Table(
    "secrets",
    schema,
    sa.Column("name", Text, primary_key=True),
    sa.Column("value", sa.LargeBinary, nullable=False),
)
