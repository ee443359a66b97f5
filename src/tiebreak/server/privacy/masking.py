"""Where masking applies: examples made from runs, what queues show, and ingestion."""

import msgspec

from tiebreak.server.core.database import Transaction
from tiebreak.server.datasets.drafts import Draft
from tiebreak.server.datasets.events import ExamplesWriting
from tiebreak.server.datasets.examples import find_examples
from tiebreak.server.privacy import settings
from tiebreak.server.privacy.masker import Masker
from tiebreak.server.traces.masks import MaskWanted, RunsReviewing

_EXAMPLE_FIELDS = ("inputs", "outputs", "metadata")
_RUN_FIELDS = ("name", "inputs", "outputs", "error", "extra", "events", "serialized", "tags")


def mask_examples(tx: Transaction, event: ExamplesWriting) -> None:
    workspace_id = event.who.workspace_id
    drafts = {draft.id: draft for draft in event.drafts if draft.source_run_id}
    if not drafts or not settings.of_workspace(tx.conn, workspace_id).mask_examples:
        return
    for stored in find_examples(tx.conn, workspace_id, drafts):  # an edit may add nothing but the source run
        for name in _EXAMPLE_FIELDS if stored.source_run_id is None else ():
            if getattr(drafts[stored.id], name) is None:
                setattr(drafts[stored.id], name, getattr(stored, name))
    masker = settings.masker_for(tx.conn, workspace_id)
    for draft in drafts.values():
        mask_draft(masker, draft)


def mask_draft(masker: Masker, draft: Draft) -> None:
    for name in _EXAMPLE_FIELDS:
        setattr(draft, name, masker.value(getattr(draft, name)))
    files = draft.attachments.items()
    draft.attachments = {name: file._replace(data=masker.file(file.data, file.mime_type)) for name, file in files}


def mask_reviewed(tx: Transaction, event: RunsReviewing) -> None:
    if not event.runs or not settings.of_workspace(tx.conn, event.runs[0].project.workspace_id).mask_queues:
        return
    masker = settings.masker_for(tx.conn, event.runs[0].project.workspace_id)
    for place, run in enumerate(event.runs):
        if not run.project.is_experiment:
            masked = {name: masker.value(getattr(run, name)) for name in (*_RUN_FIELDS, "thread_id")}
            event.runs[place] = msgspec.structs.replace(run, **masked)


def choose_mask(tx: Transaction, event: MaskWanted) -> None:
    """What has no known project is masked if any project is."""
    project = event.project
    if project and settings.holds_evidence(project):
        return
    if (workspace := settings.if_ever_changed(tx.conn, event.workspace_id)) is None:
        return
    choices = settings.of_projects(tx.conn, event.workspace_id, **{"project_id": project.id} if project else {})
    candidates = [each.over(workspace) for each in choices.values()]
    if any(each.mask_traces for each in (candidates if project and candidates else [workspace, *candidates])):
        event.mask = settings.masker_for(tx.conn, event.workspace_id)
