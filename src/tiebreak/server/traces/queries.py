"""Finding runs. Readers outside this folder use only `RunQuery` and these functions, never the tables."""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core import bulk, clock
from tiebreak.server.core.errors import Invalid, NotFound
from tiebreak.server.traces.projects import Project
from tiebreak.server.traces.rows import Row
from tiebreak.server.traces.runs import Run, run_from
from tiebreak.server.traces.selection import RunQuery, select_runs
from tiebreak.server.traces.tables import projects, run_bodies, runs

__all__ = ["Page", "Run", "RunQuery", "count_runs", "example_of_each_run", "find_runs", "get_run", "iter_runs"]

_PAGE_BYTES = 16 * 2**20  # of compressed bodies
_PROJECTS = projects.select().where(projects.c.key.in_(sa.bindparam("keys", expanding=True)))


class Page(NamedTuple):
    runs: list[Run]
    next_cursor: str | None


def find_runs(
    conn: sa.Connection,
    workspace_id: UUID,
    query: RunQuery,
    limit: int = 100,
    cursor: str | None = None,
    with_bodies: bool = True,
) -> Page:
    """Return one page, in order of start time. Large runs make it shorter than `limit`: go by `next_cursor`."""
    selection = select_runs(conn, workspace_id, query)
    statement = selection.ordered(query.oldest_first, read_cursor(cursor) if cursor else None)
    keys = conn.scalars(statement.limit(limit + 1)).all()
    found = _load(conn, keys[:limit], with_bodies)
    return Page(found, _cursor_after(found[-1]) if len(keys) > len(found) else None)


def iter_runs(conn: sa.Connection, workspace_id: UUID, query: RunQuery, with_bodies: bool = True) -> Iterator[Run]:
    """Yield every match, holding few bodies in memory at a time."""
    keys = conn.scalars(select_runs(conn, workspace_id, query).ordered(query.oldest_first)).all()
    done = 0
    while done < len(keys):
        found = _load(conn, keys[done : done + 500], with_bodies)
        done += len(found)
        yield from found


def count_runs(conn: sa.Connection, workspace_id: UUID, query: RunQuery) -> int:
    count: int = conn.execute(select_runs(conn, workspace_id, query).select(sa.func.count())).scalar_one()
    return count


def example_of_each_run(conn: sa.Connection, workspace_id: UUID, query: RunQuery) -> dict[UUID, UUID]:
    """Return, by run ID, the example of each match that has one, without reading the rest of the runs."""
    statement = select_runs(conn, workspace_id, query).select(runs.c.id, runs.c.reference_example_id)
    return {run_id: example_id for run_id, example_id in conn.execute(statement) if example_id}


def get_run(conn: sa.Connection, workspace_id: UUID, run_id: UUID) -> Run:
    """A trace's ID gives its root, whose own ID differs when it came through OpenTelemetry."""
    for query in (RunQuery(ids=[run_id]), RunQuery(trace_ids=[run_id], is_root=True)):
        for run in find_runs(conn, workspace_id, query, limit=1).runs:
            return run
    raise NotFound(f"There is no run with the ID {run_id}.")


def read_cursor(cursor: str, length: int = 2) -> Sequence[int]:
    try:
        numbers = [int(part) for part in cursor.split("_")]
        if len(numbers) == length and all(0 <= number < 2**63 for number in numbers):
            return numbers
    except ValueError:
        pass
    raise Invalid("cursor: is not one that this server gave out")


def _cursor_after(run: Run) -> str:
    return f"{clock.to_micros(run.start_time)}_{run.key}"


def _load(conn: sa.Connection, keys: Sequence[int], with_bodies: bool) -> list[Run]:
    """Return the runs of at least the first key, in the order given."""
    bodies: dict[int, list[Any]] = {}
    if with_bodies:
        keys = _fitting(conn, keys)
        bodies = {key: rest for key, *rest in bulk.rows_where(conn, run_bodies.c.run_key, keys)}
    found = {row.key: row for row in map(Row.from_columns, bulk.rows_where(conn, runs.c.key, keys))}
    project_keys = {"keys": list({row.project_key for row in found.values()})}
    project_of = {row.key: Project(*row) for row in conn.execute(_PROJECTS, project_keys)} if found else {}
    return [run_from(found[key], project_of[found[key].project_key], *bodies.get(key, ())) for key in keys]


def _fitting(conn: sa.Connection, keys: Sequence[int]) -> Sequence[int]:
    sizes = {row[0]: row[1] for row in bulk.rows_where(conn, run_bodies.c.run_key, keys, "run_key, length(body)")}
    return keys[: max(1, bisect(list(accumulate(sizes[key] for key in keys)), _PAGE_BYTES))]
