"""Find a run's children without reading the rest of its trace."""

from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.drop_index("ix_runs_trace_id", "runs")
    op.create_index("ix_runs_children", "runs", ["trace_id", "parent_run_id"])
