"""A dataset's experiments, and the page that compares them.

Slot: `experiments.actions` (given `dataset` and `experiments`) in the comparison's top bar.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Any
from uuid import UUID

import sqlalchemy as sa
from fastapi import Query, Response

from tiebreak.server import clock
from tiebreak.server.access import Page, ReaderPage
from tiebreak.server.datasets import Dataset, get_dataset
from tiebreak.server.db.bulk import in_batches
from tiebreak.server.errors import Invalid
from tiebreak.server.experiments import comparative, grid_view
from tiebreak.server.experiments.grid import ScoreScales, mean_or_worst
from tiebreak.server.experiments.grid_cache import GridCache
from tiebreak.server.experiments.rows import ExperimentRow, get_experiments, rows_of
from tiebreak.server.experiments.trends import trend_of, usual_examples
from tiebreak.server.feedback import feedback, feedback_stats_by_project, where_not_blinded
from tiebreak.server.traces import Project, list_projects
from tiebreak.server.web.charts import ChartPoint, ChartSeries
from tiebreak.server.web.registry import SearchResult, page_router

router = page_router()

_MOST_COMPARED, _MOST_CHARTED, _MOST_OFFERED, _MOST_IN_SETUP = 12, 6, 30, 20
_LONGEST_FOLLOWED = timedelta(hours=6)  # an experiment that crashed never ends


def _compare_url(page: Page, dataset_id: UUID | None, *experiments: Project) -> str:
    return page.url("datasets", dataset_id, "compare", selectedSessions=",".join(str(each.id) for each in experiments))


@router.get("/datasets/{dataset_id}/experiments")
def list_experiments(page: ReaderPage, dataset_id: UUID, q: str = "") -> Response:
    paging, workspace_id = page.paging(limit=20), page.who.workspace_id
    with page.server.db.read() as conn:
        dataset = get_dataset(conn, workspace_id, dataset_id)
        found = list_projects(conn, workspace_id, reference_dataset_ids=[dataset.id], name_contains=q)
        shown = paging.of(found)
        grids, scales = page.server.service(GridCache), ScoreScales.read(conn, workspace_id)
        columns = {each.id: grids.column(conn, dataset, each, scales) for each in shown}
        removed = grids.removed(conn, dataset, columns.values())
        summaries = _summaries(conn, workspace_id, list(columns))
        pairwise = comparative.list_comparatives(conn, workspace_id, dataset.id, limit=10)
    scores = {
        each: summaries.get(each, {}) | {key: column.mean(key) for key in column.scores}
        for each, column in columns.items()
    }
    keys = sorted(key for key, _ in Counter(key for its in scores.values() for key in its).most_common(_MOST_CHARTED))
    numbers = {each.id: len(found) - paging.offset - place for place, each in enumerate(shown)}
    trends = {
        key: trend_of(key, columns, scales, removed)
        for key in keys
        if any(key in each.scores for each in columns.values())
    }
    for each, column in columns.items():
        if column.always_crashed:
            scores[each] |= {key: mean_or_worst(key, column, columns.values(), scales) for key in trends}

    def series(key: str) -> ChartSeries:
        means = trends[key].means if key in trends else {each: its.get(key) for each, its in scores.items()}
        return ChartSeries(
            key,
            [
                ChartPoint(f"#{numbers[each.id]}", means.get(each.id), _compare_url(page, dataset.id, each))
                for each in shown[::-1]
            ],
        )

    every = [series(key) for key in keys]
    # Shares, where more is better, can be read on one axis. Any other score gets its own.
    shares = [
        each
        for each in every
        if each.name not in scales.lower_is_better and all(0 <= (point.y or 0) <= 1 for point in each.points)
    ]
    return page.render(
        "experiments/list.html",
        dataset=dataset,
        experiments=shown,
        numbers=numbers,
        columns=columns,
        usual=usual_examples(columns.values()),
        scores=scores,
        setups={each.id: _setup_of(each) for each in shown},
        series=every,
        plots=[plot for plot in (shares, *([each] for each in every if each not in shares)) if plot],
        trends=trends,
        lower_is_better=scales.lower_is_better,
        pairwise=pairwise,
        total=len(found),
        paging=paging,
    )


def _summaries(conn: sa.Connection, workspace_id: UUID, experiment_ids: list[UUID]) -> dict[UUID, dict[str, float]]:
    """The scores that summary evaluators gave to each experiment as a whole."""
    return {
        each: {key: its["avg"] for key, its in stats.items() if its["avg"] is not None}
        for each, stats in feedback_stats_by_project(conn, workspace_id, experiment_ids).items()
    }


class ComparePageQuery(grid_view.GridView):
    selectedSessions: str = ""
    comparativeExperiment: UUID | None = None
    oldest_first: bool = False
    """Reorders the selection, so that the oldest experiment is the source."""

    def experiment_ids(self) -> list[UUID]:
        try:
            ids = [UUID(each) for each in self.selectedSessions.split(",") if each]
        except ValueError:
            raise Invalid("selectedSessions must be experiments' IDs, separated by commas.") from None
        if len(ids) > _MOST_COMPARED:
            raise Invalid(f"At most {_MOST_COMPARED} experiments can be compared at once.")
        return ids


@router.get("/datasets/{dataset_id}/compare")
def compare_experiments(page: ReaderPage, dataset_id: UUID, view: Annotated[ComparePageQuery, Query()]) -> Response:
    paging, workspace_id, grids = page.paging(limit=25), page.who.workspace_id, page.server.service(GridCache)
    with page.server.db.read() as conn:
        dataset = get_dataset(conn, workspace_id, dataset_id)
        pairwise_id = view.comparativeExperiment
        pairwise = comparative.get_comparative(conn, workspace_id, pairwise_id) if pairwise_id else None
        sides = comparative.experiment_ids(pairwise) if pairwise else []
        experiments = get_experiments(conn, workspace_id, dataset.id, view.experiment_ids() or sides)
        if not experiments:
            return page.redirect(page.url("datasets", dataset.id, "experiments"))
        if view.oldest_first:
            return page.redirect(_compare_url(page, dataset.id, *sorted(experiments, key=lambda each: each.key)))
        grid = grids.grid(conn, dataset, experiments)
        facets = grids.facets(conn, dataset, grid)
        judgements = comparative.judgements_of(conn, pairwise) if pairwise else []
        problem, groups = None, {}
        try:
            examples = grid_view.select(conn, grid, facets, view, judgements)
        except Invalid as error:
            problem, examples = str(error), []
        if view.group:
            groups = facets.groups(view.group, examples)
            examples = groups.get(view.value, []) if view.value else examples
        shown = [UUID(bytes=key) for key in paging.of(grid_view.ordered(grid, view, examples))]
        rows = rows_of(conn, dataset, experiments, shown)
        others = list_projects(conn, workspace_id, reference_dataset_ids=[dataset.id], limit=_MOST_OFFERED)
        summaries = _summaries(conn, workspace_id, list(grid.columns))
        run_feedback = _feedback_by_run(conn, workspace_id, rows)
    judged = defaultdict(list)
    for each in judgements:
        judged[each.example_id].append(each)
    return page.render(
        "experiments/compare.html",
        dataset=dataset,
        grid=grid,
        view=view,
        setups={each.id: _setup_of(each) for each in experiments},
        others=[each for each in others if each.id not in grid.columns and len(experiments) < _MOST_COMPARED],
        rows=rows,
        run_feedback=run_feedback,
        summaries=summaries,
        is_running=any(not each.end_time and clock.now() - each.start_time < _LONGEST_FOLLOWED for each in experiments),
        groups=groups,
        facets=facets,
        pairwise=pairwise,
        tally=comparative.tally(judgements, sides),
        mispaired=comparative.mispairing_warning(judgements),
        judged=judged,
        problem=problem,
        total=len(examples),
        paging=paging,
    )


def _feedback_by_run(conn: sa.Connection, workspace_id: UUID, rows: Sequence[ExperimentRow]) -> dict[UUID, list[Any]]:
    query = sa.select(*feedback.c["run_id", "key", "score", "label", "comment", "is_error"]).order_by(feedback.c.key)
    query = query.filter_by(workspace_id=workspace_id, comparative_experiment_id=None)
    found = defaultdict(list)
    for run_ids in in_batches([run.id for row in rows for run in row.runs]):
        for each in conn.execute(query.where(feedback.c.run_id.in_(run_ids), *where_not_blinded())):
            found[each.run_id].append(each)
    return found


def experiments_tab(page: Page, dataset: Dataset, tab: str) -> str:
    return page.tab("Experiments", page.url("datasets", dataset.id, "experiments"), tab == "experiments")


def search_experiments(page: Page, text: str) -> list[SearchResult]:
    with page.server.db.read() as conn:
        found = list_projects(conn, page.who.workspace_id, is_experiment=True, name_contains=text, limit=5)
    return [
        SearchResult(each.name, _compare_url(page, each.reference_dataset_id, each), "Experiment") for each in found
    ]


def _setup_of(experiment: Project) -> dict[str, list[str]]:
    """The models, prompts ("name" or "name:ref") and tools that its metadata names, as the SDK or our runner does."""
    metadata = experiment.metadata
    prompts = [str(each).rpartition("/")[2] for each in _listed(metadata.get("prompts"))]
    if name := metadata.get("prompt_name"):
        prompts.append(f"{name}:{str(metadata.get('prompt_commit') or 'latest')[:8]}")
    if isinstance(several := metadata.get("prompt_commits"), dict):
        prompts += [f"{name}:{str(commit)[:8]}" for name, commit in several.items()]
    return {
        "Models": [_model_name(each) for each in _listed(metadata.get("models") or metadata.get("model"))],
        "Prompts": prompts[:_MOST_IN_SETUP],
        "Tools": [_tool_name(each) for each in _listed(metadata.get("tools"))],
    }


def _listed(value: Any) -> list[Any]:
    return value[:_MOST_IN_SETUP] if isinstance(value, list) else [value] if value else []


def _model_name(model: Any) -> str:
    """The SDK takes a name, or a model as LangChain serializes it."""
    if isinstance(model, dict) and isinstance(settings := model.get("kwargs", model), dict):
        model = settings.get("model") or settings.get("model_name") or settings.get("name") or model
    return str(model)[:200]


def _tool_name(tool: Any) -> str:
    if isinstance(tool, dict) and isinstance(function := tool.get("function", tool), dict):
        tool = function.get("name") or tool
    return str(tool)[:200]
