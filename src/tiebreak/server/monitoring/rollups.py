"""Counts by minute, hour and day, for each project and commit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.server import clock
from tiebreak.server.db import bulk
from tiebreak.server.monitoring import tallies
from tiebreak.server.monitoring.tables import rollups
from tiebreak.server.monitoring.tallies import Counts

MINUTE, HOUR, DAY = 60, 3600, 86400
MINUTES_KEPT = timedelta(days=2)
_MICROS = 10**6


class Cell(NamedTuple):
    """A row's key after its workspace, as the drivers take it."""

    seconds: int
    start_time: int
    project_key: int
    prompt: str
    commit: str
    tag: str
    is_first: bool


@dataclass(frozen=True)
class Scope:
    """Which traces count. Without a prompt, each counts once, under the first prompt that it used."""

    workspace_id: UUID
    project_key: int | None = None
    prompt: str | None = None
    tag: str | None = None

    def conditions(self, table: sa.Table) -> list[sa.ColumnElement[bool]]:
        named = [table.c[name] == value for name, value in vars(self).items() if value is not None]
        return named if self.prompt else [*named, table.c.is_first]


def floor(micros: int, seconds: int) -> int:
    return micros - micros % (seconds * _MICROS)


def after_changes(conn: sa.Connection, workspace_id: UUID, by_minute: Mapping[Cell, Counts]) -> dict[Cell, Counts]:
    """Return what each cell holds once these changes are made. Text in cells is printable, so needs no escaping."""
    oldest_minute = clock.to_micros(clock.now() - MINUTES_KEPT)
    cells: dict[Cell, Counts] = {}
    for minute, change in by_minute.items():
        for seconds in (MINUTE, HOUR, DAY) if minute.start_time >= oldest_minute else (HOUR, DAY):
            tallies.add(cells.setdefault(Cell(seconds, floor(minute.start_time, seconds), *minute[2:]), {}), change)
    for seconds in (MINUTE, HOUR, DAY):
        starts = {cell.start_time for cell in cells if cell.seconds == seconds}
        touched = bulk.among(rollups.c.project_key, {cell.project_key for cell in cells})
        for cell, stored in _read(
            conn, rollups.c.workspace_id == workspace_id, seconds, bulk.among(_START, starts), touched
        ):
            if cell in cells:
                tallies.add(cells[cell], stored)
    return cells


def write(conn: sa.Connection, workspace_id: UUID, cells: Mapping[Cell, Counts]) -> None:
    workspace = workspace_id.bytes
    bulk.delete_rows(conn, rollups, [(workspace, *cell) for cell in cells])
    filled = ((cell, {name: count for name, count in counts.items() if count}) for cell, counts in cells.items())
    bulk.insert_rows(conn, rollups, [(workspace, *cell, jsoncodec.dumps(counts)) for cell, counts in filled if counts])
    # An hour later than they stop being changed, so that no change meets a cell that is gone.
    expired = rollups.c.start_time < clock.now() - MINUTES_KEPT - timedelta(hours=1)
    conn.execute(rollups.delete().filter_by(workspace_id=workspace_id, seconds=MINUTE).where(expired))


def cells_between(
    conn: sa.Connection, scope: Scope, seconds: int, start: int, end: int
) -> Iterator[tuple[Cell, Counts]]:
    return _read(conn, sa.and_(*scope.conditions(rollups)), seconds, start <= _START, end > _START)


def total_between(conn: sa.Connection, scope: Scope, start: datetime, end: datetime) -> Counts:
    """Sum the minutes from that of `start` to that of `end`, reading whole hours where it can."""
    first, last = floor(clock.to_micros(start), MINUTE), floor(clock.to_micros(end), MINUTE) + MINUTE * _MICROS
    hours_from, hours_to = floor(first - 1, HOUR) + HOUR * _MICROS, floor(last, HOUR)
    spans = [(MINUTE, first, hours_from), (HOUR, hours_from, hours_to), (MINUTE, hours_to, last)]
    spans = spans if hours_from < hours_to else [(MINUTE, first, last)]
    return tallies.summed(counts for span in spans for _, counts in cells_between(conn, scope, *span))


_START = sa.type_coerce(rollups.c.start_time, sa.BigInteger)


def _read(
    conn: sa.Connection, whose: sa.ColumnElement[bool], seconds: int, *conditions: sa.ColumnElement[bool]
) -> Iterator[tuple[Cell, Counts]]:
    query = sa.select(_START, *rollups.c["project_key", "prompt", "commit", "tag", "is_first", "counts"])
    for *key, counts in conn.execute(query.where(whose, rollups.c.seconds == seconds, *conditions)).all():
        yield Cell(seconds, *key), counts
