"""The same change to the metadata or splits of many examples."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

import sqlalchemy as sa

from tiebreak.gate.policy import CRITICAL_SPLIT, HELD_OUT_SPLIT
from tiebreak.server.access import Principal
from tiebreak.server.datasets.catalog import Dataset, get_dataset
from tiebreak.server.datasets.examples import reading
from tiebreak.server.datasets.examples.drafts import BASE_SPLIT, SPLITS_KEY, ExampleWrite
from tiebreak.server.datasets.examples.planning import WriteMode, WritePlan, plan_write
from tiebreak.server.datasets.examples.reading import StoredExample
from tiebreak.server.datasets.examples.splits import plain_split_name
from tiebreak.server.datasets.examples.writing import apply_plan
from tiebreak.server.db.database import Database
from tiebreak.server.errors import Conflict

Operation = Literal["set", "array_add", "array_remove", "move_split"]
SplitAction = Literal["move", "add", "remove"]

_OPERATIONS: dict[SplitAction, Operation] = {"move": "move_split", "add": "array_add", "remove": "array_remove"}
_GATE_SPELLINGS = {plain_split_name(split): split for split in (CRITICAL_SPLIT, HELD_OUT_SPLIT)}


@dataclass(frozen=True)
class MetadataEdit:
    key: str
    operation: Operation
    value: Any
    """A list, for the array operations."""


def edit_metadata(
    db: Database,
    who: Principal,
    dataset_id: UUID,
    ids: Collection[UUID],
    edits: Sequence[MetadataEdit],
    seen_version: datetime | None = None,
) -> list[UUID]:
    """Apply the edits, in one version, to those of the examples that the dataset holds, and return their IDs."""
    held: list[UUID] = []

    def plan(conn: sa.Connection, dataset: Dataset) -> WritePlan:
        present = reading.examples_at(conn, dataset.id, dataset.latest_version, ids) if dataset.latest_version else []
        if seen_version:
            _require_same_splits(reading.examples_at(conn, dataset.id, seen_version, ids), present)
        held[:] = [example.id for example in present]
        return plan_write(conn, dataset, [_draft(example, edits) for example in present], WriteMode.UPDATE)

    with db.read() as conn:
        planned = plan(conn, get_dataset(conn, who.workspace_id, dataset_id))
    db.write_giving_way(lambda tx: apply_plan(tx, who, dataset_id, plan, planned))
    return held


def split_edit(split: str, action: SplitAction) -> MetadataEdit:
    if action == "move":
        split = _GATE_SPELLINGS.get(plain_split_name(split), split)
    return MetadataEdit(SPLITS_KEY, _OPERATIONS[action], [split])


def _require_same_splits(seen: Sequence[StoredExample], present: Sequence[StoredExample]) -> None:
    then = {example.id: example.splits for example in seen}
    if any(then.get(example.id, example.splits) != example.splits for example in present):
        raise Conflict("Someone has changed the split of a selected example, so nothing was done. Reload to see it.")


def _draft(example: StoredExample, edits: Sequence[MetadataEdit]) -> ExampleWrite:
    metadata = example.metadata_with_splits
    for edit in edits:
        metadata[edit.key] = _edited(metadata.get(edit.key), edit)
    return ExampleWrite(example.id, metadata=metadata)


def _edited(current: Any, edit: MetadataEdit) -> Any:
    if edit.operation == "set":
        return edit.value
    items = current if isinstance(current, list) else []
    if edit.operation == "array_remove":
        return [item for item in items if item not in edit.value]
    if edit.operation == "move_split":
        # `critical` marks an example in whichever split it is: a move must neither drop the mark nor end a holding out.
        marks = [item for item in items if plain_split_name(item) == CRITICAL_SPLIT]
        is_marking = edit.value == [CRITICAL_SPLIT]
        items = [item for item in items if item not in (BASE_SPLIT, *marks)] if is_marking else marks
    return items + [item for item in dict.fromkeys(edit.value) if item not in items]
