"""Stores runs: `prepare` does the heavy work outside any transaction, and `store` writes inside the caller's."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import Any
from uuid import UUID

import msgspec

from tiebreak import jsoncodec
from tiebreak.gate.messages import HELD_OUT_PROJECT
from tiebreak.llm import reported_usage
from tiebreak.llm.prices import price_for
from tiebreak.server.access import restrictions
from tiebreak.server.access.roles import PERMISSIONS, Permission, Principal, Role
from tiebreak.server.core import bulk, clock
from tiebreak.server.core.database import Database, Transaction
from tiebreak.server.core.errors import ApiError, Forbidden, Invalid
from tiebreak.server.traces import deletion, masks, prices, rows, search, trees
from tiebreak.server.traces.attachments import Attachment, remove_attachments, save_attachments
from tiebreak.server.traces.projects import Project, create_project, find_project, get_project, list_projects
from tiebreak.server.traces.rejections import Rejection
from tiebreak.server.traces.rows import Packed, Row
from tiebreak.server.traces.tables import labels, projects, run_bodies, run_labels, runs
from tiebreak.server.traces.writes import RunWrite, merge, read_run


@dataclass(frozen=True)
class RunsStored:
    """One for each batch that changed anything. Read the runs with `RunQuery(keys=...)`."""

    who: Principal
    keys: Sequence[int]
    finished: dict[UUID, list[int]]
    """By project ID, the runs that have an end for the first time. Each run appears here once in its life."""


class Draft(msgspec.Struct):
    """All that one batch says about one run, and how to store that if the run turns out to be new."""

    writes: list[RunWrite]
    files: Sequence[Attachment]
    run: RunWrite
    packed: Packed
    masked: "tuple[object, Draft] | None" = None
    """The terms of the mask that `mask_ahead` expected, and what that made of this draft."""


@dataclass
class Prepared:
    drafts: list[Draft] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)


def prepare(posts: Iterable[Any] = (), patches: Iterable[Any] = ()) -> Prepared:
    """Take runs as the SDKs send them. IDs and times may also be `UUID` and `datetime` objects."""
    writes, rejected = [], []
    for kind, items in (("post", posts), ("patch", patches)):
        for sent in items:
            try:
                writes.append(read_run(sent, is_patch=kind == "patch"))
            except Invalid as error:
                rejected.append(Rejection(f"{kind}.{reported_usage.dig(sent, 'id')}", error, _as_json(sent)))
    return prepare_writes(writes, rejected)


def prepare_writes(
    writes: Iterable[RunWrite], rejected: list[Rejection], files: dict[bytes, list[Attachment]] | None = None
) -> Prepared:
    files = files or {}
    by_run: dict[bytes, list[RunWrite]] = defaultdict(list)
    for write in writes:
        by_run[write.id].append(write)
    for run_id in files.keys() - by_run.keys():
        by_run[run_id].append(RunWrite(run_id, {}, is_patch=True))
    prepared = Prepared(rejected=rejected)
    for run_id, its_writes in by_run.items():
        run = reduce(merge, its_writes)
        if run.project == HELD_OUT_PROJECT:
            continue
        try:
            prepared.drafts.append(Draft(its_writes, files.get(run_id, ()), run, rows.pack(run)))
        except Invalid as error:
            rejected.append(_rejection(run, error))
    return prepared


def mask_ahead(db: Database, workspace_id: UUID, prepared: Prepared) -> None:
    """Do the masking before the write lock is taken. `store` still decides, and masks again if the settings changed."""
    with db.read() as conn:
        chosen = {}
        if masks.mask_for(conn, workspace_id, None) is None:
            return
        for target in {draft.run.project for draft in prepared.drafts}:
            ids, name = ([target], None) if isinstance(target, UUID) else (None, target)
            found = list_projects(conn, workspace_id, ids=ids, name=name) if target else []
            chosen[target] = masks.mask_for(conn, workspace_id, found[0] if found else None)
    for draft in prepared.drafts:
        if mask := chosen[draft.run.project]:
            with suppress(Invalid):  # `store` meets it again, and rejects just that run
                draft.masked = mask.terms, _with_mask(draft, mask)


def _with_mask(draft: Draft, mask: masks.Mask) -> Draft:
    writes = [mask.run(write) for write in draft.writes]
    files = [file._replace(data=mask.file(file.data, file.mime_type)) for file in draft.files]
    run = reduce(merge, writes)
    return Draft(writes, files, run, rows.pack(run))


def store(tx: Transaction, who: Principal, prepared: Prepared) -> list[Rejection]:
    """Store every good run, whatever has or has not arrived before, and return why each of the others was refused."""
    rejected = list(prepared.rejected)
    if not prepared.drafts:
        return rejected
    rows.lock_runs(tx, who.workspace_id)
    batch = _Batch(tx, who, [draft.run.id for draft in prepared.drafts])
    for draft in prepared.drafts:
        try:
            batch.add(draft)
        except ApiError as error:
            rejected.append(_rejection(draft.run, error))
    batch.write()
    return rejected


def store_all(tx: Transaction, who: Principal, prepared: Prepared) -> None:
    """Like `store`, but raise the first refusal, so that the caller's transaction stores all or nothing."""
    for rejection in store(tx, who, prepared):
        raise rejection.error


