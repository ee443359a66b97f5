"""Routes for experiments' results and for comparative experiments."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Annotated, Any
from uuid import UUID

import sqlalchemy as sa
from fastapi import Query, Response
from pydantic import Field

from tiebreak.server.access import Editor, Reader
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.datasets import example_json, get_dataset
from tiebreak.server.experiments import comparative
from tiebreak.server.experiments.rows import ExperimentRow, ExperimentRowPager, ExperimentRowQuery
from tiebreak.server.feedback import feedback_stats_by_run
from tiebreak.server.http.router import JsonReply, Offset, api_router
from tiebreak.server.traces import Run, classic_runs, needs_bodies, preview_text, v2_runs

router = api_router("experiments")

PageSize = Annotated[int, Field(ge=1, le=1000)]


class RowsWanted(ExperimentRowQuery):
    comparative_experiment_id: UUID | None = None


class ExperimentRowOffsetQuery(RowsWanted):
    offset: Offset = 0
    limit: PageSize = 100
    preview: bool = False


class ExperimentRowCursorQuery(RowsWanted):
    cursor: Annotated[str, Field(pattern=r"^[0-9]{0,9}$")] | None = None
    page_size: PageSize = 20
    selects: list[str] | None = None


@router.post("/datasets/{dataset_id}/runs")
def list_examples_with_runs(
    server: CurrentServer, who: Reader, dataset_id: UUID, asked: ExperimentRowOffsetQuery
) -> Response:
    with server.db.read() as conn:
        page = server.service(ExperimentRowPager).page(
            conn, who.workspace_id, dataset_id, asked, asked.offset, asked.limit
        )
        rows = _shown(server, conn, who.workspace_id, asked, page.rows, lambda runs: classic_runs(server, conn, runs))
    for run in (run for row in rows for run in row["runs"] if asked.preview):
        for name in ("inputs", "outputs"):
            run[f"{name}_preview"] = preview_text(run.pop(name))
    return JsonReply(rows)


@router.post("/v2/datasets/{dataset_id}/experiment-runs")
def query_experiment_runs(
    server: CurrentServer, who: Reader, dataset_id: UUID, asked: ExperimentRowCursorQuery
) -> Response:
    fields, start = [name.lower() for name in asked.selects or ()], int(asked.cursor or 0)
    with server.db.read() as conn:
        pager, with_bodies = server.service(ExperimentRowPager), needs_bodies(fields)
        page = pager.page(conn, who.workspace_id, dataset_id, asked, start, asked.page_size, with_bodies)
        rows = _shown(
            server, conn, who.workspace_id, asked, page.rows, lambda runs: v2_runs(server, conn, runs, fields)
        )
    end = start + asked.page_size
    return JsonReply({"items": rows, "next_cursor": str(end) if end < page.total else None, "total": page.total})


@router.post("/datasets/comparative")
def create_comparative(server: CurrentServer, who: Editor, new: comparative.NewComparative) -> Response:
    with server.db.write() as tx:
        return JsonReply(comparative.shown_comparative(tx.conn, comparative.create_comparative(tx, who, new)))


@router.get("/datasets/comparative/{comparative_id:uuid}")
def read_comparative(server: CurrentServer, who: Reader, comparative_id: UUID) -> Response:
    with server.db.read() as conn:
        found = comparative.get_comparative(conn, who.workspace_id, comparative_id)
        return JsonReply(comparative.shown_comparative(conn, found))


@router.delete("/datasets/comparative/{comparative_id:uuid}")
def delete_comparative(server: CurrentServer, who: Editor, comparative_id: UUID) -> Response:
    with server.db.write() as tx:
        comparative.delete_comparative(tx, who, comparative.get_comparative(tx.conn, who.workspace_id, comparative_id))
    return JsonReply({})


@router.get("/datasets/{dataset_id}/comparative")
def list_comparatives(
    server: CurrentServer,
    who: Reader,
    dataset_id: UUID,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=100)] = 100,
) -> Response:
    with server.db.read() as conn:
        dataset = get_dataset(conn, who.workspace_id, dataset_id)
        found = comparative.list_comparatives(conn, who.workspace_id, dataset.id, offset, limit)
        return JsonReply([comparative.shown_comparative(conn, each) for each in found])


def _shown(
    server: Server,
    conn: sa.Connection,
    workspace_id: UUID,
    asked: RowsWanted,
    rows: Sequence[ExperimentRow],
    spell: Callable[[list[Run]], Sequence[object]],
) -> list[dict[str, Any]]:
    spelled = iter(spell([run for row in rows for run in row.runs]))
    shown = [example_json(server, row.example) | {"runs": list(islice(spelled, len(row.runs)))} for row in rows]
    if asked.comparative_experiment_id:
        _add_judgements(conn, comparative.get_comparative(conn, workspace_id, asked.comparative_experiment_id), shown)
    return shown


def _add_judgements(conn: sa.Connection, pairwise: comparative.Comparative, rows: Sequence[dict[str, Any]]) -> None:
    sides, example_ids = comparative.experiment_ids(pairwise), [row["id"] for row in rows]
    by_example = defaultdict(list)
    for judgement in comparative.judgements_of(conn, pairwise.workspace_id, pairwise.id, sides, example_ids):
        by_example[judgement.example_id].append(judgement)
    run_ids = [run["id"] for row in rows for run in row["runs"]]
    scores = feedback_stats_by_run(conn, pairwise.workspace_id, run_ids, comparative_id=pairwise.id)
    for row in rows:
        row["judgements"] = by_example[row["id"]]
        left_out = {each.key for each in row["judgements"] if not each.counts}
        for run in (run for run in row["runs"] if "feedback_stats" in run):
            run["feedback_stats"] |= {key: its for key, its in scores.get(run["id"], {}).items() if key not in left_out}
