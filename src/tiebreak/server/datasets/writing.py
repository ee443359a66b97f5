"""Adding and editing examples. One call is one version, or none if it changes nothing."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import Any, NamedTuple
from uuid import UUID

import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.server.access.roles import Principal
from tiebreak.server.core import bulk, clock
from tiebreak.server.core.bodies import storable_json
from tiebreak.server.core.columns import escape_text
from tiebreak.server.core.database import Transaction
from tiebreak.server.core.errors import Conflict
from tiebreak.server.datasets import examples, versions
from tiebreak.server.datasets.catalog import Dataset, lock_dataset
from tiebreak.server.datasets.conformance import conform
from tiebreak.server.datasets.drafts import BASE_SPLIT, Attachment, Draft
from tiebreak.server.datasets.events import ExamplesWriting
from tiebreak.server.datasets.examples import Example, revisions
from tiebreak.server.datasets.tables import FOREVER, example_attachments, example_bodies, example_revisions


class Mode(Enum):
    CREATE = auto()
    """An ID that exists is a conflict, unless the example is the same: the SDKs repeat requests."""
    UPDATE = auto()
    UPSERT = auto()


@dataclass(frozen=True)
class Written:
    as_of: datetime | None
    """The version that holds the result."""
    added: int = 0
    modified: int = 0
    unchanged: int = 0


class _Body(NamedTuple):
    metadata: bytes
    attachments: bytes | None
    inputs: bytes
    outputs: bytes | None


class _Change(NamedTuple):
    draft: Draft
    position: int
    body: _Body
    digest: bytes
    splits: Sequence[str]
    replaces: Example | None


def write_examples(
    tx: Transaction, who: Principal, dataset_id: UUID, drafts: Sequence[Draft], mode: Mode = Mode.CREATE
) -> Written:
    """Store all of the drafts or, if one is refused, none."""
    dataset = lock_dataset(tx, who.workspace_id, dataset_id)
    positions = _known_positions(tx.conn, dataset, drafts)
    stored = {example.id: example for example in examples.find_examples(tx.conn, who.workspace_id, positions)}
    for draft in drafts:
        draft.settle_splits()
        if draft.id in stored:
            draft.source_run_id = draft.source_run_id or stored[draft.id].source_run_id
        elif mode is Mode.UPDATE:
            raise examples.example_not_found(draft.id)
        elif draft.inputs is None:
            draft.inputs = {}
    conform(tx.conn, dataset, drafts)
    tx.emit(ExamplesWriting(who, dataset.id, dataset.name, drafts))

    last = tx.conn.scalar(sa.select(sa.func.max(revisions.position)).filter_by(dataset_id=dataset.id)) or 0
    changes = []
    for draft in drafts:
        if draft.id not in positions:
            positions[draft.id] = last = last + 1
        if change := _change(draft, positions[draft.id], stored.get(draft.id)):
            if change.replaces and mode is Mode.CREATE:
                raise Conflict(f"The example {draft.id} already exists, with other content. Update it instead.")
            changes.append(change)
    if not changes:
        return Written(dataset.latest_version, unchanged=len(drafts))
    modified = sum(change.replaces is not None for change in changes)
    as_of = versions.add_version(tx, who, dataset, added=len(changes) - modified, modified=modified)
    _store(tx.conn, dataset, changes, as_of)
    return Written(as_of, len(changes) - modified, modified, len(drafts) - len(changes))


def end_revisions(conn: sa.Connection, replaced: Sequence[Example], as_of: datetime) -> None:
    if keys := [example.revision_key for example in replaced]:
        conn.execute(example_revisions.update().where(bulk.among(revisions.key, keys)).values(valid_until=as_of))


def refuse_repeats(drafts: Sequence[Draft]) -> None:
    by_id: dict[UUID, Draft] = {}
    for draft in drafts:
        if (first := by_id.setdefault(draft.id, draft)) is not draft:
            raise draft.invalid(f"its ID repeats that of {(first.origin or 'an earlier example').lower()}.")


def _known_positions(conn: sa.Connection, dataset: Dataset, drafts: Sequence[Draft]) -> dict[UUID, int]:
    refuse_repeats(drafts)
    homes = examples.homes_of(conn, dataset.workspace_id, (draft.id for draft in drafts))
    for example_id, (dataset_id, _) in homes.items():
        if dataset_id != dataset.id:
            raise Conflict(f"The example {example_id} belongs to another dataset, {dataset_id}.")
    return {example_id: position for example_id, (_, position) in homes.items()}


def _change(draft: Draft, position: int, old: Example | None) -> _Change | None:
    inputs, outputs, metadata, splits = draft.inputs, draft.outputs, draft.metadata, draft.splits or [BASE_SPLIT]
    if old:
        inputs = old.inputs if inputs is None else inputs
        outputs = old.outputs if outputs is None else outputs
        metadata = old.metadata if metadata is None else metadata
        splits = draft.splits or list(old.splits)
    attachments = _attachments(draft, old.attachments if old else {})
    body = _Body(
        storable_json(metadata or {}, "An example's metadata"),
        jsoncodec.dumps(attachments) if attachments else None,
        storable_json(inputs, "An example's input"),
        None if outputs is None else storable_json(outputs, "An example's output"),
    )
    digest = hashlib.sha256(b"\n".join([part or b"" for part in body])).digest()[:16]
    if old and (old.digest, set(old.splits), old.source_run_id) == (digest.hex(), set(splits), draft.source_run_id):
        return None
    return _Change(draft, position, body, digest, splits, old)


def _attachments(draft: Draft, stored: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    if draft.kept_attachments is None and not draft.attachments:
        return stored
    kept = dict(stored) if draft.kept_attachments is None else {}
    for name, old_name in (draft.kept_attachments or {}).items():
        if not (found := stored.get(old_name) or stored.get(name)):  # a repeated request finds it renamed
            raise draft.invalid(f"there is no attachment named {old_name!r} to keep or rename.")
        kept[name] = found
    for name, file in draft.attachments.items():
        kept[name] = {"mime_type": file.mime_type, "size": len(file.data), "digest": file_digest(file)}
    return dict(sorted(kept.items()))


def file_digest(file: Attachment) -> str:
    return hashlib.sha256(jsoncodec.dumps(file.mime_type) + file.data).hexdigest()


def _store(conn: sa.Connection, dataset: Dataset, changes: Sequence[_Change], as_of: datetime) -> None:
    end_revisions(conn, [change.replaces for change in changes if change.replaces], as_of)
    dataset_id, workspace_id = dataset.id.bytes, dataset.workspace_id.bytes
    now, forever = clock.to_micros(as_of), clock.to_micros(FOREVER)
    new_revisions, new_bodies, new_files = [], [], []  # in the tables' column order
    keys = bulk.reserve_keys(conn, example_revisions, len(changes))
    for key, (draft, position, body, digest, splits, old) in zip(keys, changes, strict=True):
        body_key = old.body_key if old and old.digest == digest.hex() else key
        if body_key == key:
            new_bodies.append((key, workspace_id, *body))
        for file in draft.attachments.values():
            described = (file_digest(file), workspace_id, escape_text(file.mime_type))
            new_files.append((dataset_id, position, *described, file.data))
        identity = (key, workspace_id, draft.id.bytes, dataset_id, position, now, forever)
        created_at = old.created_at if old else draft.created_at
        origin = (draft.source_run_id and draft.source_run_id.bytes, clock.to_micros(created_at) if created_at else now)
        new_revisions.append((*identity, jsoncodec.dumps(splits), digest, body_key, *origin))
    try:
        bulk.insert_rows(conn, example_revisions, new_revisions)
    except sa.exc.IntegrityError as error:
        raise Conflict("One of these example IDs has just been added to another dataset.") from error
    bulk.insert_rows(conn, example_bodies, new_bodies)
    bulk.insert_rows(conn, example_attachments, new_files, skip_known=True)
