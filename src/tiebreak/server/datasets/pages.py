"""The pages of datasets and examples.

Slots, each given `dataset`: `dataset.tabs` (also `tab`) and `example.below` (also `example`). `examples.adding` is
given the `drafts` made from runs. A later feature's tab extends datasets/frame.html, sets `tab`, and is rendered with
`dataset`.
"""

from copy import deepcopy
from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any
from uuid import UUID

import sqlalchemy as sa
from fastapi import Query, Response
from pydantic import BeforeValidator, Field

from tiebreak.server.access import EditorPage, Page, ReaderPage
from tiebreak.server.datasets import catalog, versions
from tiebreak.server.datasets.catalog import Dataset, get_dataset
from tiebreak.server.datasets.examples import attachments, reading
from tiebreak.server.datasets.examples.drafts import ExampleWrite, example_id_for_run
from tiebreak.server.datasets.examples.reading import StoredExample
from tiebreak.server.datasets.examples.selection import ExamplePager, ExampleSelection
from tiebreak.server.datasets.examples.validation import conform_examples
from tiebreak.server.datasets.exporting import is_chat
from tiebreak.server.errors import Invalid, NotFound
from tiebreak.server.traces import Run, RunQuery, attachment_links, run_store
from tiebreak.server.web.registry import SearchResult, page_router
from tiebreak.server.web.values import pretty

router = page_router()

RunIds = Annotated[
    list[UUID], BeforeValidator(lambda given: ",".join(given).split(",")), Field(max_length=200), Query()
]


@router.get("/datasets")
def list_datasets(page: ReaderPage, q: str = "") -> Response:
    paging = page.paging(["-modified_at", "name", "example_count"])
    with page.server.db.read() as conn:
        found = catalog.list_datasets(conn, page.who.workspace_id, name_contains=q)
        shown = paging.of(sorted(found, key=attrgetter(str(paging.sort)), reverse=paging.descending))
        summaries = catalog.summaries(conn, shown)
    return page.render("datasets/list.html", datasets=shown, summaries=summaries, total=len(found), paging=paging)


@router.get("/datasets/import")
def import_file(page: EditorPage, dataset: UUID | None = None) -> Response:
    with page.server.db.read() as conn:
        into = get_dataset(conn, page.who.workspace_id, dataset) if dataset else None
    return page.render("datasets/import.html", dataset=into)


@dataclass(frozen=True)
class RunToAdd:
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
        chosen = get_dataset(conn, workspace_id, dataset) if dataset else next(iter(choices), None)
        candidates = [_run_to_add(page, conn, chosen, run, reference) for run in found] if chosen else []
    return page.render("datasets/from_runs.html", runs=found, choices=choices, dataset=chosen, candidates=candidates)


def _run_to_add(page: Page, conn: sa.Connection, dataset: Dataset, run: Run, with_outputs: bool) -> RunToAdd:
    example_id = example_id_for_run(dataset.id, run.id)
    files = list(attachment_links(page.server, run_store(conn, page.who.workspace_id), [run.key]).get(run.key, ()))
    request = {"id": example_id, "dataset_id": dataset.id, "source_run_id": run.id, "use_source_run_attachments": files}
    draft = ExampleWrite(example_id, source_run_id=run.id, origin="It cannot be added as it is")
    draft.inputs, draft.outputs = deepcopy((run.inputs, run.outputs if with_outputs else None))
    problem = None
    try:
        conform_examples(conn, dataset, [draft])
    except Invalid as error:
        problem = str(error)
    is_added = bool(reading.find_examples(conn, page.who.workspace_id, [example_id]))
    return RunToAdd(run, draft, request, problem, is_added)


@router.get("/datasets/{dataset_id}")
def browse_examples(
    page: ReaderPage, dataset_id: UUID, as_of: str = "", split: str = "", q: str = "", filter: str = ""
) -> Response:
    paging, pager = page.paging(), page.server.service(ExamplePager)
    conditions = [each for each in (q.strip() and f"search({pretty(q)})", filter.strip()) if each]
    expression = f"and({', '.join(conditions)})" if len(conditions) > 1 else "".join(conditions)
    selection = ExampleSelection(splits=[split] if split else (), filter=expression or None)
    shown: list[StoredExample] = []
    version, splits, total, problem = None, {}, 0, None
    with page.server.db.read() as conn:
        dataset = get_dataset(conn, page.who.workspace_id, dataset_id)
        if dataset.latest_version:
            version = versions.read_version(conn, dataset, as_of or None)
            splits, total = reading.split_sizes(conn, dataset.id, version.as_of), version.example_count
            try:
                shown = pager.page(conn, dataset, version.as_of, selection, paging.offset, paging.limit)
                if split or expression:
                    total = len(pager.matching(conn, dataset, version.as_of, selection))
            except Invalid as error:
                problem = str(error)
        return page.render(
            "datasets/examples.html",
            dataset=dataset,
            version=version,
            recent=versions.list_versions(conn, dataset, limit=12),
            tags=versions.tags_of(conn, dataset.id),
            splits=splits,
            examples=shown,
            total=total,
            paging=paging,
            problem=problem,
            expression=expression,
            blank=_blank_example(dataset, shown),
            are_chats=all(map(is_chat, shown)),
        )


