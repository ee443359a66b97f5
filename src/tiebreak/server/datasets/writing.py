"""Adding and editing examples. One call is one version, or none if it changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from itertools import starmap
from uuid import UUID

import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.server import clock
from tiebreak.server.access import Principal
from tiebreak.server.datasets import versions
from tiebreak.server.datasets.catalog import Dataset, lock_dataset
from tiebreak.server.datasets.drafts import ExampleWrite
from tiebreak.server.datasets.events import MASK_EXAMPLES, ExamplesWriting
from tiebreak.server.datasets.examples import FOREVER_MICROS, StoredExample, revisions
from tiebreak.server.datasets.planning import Change, Plan, WriteMode, plan_write
from tiebreak.server.datasets.tables import example_attachments, example_bodies, example_revisions
from tiebreak.server.db import bulk
from tiebreak.server.db.columns import escape_text
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Conflict

_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class ExamplesWritten:
    as_of: datetime | None
    """The version that holds the result."""
    added: int = 0
    modified: int = 0
    unchanged: int = 0


def write_examples(
    tx: Transaction,
    who: Principal,
    dataset_id: UUID,
    drafts: Sequence[ExampleWrite],
    mode: WriteMode = WriteMode.CREATE,
    early: Plan | None = None,
) -> ExamplesWritten:
    """Store all of the drafts or, if one is refused, none. `early` is their plan, if made before the transaction."""
    return carry_out(tx, who, dataset_id, partial(plan_write, given=drafts, mode=mode), early)


def carry_out(
    tx: Transaction,
    who: Principal,
    dataset_id: UUID,
    make_plan: Callable[[sa.Connection, Dataset], Plan],
    early: Plan | None,
) -> ExamplesWritten:
    """Follow the early plan if it still holds, or else a new one."""
    dataset = lock_dataset(tx, who.workspace_id, dataset_id)
    plan = early if early and early.holds(tx.conn, dataset) else make_plan(tx.conn, dataset)
    drafts = [change.draft for change in plan.changes]
    tx.emit(ExamplesWriting(who, dataset.id, dataset.name, drafts))
    masked = zip(plan.changes, tx.db.provider(MASK_EXAMPLES)(tx.conn, dataset.workspace_id, drafts), strict=True)
    changes = [change for change in starmap(Change.with_draft, masked) if change.is_needed]
    replaced = [change.replaces for change in changes if change.replaces]
    if replaced and plan.mode is WriteMode.CREATE:
        raise Conflict(f"The example {replaced[0].id} already exists, with other content. Update it instead.")
    added, unchanged = len(changes) - len(replaced), len(plan.untouched) + len(plan.changes) - len(changes)
    if not changes:
        return ExamplesWritten(dataset.latest_version, unchanged=unchanged)
    as_of = versions.add_version(tx, who, dataset, added=added, modified=len(replaced))
    end_revisions(tx.conn, replaced, as_of)
    for start in range(0, len(changes), _ROWS_AT_ONCE):
        _store(tx.conn, dataset, changes[start : start + _ROWS_AT_ONCE], as_of)
    return ExamplesWritten(as_of, added, len(replaced), unchanged)


def end_revisions(conn: sa.Connection, replaced: Sequence[StoredExample], as_of: datetime) -> None:
    if keys := [example.revision_key for example in replaced]:
        conn.execute(example_revisions.update().where(bulk.among(revisions.key, keys)).values(valid_until=as_of))


def _store(conn: sa.Connection, dataset: Dataset, changes: Sequence[Change], as_of: datetime) -> None:
    dataset_id, workspace_id, now = dataset.id.bytes, dataset.workspace_id.bytes, clock.to_micros(as_of)
    last = conn.scalar(sa.select(sa.func.max(revisions.position)).filter_by(dataset_id=dataset.id)) or 0
    new_revisions, new_bodies, new_files = [], [], []  # in the tables' column order
    encode_splits = cache(jsoncodec.dumps)
    for key, change in zip(bulk.reserve_keys(conn, example_revisions, len(changes)), changes, strict=True):
        draft, old = change.draft, change.replaces
        if (position := change.position) is None:
            position = last = last + 1
        body_key = old.body_key if old and change.keeps_body else key
        if body_key == key:
            new_bodies.append((key, workspace_id, *change.body))
        for file in draft.attachments.values():
            new_files.append(
                (dataset_id, position, file.digest(), workspace_id, escape_text(file.mime_type), file.data)
            )
        origin = (draft.source_run_id and draft.source_run_id.bytes, draft.imported_as and draft.imported_as.bytes)
        identity = (key, workspace_id, draft.id.bytes, dataset_id, position, now, FOREVER_MICROS)
        created_at = now if change.created_at is None else change.created_at
        new_revisions.append((*identity, encode_splits(change.splits), change.digest, body_key, *origin, created_at))
    try:
        bulk.insert_rows(conn, example_revisions, new_revisions)
    except sa.exc.IntegrityError as error:
        raise Conflict("One of these example IDs has just been added to another dataset.") from error
    bulk.insert_rows(conn, example_bodies, new_bodies)
    bulk.insert_rows(conn, example_attachments, new_files, skip_known=True)
