"""Erasing a user or a thread from everything that came from their traces."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated, Any, Self
from uuid import UUID

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field, model_validator

from tiebreak import jsoncodec
from tiebreak.server.access import audit
from tiebreak.server.access.roles import Permission, Principal
from tiebreak.server.core import scrubbing
from tiebreak.server.core.bulk import in_batches
from tiebreak.server.core.context import Server
from tiebreak.server.core.database import Database, Transaction
from tiebreak.server.core.delivery.tables import deliveries
from tiebreak.server.core.errors import Busy
from tiebreak.server.core.http import Name
from tiebreak.server.datasets.removal import delete_examples
from tiebreak.server.evaluators.actions import RULE_MATCHED
from tiebreak.server.privacy import lessons, purging, settings, subjects
from tiebreak.server.traces import deletion, rows
from tiebreak.server.traces.projects import Project, list_projects
from tiebreak.server.traces.tables import rejected_items, run_bodies, runs

_AT_ONCE = 200
_UUID = re.compile(rb"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")

Identifier = Annotated[str, Field(min_length=1, max_length=1000)]


class ErasureRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: Identifier | None = None
    thread: Identifier | None = None
    metadata_key: Name | None = None
    """Where the application records it, if not under one of the usual keys."""
    dry_run: bool = False

    @model_validator(mode="after")
    def _name_one(self) -> Self:
        if (self.user is None) == (self.thread is None):
            raise ValueError("needs either a user or a thread")
        return self


@dataclass
class _Findings:
    traces: dict[int, set[UUID]] = field(default_factory=lambda: defaultdict(set))
    """By project key."""
    run_ids: set[UUID] = field(default_factory=set)
    early_patches: set[int] = field(default_factory=set)
    examples: list[UUID] = field(default_factory=list)
    taught: set[str] = field(default_factory=set)
    rejected: list[int] = field(default_factory=list)
    deliveries: list[UUID] = field(default_factory=list)


def erase(server: Server, who: Principal, asked: ErasureRequest) -> dict[str, Any]:
    """Work in short transactions, traces last: after a crash the same request finds whatever is left."""
    who.require(Permission.ADMINISTER)
    db, value = server.db, asked.user or asked.thread or ""
    usual = subjects.USER_KEYS if asked.user else rows.THREAD_KEYS
    keys = [asked.metadata_key] if asked.metadata_key else usual
    with db.read() as conn:
        projects = {project.key: project for project in list_projects(conn, who.workspace_id)}
        # Masking at ingestion stores a tagged placeholder in its place.
        spellings = {value, settings.masker_for(conn, who.workspace_id).text(value, keys[0], tagged=True)}
        found = _find(conn, who.workspace_id, projects, subjects.digests_for(keys, spellings), spellings)
    counts = {
        "traces": sum(map(len, found.traces.values())),
        "runs": len(found.run_ids),
        "examples": len(found.examples),
        "worked_examples": len(found.taught),
        "rejected_items": len(found.rejected),
    }
    if asked.dry_run:
        return counts | {"dry_run": True, "file_rewritten": False}
    with db.write() as tx:
        audit.record(tx, who, "privacy.erase", "user" if asked.user else "thread", keys=keys, **counts)
        _remove_strays(tx, who.workspace_id, found)
        purging.unteach(tx, who, found.taught)
        if asked.thread and not asked.metadata_key:
            purging.forget_threads(tx, who.workspace_id, None, spellings)
    for examples in in_batches(found.examples, _AT_ONCE):
        with db.write() as tx:
            delete_examples(tx, who, examples, purge=True)
    for key, trace_ids in found.traces.items():
        for traces in in_batches(list(trace_ids), _AT_ONCE):
            with db.write() as tx:
                _erase_traces(tx, who, projects[key], traces)
    return counts | {"dry_run": False, "file_rewritten": _scrub(db, who.workspace_id)}


def _scrub(db: Database, workspace_id: UUID) -> bool:
    try:
        return scrubbing.scrub(db)
    except Busy:
        with db.write() as tx:
            scrubbing.scrub_later(tx, workspace_id, timedelta())
        return False


def _erase_traces(tx: Transaction, who: Principal, project: Project, trace_ids: Sequence[UUID]) -> None:
    if settings.holds_evidence(project):
        purging.blank_traces(tx, who.workspace_id, trace_ids)
        return
    run_ids = [UUID(bytes=row.id) for row in deletion.rows_of_traces(tx.conn, who.workspace_id, trace_ids)]
    purging.blank_traces(tx, who.workspace_id, purging.assessments_of(tx.conn, who.workspace_id, run_ids))
    purging.remove_traces(tx, who, project, trace_ids)


def _remove_strays(tx: Transaction, workspace_id: UUID, found: _Findings) -> None:
    rows.lock_runs(tx, workspace_id)
    still_early = [row for row in _early_patches(tx.conn, workspace_id) if row.key in found.early_patches]
    deletion.remove_runs(tx.conn, workspace_id, still_early)
    for some in in_batches(found.rejected):
        tx.conn.execute(rejected_items.delete().where(rejected_items.c.id.in_(some)))
    for ids in in_batches(found.deliveries):
        tx.conn.execute(deliveries.delete().where(deliveries.c.id.in_(ids)))


def _find(
    conn: sa.Connection, workspace_id: UUID, projects: Collection[int], digests: set[int], spellings: set[str]
) -> _Findings:
    found = _Findings()
    trace_ids = subjects.traces_labelled(conn, projects, digests)
    for row in deletion.rows_of_traces(conn, workspace_id, trace_ids):
        found.run_ids.add(UUID(bytes=row.id))
        if row.project_key is not None:
            found.traces[row.project_key].add(UUID(bytes=row.trace_id))
    for row in _early_patches(conn, workspace_id):
        body = rows.read_body(conn.execute(sa.select(run_bodies.c.body).filter_by(run_key=row.key)).scalar_one())
        if UUID(bytes=row.id) in found.run_ids or subjects.carries(body.get("extra", {}).get("metadata"), digests):
            found.early_patches.add(row.key)
            found.run_ids.add(UUID(bytes=row.id))
    found.examples = subjects.examples_of(conn, workspace_id, digests, found.run_ids | trace_ids)
    found.taught = lessons.turns_of(conn, workspace_id, digests | lessons.marks_of([*found.run_ids, *found.examples]))
    found.rejected = list(_rejected(conn, workspace_id, spellings, found.run_ids | trace_ids))
    found.deliveries = list(_deliveries(conn, workspace_id, {*found.run_ids, *found.examples}))
    return found


def _early_patches(conn: sa.Connection, workspace_id: UUID) -> list[rows.Row]:
    keys = sa.select(runs.c.key).filter_by(project_key=None, workspace_id=workspace_id)
    return deletion.rows_by_key(conn, conn.scalars(keys).all())


def _rejected(conn: sa.Connection, workspace_id: UUID, spellings: set[str], ids: set[UUID]) -> Iterator[int]:
    """These could not be parsed, so they are searched as bytes for the value or one of its runs' IDs."""
    forms = {form for text in spellings for form in (text.encode(errors="replace"), jsoncodec.dumps(text)[1:-1])}
    mention = re.compile(rb"(?<![\w.:-])(?:%b)(?![\w-])|: ?(?:%b)[,}]" % ((b"|".join(map(re.escape, forms)),) * 2))
    query = sa.select(*rejected_items.c["id", "item", "payload"]).filter_by(workspace_id=workspace_id)
    for item_id, item, payload in conn.execute(query.execution_options(yield_per=20)):
        text = b"%b %b" % (item.encode(errors="replace"), payload)
        if mention.search(text) or _names_any(text, ids):
            yield item_id


def _deliveries(conn: sa.Connection, workspace_id: UUID, ids: set[UUID]) -> Iterator[UUID]:
    """A rule's webhook carries whole runs, and the log of deliveries keeps what it sent."""
    query = sa.select(deliveries.c.id, sa.type_coerce(deliveries.c.payload, sa.LargeBinary))
    query = query.filter_by(workspace_id=workspace_id, event=RULE_MATCHED.name).execution_options(yield_per=20)
    return (delivery_id for delivery_id, payload in conn.execute(query) if _names_any(payload, ids))


def _names_any(text: bytes, ids: set[UUID]) -> bool:
    return any(UUID(each.decode()) in ids for each in _UUID.findall(text))
