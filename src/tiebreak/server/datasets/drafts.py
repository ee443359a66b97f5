"""An example as a caller wants it written."""

import hashlib
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from msgspec import Struct

from tiebreak import jsoncodec
from tiebreak.server.errors import Invalid

SPLITS_KEY = "dataset_split"
"""The metadata key under which the SDKs read, and may write, an example's splits."""
BASE_SPLIT = "base"


class Attachment(NamedTuple):
    mime_type: str
    data: bytes

    def digest(self) -> str:
        return hashlib.sha256(jsoncodec.dumps(self.mime_type) + self.data).hexdigest()


class ExampleWrite(Struct, gc=False):
    """In an update, a field that is None keeps its stored value."""

    id: UUID
    inputs: dict[str, Any] | None = None
    outputs: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    splits: list[str] | None = None
    attachments: dict[str, Attachment] = {}
    kept_attachments: dict[str, str] | None = None
    """The stored attachments to keep, as new name to stored name. None keeps them all."""
    created_at: datetime | None = None
    source_run_id: UUID | None = None
    use_source_run_io: bool = False
    use_source_run_attachments: list[str] | None = None
    imported_as: UUID | None = None
    origin: str | None = None
    """What to call it in an error, such as "Line 7"."""

    def invalid(self, problem: str) -> Invalid:
        return Invalid(f"{self.origin or f'Example {self.id}'}: {problem}")

    def settle_splits(self) -> None:
        """Move splits out of the metadata, where they are when a caller sends back what it read."""
        splits: Any = self.splits
        if self.metadata and SPLITS_KEY in self.metadata:
            self.metadata = dict(self.metadata)
            from_metadata = self.metadata.pop(SPLITS_KEY)
            splits = from_metadata if splits is None else splits
        if splits is not None:
            splits = [splits] if isinstance(splits, str) else splits
            if not isinstance(splits, list) or not all(isinstance(split, str) for split in splits):
                raise self.invalid(f"metadata.{SPLITS_KEY} must be a split's name or a list of names.")
            self.splits = tidy_splits(splits)


def tidy_splits(splits: list[str]) -> list[str]:
    return [split for split in dict.fromkeys(splits) if split] or [BASE_SPLIT]
