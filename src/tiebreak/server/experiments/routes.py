"""Routes for experiments' results and for comparative experiments."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Annotated, Any
from uuid import UUID

import sqlalchemy as sa
from fastapi import Query

from tiebreak.server.access import Editor, Reader
from tiebreak.server.context import CurrentServer, Server
from tiebreak.server.datasets import example_json, get_dataset
from tiebreak.server.experiments import comparative, schemas
from tiebreak.server.experiments.rows import ExperimentRow, ExperimentRowPager
from tiebreak.server.feedback import feedback_stats_by_run
from tiebreak.server.http.router import Done, JsonReply, Offset, api_router
from tiebreak.server.traces import ClassicRun, Run, classic_runs, needs_bodies, preview_text, v2_runs

router = api_router("experiments")


@router.post("/datasets/{dataset_id}/runs")
def list_examples_with_runs(
    server: CurrentServer, who: Reader, dataset_id: UUID, asked: schemas.ExperimentRowOffsetQuery
) -> JsonReply[list[schemas.ExperimentRowReply[ClassicRun]]]:
    pager = server.service(ExperimentRowPager)
    with server.db.read() as conn:
        found, _ = pager.page(conn, who.workspace_id, dataset_id, asked, asked.offset, asked.limit)
        rows = _rows_json(server, conn, who.workspace_id, asked, found, partial(classic_runs, server, conn))
    for run in (run for row in rows for run in row["runs"] if asked.preview):
        run["inputs_preview"] = preview_text(run.pop("inputs"))
        run["outputs_preview"] = preview_text(run.pop("outputs"))
    return JsonReply(rows)


@router.post("/v2/datasets/{dataset_id}/experiment-runs")
def query_experiment_runs(
    server: CurrentServer, who: Reader, dataset_id: UUID, asked: schemas.ExperimentRowCursorQuery
) -> JsonReply[schemas.ExperimentRowsReply]:
    fields, start = [name.lower() for name in asked.selects or ()], int(asked.cursor or 0)
    with server.db.read() as conn:
        pager, with_bodies = server.service(ExperimentRowPager), needs_bodies(fields)
        found, total = pager.page(conn, who.workspace_id, dataset_id, asked, start, asked.page_size, with_bodies)
        rows = _rows_json(server, conn, who.workspace_id, asked, found, partial(v2_runs, server, conn, fields=fields))
    end = start + asked.page_size
    return JsonReply({"items": rows, "next_cursor": str(end) if end < total else None, "total": total})


@router.post("/datasets/comparative")
def create_comparative(
    server: CurrentServer, who: Editor, new: schemas.NewComparative
) -> JsonReply[schemas.ComparativeReply]:
    with server.db.write() as tx:
        return JsonReply(comparative.comparative_json(tx.conn, comparative.create_comparative(tx, who, new)))


@router.get("/datasets/comparative/{comparative_id:uuid}")
def read_comparative(server: CurrentServer, who: Reader, comparative_id: UUID) -> JsonReply[schemas.ComparativeReply]:
    with server.db.read() as conn:
        found = comparative.get_comparative(conn, who.workspace_id, comparative_id)
        return JsonReply(comparative.comparative_json(conn, found))


@router.delete("/datasets/comparative/{comparative_id:uuid}")
def delete_comparative(server: CurrentServer, who: Editor, comparative_id: UUID) -> JsonReply[Done]:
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
) -> JsonReply[list[schemas.ComparativeReply]]:
    with server.db.read() as conn:
        dataset = get_dataset(conn, who.workspace_id, dataset_id)
        found = comparative.list_comparatives(conn, who.workspace_id, dataset.id, offset, limit)
        return JsonReply([comparative.comparative_json(conn, each) for each in found])


def _rows_json(
    server: Server,
    conn: sa.Connection,
    workspace_id: UUID,
    asked: schemas.ExperimentRowQuery,
    rows: Sequence[ExperimentRow],
    to_json: Callable[[list[Run]], list[schemas.RunShape]],
) -> list[schemas.ExperimentRowReply[schemas.RunShape]]:
    runs_json = iter(to_json([run for row in rows for run in row.runs]))
    shown: list[Any] = [
        {**example_json(server, row.example), "runs": list(islice(runs_json, len(row.runs)))} for row in rows
    ]
    if asked.comparative_experiment_id:
        _add_judgements(conn, comparative.get_comparative(conn, workspace_id, asked.comparative_experiment_id), shown)
    return shown


def _add_judgements(
    conn: sa.Connection, pairwise: comparative.Comparative, rows: Sequence[schemas.ExperimentRowReply[Any]]
) -> None:
    by_example = defaultdict(list)
    for judgement in comparative.judgements_of(conn, pairwise, [row["id"] for row in rows]):
        by_example[judgement.example_id].append(judgement)
    run_ids = [run["id"] for row in rows for run in row["runs"]]
    scores = feedback_stats_by_run(conn, pairwise.workspace_id, run_ids, comparative_id=pairwise.id)
    for row in rows:
        row["judgements"] = by_example[row["id"]]
        left_out = {each.key for each in row["judgements"] if not each.counts}
        for run in (run for run in row["runs"] if "feedback_stats" in run):
            run["feedback_stats"] |= {key: its for key, its in scores.get(run["id"], {}).items() if key not in left_out}
