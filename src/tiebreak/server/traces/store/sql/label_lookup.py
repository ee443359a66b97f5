"""Conditions on metadata and tags: first find the distinct labels that fit, then the runs that carry one."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import sqlalchemy as sa

from tiebreak.server.db import bulk
from tiebreak.server.db.dialects import is_sqlite
from tiebreak.server.filters.language import FieldComparison
from tiebreak.server.traces.filters import columns
from tiebreak.server.traces.filters.columns import NUMBER, TEXT, Condition
from tiebreak.server.traces.filters.entries import HasEntry
from tiebreak.server.traces.labels import LONGEST_NAME, LONGEST_VALUE, make_label, value_text
from tiebreak.server.traces.store.sql.tables import labels, run_labels, runs

_MOST_PROBED = 20
_RECENT_RUNS = 10_000
_ORDERED_TEXT = TEXT._replace(is_ordered=True)


@lru_cache(maxsize=8)
def _carried_by(run: sa.FromClause) -> Condition:
    return sa.and_(
        run_labels.c.project_key == run.c.project_key,
        run_labels.c.start_time == run.c.start_time,
        run_labels.c.run_key == run.c.key,
    )


class LabelLookup:
    def __init__(self, conn: sa.Connection, project_keys: Sequence[int], entry: HasEntry) -> None:
        self._conn, self._project_keys, self._entry = conn, project_keys, entry
        digests = self._spelled_out()
        if digests is None:
            digests = set(conn.scalars(sa.select(self._fitting.subquery()).limit(_MOST_PROBED + 1).distinct()))
            self.digests = sorted(digests) if len(digests) <= _MOST_PROBED else None
        else:
            self.digests = sorted(digests)

    @cached_property
    def _fitting(self) -> sa.Select[Any]:
        by_value = sa.select(labels.c.digest).where(
            bulk.among(labels.c.project_key, self._project_keys),
            labels.c.is_tag == (self._entry.family == "tags"),
            *(columns.combine(part, self._value_fits) for part in self._entry.rest),
        )
        return self._with_key(by_value)

    def run_keys(self) -> sa.Select[Any]:
        digest = run_labels.c.digest
        fits = digest.in_(self._fitting) if self.digests is None else bulk.among(digest, self.digests)
        return sa.select(run_labels.c.run_key).where(bulk.among(run_labels.c.project_key, self._project_keys), fits)

    def condition(self, run: sa.FromClause) -> Condition:
        if self.digests is None or len(self.digests) > _MOST_PROBED:
            return self._is_listed(run)
        return columns.has_row(run, bulk.among(run_labels.c.digest, self.digests), _carried_by(run))

    def _is_listed(self, run: sa.FromClause) -> Condition:
        key, listed = run.c.key + 0, self.run_keys()
        times = sa.select(runs.c.start_time).where(bulk.among(runs.c.project_key, self._project_keys))
        oldest_recent = times.order_by(runs.c.start_time.desc()).offset(_RECENT_RUNS).limit(1)
        can_split = is_sqlite(self._conn) and len(self._project_keys) == 1
        if not (since := can_split and self._conn.scalar(oldest_recent)):
            return key.in_(listed)
        # SQLite builds a list only once a row needs it, and a first page seldom needs the long one.
        recent = listed.where(run_labels.c.start_time >= since)
        return sa.case((run.c.start_time >= since, key.in_(recent)), else_=key.in_(listed))

    def _spelled_out(self) -> set[int] | None:
        """Where the filter gives the whole name and value, the digest needs no looking up."""
        key, rest = self._entry.key, self._entry.rest
        if len(rest) != 1 or not isinstance(value := rest[0], FieldComparison) or value.operator not in ("eq", "in"):
            return None
        if self._entry.family != "tags" and not (key and key.operator == "eq"):
            return None
        name = value_text(key.value) if key else None
        return {make_label(name, value_text(each)).digest for each in columns.options(value)}

    def _with_key(self, fitting: sa.Select[Any]) -> sa.Select[Any]:
        if (key := self._entry.key) is None:
            return fitting
        named = fitting.where(self._fits(labels.c.name, key, LONGEST_NAME))
        if key.operator != "eq" or self._entry.rest:
            return named
        name = value_text(key.value)
        nested = fitting.where(labels.c.name >= f"{name}.", labels.c.name < f"{name}/")
        return sa.select(sa.union_all(named, nested).subquery())

    def _value_fits(self, comparison: FieldComparison) -> Condition:
        if comparison.operator in columns.ORDERINGS and not isinstance(comparison.value, str):
            return columns.compare(self._conn, {comparison.field: (labels.c.number, NUMBER)}, comparison)
        return self._fits(labels.c.value, comparison, LONGEST_VALUE)

    def _fits(self, column: sa.ColumnElement[str], comparison: FieldComparison, longest: int) -> Condition:
        if comparison.operator in ("eq", "neq", "in"):  # null is stored as text too
            found = column.in_([value_text(each)[:longest] for each in columns.options(comparison)])
            return ~found if comparison.operator == "neq" else found
        return columns.compare(self._conn, {comparison.field: (column, _ORDERED_TEXT)}, comparison)
