"""The page that turns runs into examples, and the buttons on the pages of traces that lead to it."""

from copy import deepcopy
from typing import Annotated, Any, NamedTuple
from uuid import UUID

import sqlalchemy as sa
from fastapi import Query, Response
from pydantic import BeforeValidator, Field

from tiebreak.server.access import EditorPage, Page
from tiebreak.server.datasets import catalog, examples
from tiebreak.server.datasets.catalog import Dataset
from tiebreak.server.datasets.conformance import conform_examples
from tiebreak.server.datasets.drafts import ExampleWrite
from tiebreak.server.datasets.source_runs import example_id_of
from tiebreak.server.errors import Invalid, NotFound
from tiebreak.server.traces import Run, RunQuery, attachment_links, run_store
from tiebreak.server.web.registry import page_router

router = page_router()

RunIds = Annotated[
    list[UUID], BeforeValidator(lambda given: ",".join(given).split(",")), Field(max_length=200), Query()
]


class Candidate(NamedTuple):
    run: Run
    draft: ExampleWrite
    """As the dataset would store it."""
    request: dict[str, Any]
    """The fields that POST /examples takes beside inputs and outputs."""
    problem: str | None
    is_added: bool


@router.get("/datasets/from-runs")
def add_runs(page: EditorPage, runs: RunIds, dataset: UUID | None = None, reference: bool = False) -> Response:
    """What a run answered becomes the reference only with `reference`: most runs are added because they went wrong."""
    workspace_id = page.who.workspace_id
    with page.server.db.read() as conn:
        if not (found := list(run_store(conn, workspace_id).iter_runs(RunQuery(ids=runs)))):
            raise NotFound("These runs no longer exist.")
        choices = sorted(catalog.list_datasets(conn, workspace_id), key=lambda each: each.modified_at, reverse=True)
        chosen = catalog.get_dataset(conn, workspace_id, dataset) if dataset else next(iter(choices), None)
        candidates = [_candidate(page, conn, chosen, run, reference) for run in found] if chosen else []
    return page.render("datasets/from_runs.html", runs=found, choices=choices, dataset=chosen, candidates=candidates)


def _candidate(page: Page, conn: sa.Connection, dataset: Dataset, run: Run, with_outputs: bool) -> Candidate:
    example_id = example_id_of(dataset.id, run.id)
    files = list(attachment_links(page.server, run_store(conn, page.who.workspace_id), [run.key]).get(run.key, ()))
    request = {"id": example_id, "dataset_id": dataset.id, "source_run_id": run.id, "use_source_run_attachments": files}
    draft = ExampleWrite(example_id, source_run_id=run.id, origin="It cannot be added as it is")
    draft.inputs, draft.outputs = deepcopy((run.inputs, run.outputs if with_outputs else None))
    problem = None
    try:
        conform_examples(conn, dataset, [draft])
    except Invalid as error:
        problem = str(error)
    return Candidate(
        run, draft, request, problem, bool(examples.find_examples(conn, run.project.workspace_id, [example_id]))
    )


def _button(page: Page, run: Run | None = None, **_: Any) -> str:
    return page.fragment("datasets/add_button.html", run=run) if page.can("EDIT") else ""


SLOTS = {"run.actions": _button, "runs.selected": _button}
