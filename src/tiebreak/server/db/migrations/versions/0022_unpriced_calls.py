"""Find a trace's calls with no price without reading the rest of it."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    unpriced = sa.text("own_total_tokens > 0 AND own_total_cost IS NULL")
    op.create_index(
        "ix_runs_unpriced", "runs", ["project_key", "trace_id"], sqlite_where=unpriced, postgresql_where=unpriced
    )
