"""Adding a file's examples to a dataset, so that importing the same file again changes nothing."""

from collections import Counter, defaultdict, deque
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID, uuid5

import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.files.mapping import FileExample, FileExamples
from tiebreak.server.access.roles import Principal
from tiebreak.server.core.bodies import storable_json
from tiebreak.server.core.database import Database, Transaction
from tiebreak.server.datasets import examples, lifecycle
from tiebreak.server.datasets.catalog import Dataset, find_dataset
from tiebreak.server.datasets.drafts import Draft, tidy_splits
from tiebreak.server.datasets.examples import Example
from tiebreak.server.datasets.planning import Mode, Plan, plan_write, refuse_repeats
from tiebreak.server.datasets.writing import Written, carry_out

_CONTENT = attrgetter("inputs", "outputs", "metadata", "splits")
_NOTHING = (None,) * 4


class Imported(NamedTuple):
    dataset_id: UUID
    created: bool
    written: Written


def import_examples(
    db: Database, who: Principal, file: FileExamples, new: Dataset, *, or_existing: bool = False
) -> Imported:
    """Create the dataset, unless `or_existing` and one has its name.

    A row with an ID updates the example with that ID. A row without one is skipped if it was imported before, and
    otherwise updates an example that has its inputs and no row of its own.
    """

    def existing(conn: sa.Connection) -> Dataset | None:
        return find_dataset(conn, who.workspace_id, name=new.name) if or_existing else None

    def store(tx: Transaction) -> Imported:
        lifecycle.lock_names(tx, who)
        dataset = (found := existing(tx.conn)) or lifecycle.add_dataset(tx, who, new)
        return Imported(dataset.id, not found, carry_out(tx, who, dataset.id, partial(_plan, file=file), early))

    with db.read() as conn:
        early = _plan(conn, existing(conn) or new, file)
    return db.write_giving_way(store)


def _plan(conn: sa.Connection, dataset: Dataset, file: FileExamples) -> Plan:
    ids = example_ids(conn, dataset, file.examples)
    found = examples.find_examples(conn, dataset.workspace_id, ids) if dataset.example_count else []
    stored = {example.id: example for example in found}
    unknown = {at: row for at, row in enumerate(file.examples) if row.id is None and ids[at] not in stored}
    corrected = _with_same_inputs(conn, dataset, unknown, taken=stored)
    drafts = []
    for at, (example_id, row) in enumerate(zip(ids, file.examples, strict=True)):
        old = corrected.get(at) or stored.get(example_id)
        if old is None or row.id is not None:
            drafts.append(_draft(example_id, row, old, file.metadata_keys))
        elif (old.imported_as or old.id) == example_id:  # the row is as it was: keep any edits made since
            drafts.append(Draft(old.id, origin=row.origin))
        else:
            drafts.append(_draft(old.id, row, old, file.metadata_keys))
            drafts[-1].imported_as = example_id
    refuse_repeats(drafts)
    plan = plan_write(conn, dataset, [draft for draft in drafts if _CONTENT(draft) != _NOTHING], Mode.UPSERT)
    return replace(plan, untouched=[draft.id for draft in drafts if _CONTENT(draft) == _NOTHING])


def _with_same_inputs(
    conn: sa.Connection, dataset: Dataset, rows: dict[int, FileExample], taken: Container[UUID]
) -> dict[int, Example]:
    """Pair rows with examples, in order. Else a corrected label or split would leave its old self in the dataset."""
    if not (rows and dataset.latest_version):
        return {}
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for at, row in rows.items():
        waiting[jsoncodec.digest(row.inputs)].append(at)
    return {
        alike.popleft(): example
        for example in examples.stream_examples(conn, dataset.id, dataset.latest_version)
        if example.id not in taken and not example.attachments
        if (alike := waiting.get(jsoncodec.digest(example.inputs)))
    }


def example_ids(conn: sa.Connection, dataset: Dataset, rows: Sequence[FileExample]) -> list[UUID]:
    """Return each row's example ID: its own if that is a UUID which no other dataset uses, or else a derived one."""
    given = [_uuid(row.id) for row in rows]
    repeats: Counter[str] = Counter()
    derived = []
    for row, uuid in zip(rows, given, strict=True):
        if row.id is None:
            storable_json(parts := [row.inputs, row.outputs, row.metadata, row.splits], row.origin)
            content = jsoncodec.digest(parts)
            repeats[content] += 1
            derived.append(uuid5(dataset.id, f"row/{content}/{repeats[content]}"))
        else:
            derived.append(uuid5(dataset.id, f"id/{str(uuid or row.id)!a}"))
    candidates = [each for pair in zip(given, derived, strict=True) if pair[0] for each in pair if each]
    homes = {key: home for key, (home, _) in examples.homes_of(conn, dataset.workspace_id, candidates).items()}
    return [
        own if own and other not in homes and homes.get(own, dataset.id) == dataset.id else other
        for own, other in zip(given, derived, strict=True)
    ]


def _uuid(text: str | None) -> UUID | None:
    try:
        return UUID(text) if text else None
    except ValueError:
        return None


def _draft(example_id: UUID, row: FileExample, old: Example | None, metadata_keys: list[str] | None) -> Draft:
    draft = Draft(example_id, origin=row.origin)
    if old is None:
        draft.inputs, draft.outputs, draft.metadata = row.inputs, row.outputs or None, row.metadata
    else:
        draft.inputs, draft.outputs = _if_changed(row.inputs, old.inputs), _if_changed(row.outputs, old.outputs or {})
        others = {key: value for key, value in old.metadata.items() if metadata_keys and key not in metadata_keys}
        draft.metadata = None if row.metadata is None else _if_changed(others | row.metadata, old.metadata)
    if old is None or row.splits is None or set(tidy_splits(row.splits)) != set(old.splits):
        draft.splits = row.splits
    return draft


def _if_changed(new: dict[str, Any] | None, old: dict[str, Any]) -> dict[str, Any] | None:
    """A file's column order is no edit. Equality alone would take 1 for true."""
    if new != old:
        return new
    is_same = jsoncodec.dumps(new) == jsoncodec.dumps(old) or jsoncodec.digest(new) == jsoncodec.digest(old)
    return None if is_same else new