def _blank_example(dataset: Dataset, shown: list[StoredExample]) -> dict[str, Any]:
    """The fields that a new example probably has."""
    blank = {}
    for section, schema in (("inputs", dataset.inputs_schema), ("outputs", dataset.outputs_schema)):
        keys = (schema or {}).get("properties") or (getattr(shown[0], section) if shown else None)
        blank[section] = dict.fromkeys(keys, "") if keys else None
    return blank


@router.get("/datasets/{dataset_id}/versions")
def list_versions(page: ReaderPage, dataset_id: UUID) -> Response:
    paging = page.paging()
    with page.server.db.read() as conn:
        dataset = get_dataset(conn, page.who.workspace_id, dataset_id)
        found = versions.list_versions(conn, dataset, offset=paging.offset, limit=paging.limit + 1)
        tags = versions.tags_of(conn, dataset.id)
    return page.render("datasets/versions.html", dataset=dataset, versions=found, tags=tags, paging=paging)


@router.get("/datasets/{dataset_id}/changes")
def diff_versions(page: ReaderPage, dataset_id: UUID, old: str = "", new: str = "", show: str = "") -> Response:
    """Without `old`, shows what the version `new` changed."""
    paging = page.paging(limit=20)
    with page.server.db.read() as conn:
        dataset = get_dataset(conn, page.who.workspace_id, dataset_id)
        after, *earlier = versions.list_versions(
            conn, dataset, until=versions.require_dataset_version(conn, dataset, new or None), limit=2
        )
        before = versions.read_version(conn, dataset, old) if old else next(iter(earlier), None)
        diff = vars(reading.diff_versions(conn, dataset.id, before.as_of if before else None, after.as_of))
        ids = diff.get(show, diff["modified"] + diff["removed"] + diff["added"])
        sides = [
            {each.id: each for each in reading.examples_at(conn, dataset.id, side.as_of, paging.of(ids))}
            if side
            else {}
            for side in (before, after)
        ]
        choices = versions.list_versions(conn, dataset)
    return page.render(
        "datasets/changes.html",
        dataset=dataset,
        before=before,
        after=after,
        choices=choices + [side for side in (after, before) if side and side not in choices],
        diff=diff,
        pairs=[(sides[0].get(key), sides[1].get(key)) for key in paging.of(ids)],
        total=len(ids),
        paging=paging,
    )


@router.get("/datasets/{dataset_id}/settings")
def show_settings(page: ReaderPage, dataset_id: UUID) -> Response:
    with page.server.db.read() as conn:
        return page.render("datasets/settings.html", dataset=get_dataset(conn, page.who.workspace_id, dataset_id))


@router.get("/datasets/{dataset_id}/e/{example_id}")
def show_example(page: ReaderPage, dataset_id: UUID, example_id: UUID, as_of: str = "") -> Response:
    """An example that has since been deleted is shown as it last was."""
    with page.server.db.read() as conn:
        dataset = get_dataset(conn, page.who.workspace_id, dataset_id)
        version = versions.dataset_version_at(conn, dataset, as_of or None)
        edits = reading.edits_of(conn, dataset, example_id)
        edit = next((each for each in edits if version and each.as_of <= version), edits[-1])
        (example,) = reading.examples_at(conn, dataset.id, edit.as_of, [example_id])
        around = reading.neighbours(conn, example, version)
    files = attachments.example_attachment_links(page.server, example)
    return page.render(
        "datasets/example.html",
        attachments=files,
        dataset=dataset,
        example=example,
        edits=edits,
        edit=edit,
        around=around,
    )


def search_datasets(page: Page, text: str) -> list[SearchResult]:
    with page.server.db.read() as conn:
        found = catalog.list_datasets(conn, page.who.workspace_id, name_contains=text)
    return [SearchResult(dataset.name, page.url("datasets", dataset.id), "Dataset") for dataset in found[:8]]


def add_to_dataset_button(page: Page, run: Run | None = None, **_: Any) -> str:
    return page.fragment("datasets/add_button.html", run=run) if page.can("EDIT") else ""
