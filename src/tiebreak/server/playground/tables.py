import sqlalchemy as sa

from tiebreak.server.core.columns import Text, created_column, schema, workspace_column

# Nobody watches a terminal when the server runs a comparison, so why it stopped is kept for the pages.
runner_failures = sa.Table(
    "runner_failures",
    schema,
    workspace_column(),
    sa.Column("subject", Text, nullable=False),  # a comparison's ID, or the commit that none could be started for
    sa.Column("message", Text, nullable=False),
    created_column(),
    sa.PrimaryKeyConstraint("workspace_id", "subject"),
)
