"""Reads grids from the database, and keeps them for as long as they hold."""

import operator
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server import jobs
from tiebreak.server.access import current_blinding
from tiebreak.server.context import Server
from tiebreak.server.datasets import Dataset, get_dataset, ids_in_split, raw_example_metadata
from tiebreak.server.db.database import Transaction
from tiebreak.server.experiments.grid import ExampleKey, Grid, GridColumn, ScoreScales, counting_crashes
from tiebreak.server.experiments.grid_view import MetadataFacets, RawMetadata
from tiebreak.server.experiments.rows import experiment_version, root_runs
from tiebreak.server.memo import Memo, Memoized
from tiebreak.server.traces import Project, ProjectEnded, list_projects, run_store

READ_AHEAD_JOB = "experiments.read_ahead"

_LARGE = 1000
_SECONDS_UNCHECKED = 15


@dataclass
class _CachedColumn:
    column: GridColumn
    scales: ScoreScales
    results_version: object
    """From just before the column was read. None for a first reading that somebody was waiting for."""
    checked_at: float


class GridCache:
    """Get the server's one with `server.service(GridCache)`."""

    def __init__(self, server: Server) -> None:
        self._columns = Memo[_CachedColumn](size=32)
        self._grids = Memo[Grid](size=4)
        self._facets = Memo[MetadataFacets](size=4)
        self._metadata = Memo[dict[ExampleKey, RawMetadata]](size=4)

    def grid(self, conn: sa.Connection, dataset: Dataset, experiments: Sequence[Project]) -> Grid:
        scales = ScoreScales.read(conn, dataset.workspace_id)
        columns = [self.column(conn, dataset, each, scales) for each in experiments]

        def is_current(kept: Memoized[Grid]) -> bool:
            same_scores = all(map(operator.is_, kept.value.columns.values(), columns))
            return same_scores and kept.value.experiments == experiments

        key = tuple(each.key for each in experiments)
        return self._grids.get(key, lambda: Grid(experiments, columns, scales), is_current)

    def column(
        self, conn: sa.Connection, dataset: Dataset, experiment: Project, scales: ScoreScales, is_awaited: bool = True
    ) -> GridColumn:
        store, query = run_store(conn, dataset.workspace_id), root_runs(experiment, None)
        version, split = experiment_version(conn, dataset, experiment), experiment.metadata.get("held_out_split")
        latest = None if is_awaited else store.results_version(query)

        def is_current(kept: Memoized[_CachedColumn]) -> bool:
            nonlocal latest
            if (kept.value.column.version, kept.value.scales) != (version, scales):
                return False
            is_large = len(kept.value.column.figures) > _LARGE
            if is_large and time.monotonic() - kept.value.checked_at < _SECONDS_UNCHECKED:
                return True
            latest = store.results_version(query)
            if is_same := latest == kept.value.results_version:
                kept.value.checked_at = time.monotonic()
            return is_same

        def read() -> _CachedColumn:
            held_out = ids_in_split(conn, dataset.id, version, split) if split and version else ()
            hidden = frozenset(each.bytes for each in held_out)
            found = store.results_by_example(query)
            scores = counting_crashes(found.scores, found.figures, scales)
            column = GridColumn(version, found.figures, scores, found.labels, hidden)
            return _CachedColumn(column, scales, latest, time.monotonic())

        key = (experiment.key, experiment.end_time, str(split), current_blinding())
        return self._columns.get(key, read, is_current).column

    def facets(self, conn: sa.Connection, dataset: Dataset, grid: Grid) -> MetadataFacets:
        """Each example's are from the version of the first experiment that ran it."""

        def read() -> MetadataFacets:
            found: dict[ExampleKey, RawMetadata] = {}
            for column in grid.columns.values():
                if column.version and (missing := column.figures.keys() - found.keys()):
                    stored = self._stored_metadata(conn, dataset, column.version)
                    found |= {key: stored[key] for key in missing if key in stored}
            return MetadataFacets({key: found.get(key) for key in grid.examples})

        # Experiments that ran the same examples share them, so those read ahead for one serve its comparisons too.
        sources = tuple(dict.fromkeys((column.version, column.examples) for column in grid.columns.values()))
        return self._facets.get((dataset.id, dataset.erasures, grid.held_out, sources), read, lambda _: True)

    def removed(self, conn: sa.Connection, dataset: Dataset, columns: Iterable[GridColumn]) -> frozenset[ExampleKey]:
        """Return the examples that only some of these experiments ran, and that the dataset no longer has."""
        sets = {column.examples for column in columns if column.examples}
        if len(sets) < 2 or not dataset.latest_version:
            return frozenset()
        uneven = frozenset.union(*sets) - frozenset.intersection(*sets)
        return uneven.difference(self._stored_metadata(conn, dataset, dataset.latest_version))

    def _stored_metadata(
        self, conn: sa.Connection, dataset: Dataset, version: datetime
    ) -> dict[ExampleKey, RawMetadata]:
        def read() -> dict[ExampleKey, RawMetadata]:
            return {
                key: (metadata, splits) for key, metadata, splits in raw_example_metadata(conn, dataset.id, version)
            }

        return self._metadata.get((dataset.id, dataset.erasures, version), read, lambda _: True)


def schedule_read_ahead(tx: Transaction, event: ProjectEnded) -> None:
    """Somebody is about to open an experiment that has just ended."""
    project = event.project
    if project.is_experiment and run_store(tx.conn, project.workspace_id).count_runs(root_runs(project, None)) > _LARGE:
        jobs.enqueue(tx, project.workspace_id, READ_AHEAD_JOB, str(project.id))


def read_ahead(job: jobs.Job) -> None:
    with job.db.read() as conn:
        for experiment in list_projects(conn, job.workspace_id, ids=[UUID(job.payload)]):
            if experiment.reference_dataset_id:
                dataset = get_dataset(conn, job.workspace_id, experiment.reference_dataset_id)
                grids, scales = job.server.service(GridCache), ScoreScales.read(conn, job.workspace_id)
                column = grids.column(conn, dataset, experiment, scales, is_awaited=False)
                grids.facets(conn, dataset, Grid([experiment], [column], scales))
                column.totals  # noqa: B018 - works them out
