"""Reads grids from the database, and keeps those of large experiments for as long as they hold."""

import operator
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.server.access import withholding
from tiebreak.server.core import jobs
from tiebreak.server.core.context import Server
from tiebreak.server.core.database import Transaction
from tiebreak.server.core.memo import Kept, Memo
from tiebreak.server.datasets.catalog import Dataset, get_dataset
from tiebreak.server.datasets.drafts import SPLITS_KEY
from tiebreak.server.datasets.examples import ids_in_split, stored_metadata
from tiebreak.server.experiments.grid import Column, Facets, Grid
from tiebreak.server.experiments.results import roots, version_of
from tiebreak.server.feedback.configs import lower_is_better
from tiebreak.server.traces.example_stats import feedback_by_example, figures_by_example, fingerprint
from tiebreak.server.traces.projects import Project, ProjectEnded, list_projects
from tiebreak.server.traces.queries import count_runs

READ_AHEAD = "experiments.read_ahead"

_LARGE = 1000
_SECONDS_UNCHECKED = 15


@dataclass
class _Read:
    column: Column
    fingerprint: object
    """From just before the column was read. None for a first reading that somebody was waiting for."""
    checked_at: float


class Grids:
    """Get the server's one with `server.service(Grids)`."""

    def __init__(self, server: Server) -> None:
        self._columns, self._grids, self._facets = Memo[_Read](size=16), Memo[Grid](size=4), Memo[Facets](size=4)

    def grid(self, conn: sa.Connection, dataset: Dataset, experiments: Sequence[Project]) -> Grid:
        columns = [self.column(conn, dataset, each) for each in experiments]
        reversed_keys = lower_is_better(conn, dataset.workspace_id)

        def will_do(kept: Kept[Grid]) -> bool:
            same_scores = all(map(operator.is_, kept.value.columns.values(), columns))
            return same_scores and (kept.value.experiments, kept.value.lower_is_better) == (experiments, reversed_keys)

        key = tuple(each.key for each in experiments)
        return self._grids.get(key, lambda: Grid(experiments, columns, reversed_keys), will_do)

    def column(self, conn: sa.Connection, dataset: Dataset, experiment: Project, is_awaited: bool = True) -> Column:
        runs = (conn, dataset.workspace_id, roots(experiment, None))
        version, split = version_of(conn, dataset, experiment), experiment.metadata.get("held_out_split")
        latest = None if is_awaited else fingerprint(*runs)

        def will_do(kept: Kept[_Read]) -> bool:
            nonlocal latest
            if len(kept.value.column.figures) <= _LARGE or kept.value.column.version != version:
                return False
            if time.monotonic() - kept.value.checked_at < _SECONDS_UNCHECKED:
                return True
            latest = fingerprint(*runs)
            if is_same := latest == kept.value.fingerprint:
                kept.value.checked_at = time.monotonic()
            return is_same

        def read() -> _Read:
            held_out = ids_in_split(conn, dataset.id, version, split) if split and version else ()
            hidden = frozenset(each.bytes for each in held_out)
            column = Column(version, figures_by_example(*runs), *feedback_by_example(*runs), hidden)
            return _Read(column, latest, time.monotonic())

        key = (experiment.key, experiment.end_time, str(split), withholding.current())
        return self._columns.get(key, read, will_do).column

    def facets(self, conn: sa.Connection, dataset: Dataset, grid: Grid) -> Facets:
        """Each example's are from the version of the first experiment that ran it."""

        @cache
        def parsed(metadata: bytes, splits: bytes) -> dict[str, list[str]]:
            return _facets_of(jsoncodec.loads(metadata) | {SPLITS_KEY: jsoncodec.loads(splits)})

        def read() -> Facets:
            found: Facets = {}
            for column in grid.columns.values():
                if column.version and (missing := column.figures.keys() - found.keys()):
                    stored = stored_metadata(conn, dataset.id, column.version)
                    found |= {key: parsed(metadata, splits) for key, metadata, splits in stored if key in missing}
            return {key: found.get(key, {}) for key in grid.examples}

        key = (dataset.erasures, *((each.key, grid.columns[each.id].version) for each in grid.experiments))
        return self._facets.get(key, read, lambda kept: kept.value.keys() >= set(grid.examples))


def _facets_of(metadata: dict[str, Any]) -> dict[str, list[str]]:
    def text(value: Any) -> str:
        return (value if isinstance(value, str) else jsoncodec.dumps(value).decode())[:200]

    return {
        name: list(dict.fromkeys(map(text, value if isinstance(value, list) else [value])))
        for name, value in metadata.items()
    }


def plan_reading(tx: Transaction, event: ProjectEnded) -> None:
    """Somebody is about to open an experiment that has just ended."""
    project = event.project
    if project.is_experiment and count_runs(tx.conn, project.workspace_id, roots(project, None)) > _LARGE:
        jobs.enqueue(tx, project.workspace_id, READ_AHEAD, str(project.id))


def read_ahead(job: jobs.Job) -> None:
    with job.db.read() as conn:
        for experiment in list_projects(conn, job.workspace_id, ids=[UUID(job.payload)]):
            if experiment.reference_dataset_id:
                dataset = get_dataset(conn, job.workspace_id, experiment.reference_dataset_id)
                job.server.service(Grids).column(conn, dataset, experiment, is_awaited=False)