class _Batch:
    def __init__(self, tx: Transaction, who: Principal, run_ids: list[bytes]) -> None:
        self._tx, self._conn, self._who = tx, tx.conn, who
        self._workspace, self._role = who.workspace_id.bytes, who.role.value
        self._credential = who.credential_id.bytes if who.credential_id else None
        self._now = clock.to_micros(clock.now())
        self._own_prices = prices.own_prices(tx.conn, who.workspace_id)
        self._projects: dict[UUID | str | int, Project] = {}
        found = map(Row.from_columns, bulk.rows_where(tx.conn, runs.c.id, run_ids))
        self._stored = {row.id: row for row in found if row.workspace_id == self._workspace}
        stored_keys = [row.key for row in self._stored.values()]
        self._bodies = {key: rest for key, *rest in bulk.rows_where(tx.conn, run_bodies.c.run_key, stored_keys)}
        self._fresh_keys = iter(bulk.reserve_keys(tx.conn, runs, len(run_ids) - len(self._stored)))
        self._masks: dict[int | None, masks.Mask | None] = {}
        self._written: list[Packed] = []
        self._replaced: list[deletion.StoredRun] = []
        self._files: list[tuple[Row, Sequence[Attachment]]] = []
        self._finished: dict[UUID, list[int]] = defaultdict(list)

    def add(self, draft: Draft) -> None:
        old = self._stored.get(draft.run.id)
        was_shown = old is not None and old.project_key is not None
        target = old.project_key if old and was_shown else draft.run.project
        project = None if target is None else self._project(target)
        draft = self._masked(draft, project)
        run, packed = draft.run, draft.packed
        if old:
            error, body = self._bodies[old.key]
            known = rows.unpack(old, error, body)
            known.project = project.id if project else None
            # A patch that an application key left waiting must not become part of an experiment.
            planted = not was_shown and project and project.is_experiment and not _by_editors_only(old)
            if not planted:
                run = reduce(merge, draft.writes, known)
                if _content(run) == _content(known) and (was_shown or not run.is_whole) and not draft.files:
                    return
                packed = rows.pack(run)
            else:
                remove_attachments(self._conn, [old.key])
            self._replaced.append(deletion.StoredRun(old.key, old.project_key, old.start_time, known))
        row = msgspec.structs.replace(
            packed.row,
            key=old.key if old else next(self._fresh_keys),
            workspace_id=self._workspace,
            project_key=project.key if project and run.is_whole else None,
            written_at=max(self._now, old.written_at + 1) if old else self._now,
            writer_role=self._role,
            writer_credential_id=self._credential,
        )
        if old and not planted:
            row.writer_role, row.writer_credential_id = old.writer_role, old.writer_credential_id
            row.altered = bool(old.altered) or rows.alters(self._who, old.writer_role)
            rows.keep_inherited(row, old, known)
        if self._own_prices and packed.call and (price := price_for(packed.call.model, self._own_prices)):
            row.own = row.total = reported_usage.with_cost(row.own, price.cost(packed.call.tokens))
        self._written.append(Packed(row, *packed[1:]))
        if draft.files:
            self._files.append((row, draft.files))
        had_ended = old is not None and was_shown and old.end_time is not None
        if project and row.project_key and row.end_time is not None and not had_ended:
            self._finished[project.id].append(row.key)

    def write(self) -> None:
        if not self._written:
            return
        conn, workspace_id = self._conn, self._who.workspace_id
        arrived = {each.row.id: each.row for each in self._written}
        replaced = {run_id: row for run_id, row in self._stored.items() if run_id in arrived}
        relatives = trees.settle(conn, self._workspace, arrived, replaced)
        deletion.remove_rows(conn, workspace_id, self._replaced)
        if relatives:
            conn.execute(runs.delete().where(bulk.among(runs.c.key, [row.key for row in relatives])))
        bulk.insert_rows(conn, runs, [row.columns() for row in (*arrived.values(), *relatives)])
        bulk.insert_rows(conn, run_bodies, [(each.row.key, each.error, each.body) for each in self._written])
        shown = [(each.row, each.labels) for each in self._written if each.row.project_key is not None]
        distinct = {(row.project_key, label) for row, its_labels in shown for label in its_labels}
        bulk.insert_rows(conn, labels, [(project_key, *label) for project_key, label in distinct], skip_known=True)
        carried = [(row.project_key, each.digest, row.start_time, row.key) for row, its in shown for each in its]
        bulk.insert_rows(conn, run_labels, carried)
        search.index_later(self._tx, workspace_id, [row for row, _ in shown])
        for row, files in self._files:
            save_attachments(self._tx, workspace_id, row.key, files)
        if shown:
            self._tx.emit(RunsStored(self._who, [row.key for row, _ in shown], dict(self._finished)))

    def _masked(self, draft: Draft, project: Project | None) -> Draft:
        if (key := project.key if project else None) not in self._masks:
            self._masks[key] = masks.mask_for(self._conn, self._who.workspace_id, project)
        if (mask := self._masks[key]) is None:
            return draft
        return draft.masked[1] if draft.masked and draft.masked[0] == mask.terms else _with_mask(draft, mask)

    def _project(self, target: UUID | str | int) -> Project:
        if target not in self._projects:
            workspace_id = self._who.workspace_id
            if isinstance(target, int):
                project = Project(*self._conn.execute(projects.select().filter_by(key=target)).one())
            elif isinstance(target, UUID):
                project = get_project(self._conn, workspace_id, target)
            else:
                with restrictions.lifted():  # some projects take runs from those who may not read them
                    found = find_project(self._conn, workspace_id, target)
                project = found or create_project(self._tx, self._who, target)
            if project.is_hidden:
                raise restrictions.refusal("project", project.name)
            if project.is_experiment and not self._who.can(Permission.EDIT):
                raise Forbidden(f"The role {self._who.role} may not write runs in the experiment {project.name!r}.")
            self._projects[target] = project
        return self._projects[target]


def _by_editors_only(row: Row) -> bool:
    return Permission.EDIT in PERMISSIONS[Role(row.writer_role)] and not row.altered


def _content(run: RunWrite) -> tuple[Any, ...]:
    # As text, since Python holds 1, 1.0 and True to be equal.
    body = jsoncodec.dumps([run.body[name] for name in sorted(run.body)])
    return body, msgspec.structs.astuple(msgspec.structs.replace(run, body={}, is_patch=False))


def _rejection(run: RunWrite, error: ApiError) -> Rejection:
    sent: dict[str, Any] = {"name": run.name, "run_type": run.run_type, "error": run.error}
    sent["session_id" if isinstance(run.project, UUID) else "session_name"] = run.project
    for name in ("id", "trace_id", "parent_run_id", "reference_example_id"):
        sent[name] = (raw := getattr(run, name)) and UUID(bytes=raw)
    for name in ("start_time", "end_time"):
        sent[name] = (micros := getattr(run, name)) and clock.from_micros(micros)
    return Rejection(f"run.{sent['id']}", error, _as_json(sent | run.body))


def _as_json(sent: Any) -> bytes:
    try:
        return jsoncodec.dumps(sent)
    except RecursionError:
        return b""
