import sqlalchemy as sa

from tiebreak.server.db.columns import Id, Json, Text, created_column, id_column, schema, workspace_column

# The preferences themselves are feedback that names one of these.
comparative_experiments = sa.Table(
    "comparative_experiments",
    schema,
    id_column(),
    workspace_column(),
    sa.Column("dataset_id", Id, nullable=False, index=True),
    sa.Column("experiment_ids", Json, nullable=False),
    sa.Column("name", Text),
    sa.Column("description", Text),
    sa.Column("extra", Json),
    created_column(),
)
