"""The same change to the metadata or splits of many examples."""

from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple
from uuid import UUID

from tiebreak.server.access.roles import Principal
from tiebreak.server.core.database import Transaction
from tiebreak.server.datasets import examples
from tiebreak.server.datasets.catalog import lock_dataset
from tiebreak.server.datasets.drafts import SPLITS_KEY, Draft
from tiebreak.server.datasets.writing import Mode, write_examples


class MetadataEdit(NamedTuple):
    key: str
    operation: Literal["set", "array_add", "array_remove"]
    value: Any
    """A list, for the array operations."""


def edit_metadata(
    tx: Transaction, who: Principal, dataset_id: UUID, ids: Collection[UUID], edits: Sequence[MetadataEdit]
) -> list[UUID]:
    """Apply the edits, in one version, to those of the examples that the dataset holds, and return their IDs."""
    dataset = lock_dataset(tx, who.workspace_id, dataset_id)
    present = examples.examples_at(tx.conn, dataset.id, dataset.latest_version, ids) if dataset.latest_version else []
    drafts = []
    for example in present:
        metadata = example.metadata_with_splits
        for edit in edits:
            metadata[edit.key] = _edited(metadata.get(edit.key), edit)
        drafts.append(Draft(example.id, metadata=metadata))
    write_examples(tx, who, dataset.id, drafts, Mode.UPDATE)
    return [example.id for example in present]


def edit_split(
    tx: Transaction, who: Principal, dataset_id: UUID, ids: Collection[UUID], split: str, *, remove: bool = False
) -> list[UUID]:
    edit = MetadataEdit(SPLITS_KEY, "array_remove" if remove else "array_add", [split])
    return edit_metadata(tx, who, dataset_id, ids, [edit])


def _edited(current: Any, edit: MetadataEdit) -> Any:
    if edit.operation == "set":
        return edit.value
    items = current if isinstance(current, list) else []
    if edit.operation == "array_remove":
        return [item for item in items if item not in edit.value]
    return items + [item for item in dict.fromkeys(edit.value) if item not in items]
