"""Experiments side by side: one row for each example, as it was when they ran, with every run made for it."""

from collections import defaultdict
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from statistics import fmean
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server import datasets
from tiebreak.server.access import current_blinding
from tiebreak.server.context import Server
from tiebreak.server.db.bulk import in_batches
from tiebreak.server.errors import Invalid, NotFound
from tiebreak.server.experiments.schemas import ExperimentRowQuery
from tiebreak.server.feedback import feedback_stats_by_run
from tiebreak.server.memo import Memo
from tiebreak.server.traces import Project, Run, RunQuery, get_project, run_store

_REMEMBERED_ORDERS = 8
_REMEMBERED_SECONDS = 60


@dataclass(frozen=True)
class ExperimentRow:
    example: datasets.StoredExample
    runs: list[Run]
    """In the order of the experiments, then of their start."""


def get_experiments(conn: sa.Connection, workspace_id: UUID, dataset_id: UUID, ids: Sequence[UUID]) -> list[Project]:
    dataset = datasets.get_dataset(conn, workspace_id, dataset_id)
    experiments = [get_project(conn, workspace_id, each) for each in dict.fromkeys(ids)]
    for experiment in experiments:
        if experiment.reference_dataset_id != dataset.id:
            raise Invalid(f"{experiment.name!r} is not an experiment on the dataset {dataset.name!r}.")
    return experiments


def experiment_version(conn: sa.Connection, dataset: datasets.Dataset, experiment: Project) -> datetime | None:
    """Return the version that an experiment ran on. The SDKs record it only as they finish."""
    if isinstance(recorded := experiment.metadata.get("dataset_version"), str):
        with suppress(NotFound):
            return datasets.dataset_version_at(conn, dataset, recorded)
    return datasets.dataset_version_at(conn, dataset, experiment.end_time)


class ExperimentRowPager:
    """Get the server's one with `server.service(ExperimentRowPager)`.

    Ordering the rows reads all of each experiment, so a first page does that and the pages that soon follow reuse it.
    They then neither repeat nor skip a row while scores and runs are still arriving.
    """

    def __init__(self, server: Server) -> None:
        self._orders: Memo[list[UUID]] = Memo(_REMEMBERED_ORDERS)

    def page(
        self,
        conn: sa.Connection,
        workspace_id: UUID,
        dataset_id: UUID,
        asked: ExperimentRowQuery,
        offset: int,
        limit: int,
        with_bodies: bool = True,
    ) -> tuple[list[ExperimentRow], int]:
        """Return the rows, and how many there are in all."""
        experiments = get_experiments(conn, workspace_id, dataset_id, asked.experiment_ids)
        dataset = datasets.get_dataset(conn, workspace_id, dataset_id)
        # An order shows what matched a filter, so it is shared only by those who may read the same answers.
        key = (repr([getattr(asked, name) for name in ExperimentRowQuery.model_fields]), current_blinding())
        order = self._orders.get(
            key,
            lambda: _ordered_examples(conn, dataset, experiments, asked),
            lambda kept: offset > 0 and kept.age < _REMEMBERED_SECONDS,
        )
        return rows_of(conn, dataset, experiments, order[offset : offset + limit], with_bodies), len(order)


def rows_of(
    conn: sa.Connection,
    dataset: datasets.Dataset,
    experiments: Sequence[Project],
    ids: Sequence[UUID],
    with_bodies: bool = True,
) -> list[ExperimentRow]:
    runs, ran = defaultdict(list), defaultdict(set)
    for experiment in experiments:
        for run in run_store(conn, dataset.workspace_id).iter_runs(root_runs(experiment, ids), with_bodies):
            runs[run.reference_example_id].append(run)
            ran[experiment.id].add(run.reference_example_id)
    examples = examples_as_run(conn, dataset, [(each, ran[each.id]) for each in experiments], ids)
    return [ExperimentRow(examples[each], runs[each]) for each in ids if each in examples]


def root_runs(experiment: Project, example_ids: Sequence[UUID] | None, run_filter: str | None = None) -> RunQuery:
    return RunQuery(
        project_ids=[experiment.id],
        is_root=True,
        reference_example_ids=example_ids,
        filter=run_filter,
        oldest_first=True,
    )


def _ordered_examples(
    conn: sa.Connection, dataset: datasets.Dataset, experiments: list[Project], asked: ExperimentRowQuery
) -> list[UUID]:
    workspace_id, by_id = dataset.workspace_id, {each.id: each for each in experiments}
    store = run_store(conn, workspace_id)
    ran = {each.id: store.example_of_each_run(root_runs(each, asked.example_ids)) for each in experiments}
    ids = {example_id for runs in ran.values() for example_id in runs.values()}
    for experiment_id, filters in (asked.filters or {}).items():
        if experiment_id not in by_id:
            raise Invalid(f"filters: {experiment_id} is not one of the experiments asked for.")
        matching = set(ran[experiment_id])
        for text in filters:
            matching &= store.example_of_each_run(root_runs(by_id[experiment_id], None, text)).keys()
        if filters:
            ids &= {ran[experiment_id][run_id] for run_id in matching}
    locations = datasets.locate_examples(conn, workspace_id, ids)
    positions = {key: position for key, (dataset_id, position) in locations.items() if dataset_id == dataset.id}
    order = sorted(positions, key=positions.__getitem__)
    if wanted := asked.example_filter:
        covered = [(each, set(ran[each.id].values())) for each in experiments]
        order = [
            example_id
            for batch in in_batches(order)
            for example_id, example in examples_as_run(conn, dataset, covered, batch).items()
            if wanted.keeps(example.outputs)
        ]
    if asked.sort:
        means = _mean_scores(conn, workspace_id, ran[experiments[0].id], asked.sort.by.removeprefix("feedback."))
        sign = 1 if asked.sort.order == "ASC" else -1
        order.sort(key=lambda example_id: (example_id not in means, sign * means.get(example_id, 0)))
    return order


def _mean_scores(conn: sa.Connection, workspace_id: UUID, example_of: dict[UUID, UUID], key: str) -> dict[UUID, float]:
    scores = defaultdict(list)
    for run_ids in in_batches(list(example_of)):
        for run_id, stats in feedback_stats_by_run(conn, workspace_id, run_ids).items():
            if key in stats and (score := stats[key]["avg"]) is not None:
                scores[example_of[run_id]].append(score)
    return {example_id: fmean(its) for example_id, its in scores.items()}


def examples_as_run(
    conn: sa.Connection,
    dataset: datasets.Dataset,
    covered: Sequence[tuple[Project, Container[UUID | None]]],
    ids: Sequence[UUID],
) -> dict[UUID, datasets.StoredExample]:
    """Take each example, in the order given, from the version of the first experiment that ran it."""
    found: dict[UUID, datasets.StoredExample] = {}
    for experiment, ran in covered:
        missing = [each for each in ids if each in ran and each not in found]
        if missing and (as_of := experiment_version(conn, dataset, experiment)):
            found |= {example.id: example for example in datasets.examples_at(conn, dataset.id, as_of, missing)}
    # A gap would make a page short, which the SDK takes for the last one.
    if missing := [each for each in ids if each not in found]:
        found |= {example.id: example for example in datasets.last_known_examples(conn, dataset.workspace_id, missing)}
    return {each: found[each] for each in ids if each in found}
