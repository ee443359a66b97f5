"""The stored runs that a batch can change. However large a trace is, that is mostly a few ancestors."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from tiebreak.server.core import bulk
from tiebreak.server.traces.rows import Row
from tiebreak.server.traces.tables import runs


class Relatives:
    """Holds the arrived runs, their ancestors, and every run that they give another parent or trace."""

    def __init__(
        self, conn: sa.Connection, workspace_id: bytes, arrived: Mapping[bytes, Row], replaced: Mapping[bytes, Row]
    ) -> None:
        self._conn, self._workspace_id = conn, workspace_id
        self._projects = {row.project_key for row in arrived.values()}
        self._sought: set[bytes | None] = {None, *arrived}
        self.rows = dict(arrived)
        """By ID, as they will be stored."""
        self.before = {run_id: row for run_id, row in replaced.items() if row.project_key is not None}
        """By ID, as they are stored now."""
        self.whole_traces: set[bytes | None] = set()
        """Those of which every run is here."""

        newcomers = self._newcomers()
        left = {self.before[row.id].trace_id for row in newcomers if row.id in self.before}
        self._read_traces(left | {row.id for row in newcomers})
        # A run sent without a trace ID was filed under its parent's ID. The parent knows better.
        self._read_runs({row.trace_id for row in arrived.values() if row.trace_id == row.parent_run_id})
        for row in self.rows.values():
            above = self.rows.get(row.trace_id or b"")
            if above is not None and above.trace_id != row.trace_id:
                self._refile(row)
        # A root takes in every run whose parent is missing, and no index finds just those.
        self._read_traces({row.trace_id for row in self._newcomers() if row.parent_run_id is None})
        if in_part := self._in_part(self.rows.values()):
            places = [(row.trace_id, row.id) for row in self._in_part(self._newcomers())]
            self._keep(bulk.rows_with_each(conn, runs.c["trace_id", "parent_run_id"], places))
            traces = {row.trace_id for row in in_part}
            self._keep(bulk.rows_where(conn, runs.c.trace_id, traces, condition="parent_run_id IS NULL"))
            while in_part:
                in_part = self._read_runs({row.parent_run_id for row in in_part})

    def _newcomers(self) -> list[Row]:
        """Return the runs that are new to their place in a trace."""
        before = self.before
        return [row for row in self.rows.values() if row.id not in before or _place(row) != _place(before[row.id])]

    def _in_part(self, some: Iterable[Row]) -> list[Row]:
        return [row for row in some if row.trace_id not in self.whole_traces]

    def _read_traces(self, ids: Collection[bytes | None]) -> None:
        self._keep(bulk.rows_where(self._conn, runs.c.trace_id, set(ids) - self.whole_traces))
        self.whole_traces.update(ids)

    def _read_runs(self, ids: Iterable[bytes | None]) -> list[Row]:
        wanted = {each for each in ids if each not in self._sought and each not in self.rows}
        self._sought |= wanted
        return self._keep(bulk.rows_where(self._conn, runs.c.id, wanted))

    def _keep(self, found: Iterable[Sequence[Any]]) -> list[Row]:
        kept = []
        for row in map(Row.from_columns, found):
            if row.workspace_id == self._workspace_id and row.project_key in self._projects and row.id not in self.rows:
                self.rows[row.id], self.before[row.id] = row, replace(row)
                kept.append(row)
        return kept

    def _refile(self, row: Row) -> None:
        passed: dict[bytes, Row] = {}
        while row.id not in passed:
            passed[row.id] = row
            above = self.rows.get(row.trace_id or b"")
            if above is not None and above.project_key == row.project_key:
                row = above
        for each in passed.values():
            each.trace_id = row.trace_id


def _place(row: Row) -> object:
    """Of several runs without a parent, the earliest is the root."""
    return row.trace_id, row.parent_run_id or row.start_time
