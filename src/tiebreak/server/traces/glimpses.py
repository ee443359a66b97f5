"""The little that it takes to pick among many finished runs, at a tenth of the cost of reading them."""

from typing import NamedTuple
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.traces.selection import RunQuery, select_runs
from tiebreak.server.traces.tables import runs


class Glimpse(NamedTuple):
    """IDs are bytes, and times are microseconds."""

    key: int
    project_key: int
    id: bytes
    trace_id: bytes
    reference_example_id: bytes | None
    start_time: int
    written_at: int
    thread_id: str | None


_COLUMNS = [*(sa.type_coerce(runs.c[name], sa.types.NULLTYPE) for name in Glimpse._fields[:-1]), runs.c.thread_id]


def finished_runs(conn: sa.Connection, workspace_id: UUID, query: RunQuery) -> list[Glimpse]:
    """In no particular order."""
    selection = select_runs(conn, workspace_id, query).where(runs.c.end_time.is_not(None))
    return list(map(Glimpse._make, conn.execute(selection.select(*_COLUMNS)).all()))
