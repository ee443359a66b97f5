import sqlalchemy as sa

from tiebreak.server.db.columns import Id, Json, Text, schema, workspace_column

workspace_privacy = sa.Table(
    "workspace_privacy",
    schema,
    sa.Column("workspace_id", Id, primary_key=True),
    sa.Column("settings", Json, nullable=False),
    sa.Column("salt", sa.LargeBinary, nullable=False),
    sa.Column("masks_used", Json),  # names only: a pattern may spell out the very thing that it hides
)

# Null follows the workspace.
project_privacy = sa.Table(
    "project_privacy",
    schema,
    sa.Column("workspace_id", Id, primary_key=True),
    sa.Column("project_id", Id, primary_key=True),
    sa.Column("mask_traces", sa.Boolean),
    sa.Column("base_days", sa.Integer),
    sa.Column("extended_days", sa.Integer),
)

# Runs whose traces have extended retention. By ID, because feedback can arrive before its run.
extended_runs = sa.Table(
    "extended_runs",
    schema,
    sa.Column("run_id", Id, primary_key=True),
    sa.Column("workspace_id", Id, primary_key=True),
    sqlite_with_rowid=False,
)

# Digests of the user and thread that an example came from, so that erasure finds it after its trace has gone.
example_subjects = sa.Table(
    "example_subjects",
    schema,
    sa.Column("example_id", Id, primary_key=True),
    sa.Column("digest", sa.BigInteger, primary_key=True, index=True),
    sa.Column("dataset_id", Id, primary_key=True),
    workspace_column(),
)

# The same for the worked examples in judges' commits, each known by a digest of its text.
taught_turns = sa.Table(
    "taught_turns",
    schema,
    sa.Column("workspace_id", Id, primary_key=True),
    sa.Column("turn", Text, primary_key=True),
    sa.Column("digest", sa.BigInteger, primary_key=True),
)
