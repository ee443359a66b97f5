import sqlalchemy as sa

from tiebreak.server.db.columns import Json, Serial, Text, Time, created_column, schema, workspace_column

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
