"""Filtering and paging a version's examples.

The SDKs page by offset, 100 at a time, and OFFSET would scan the dataset again for every page. A version never
changes, so the revisions that match are found once and remembered.
"""

from array import array
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.server.context import Server
from tiebreak.server.datasets import examples
from tiebreak.server.datasets.catalog import Dataset
from tiebreak.server.datasets.examples import StoredExample, revisions
from tiebreak.server.datasets.filters import compile_filter
from tiebreak.server.datasets.matching import contains
from tiebreak.server.memo import Memo

_REMEMBERED_SELECTIONS = 32  # at 8 bytes an example
_CHEAP_OFFSET = 500


@dataclass(frozen=True)
class Selection:
    """Which examples to keep; every condition that is given must hold."""

    ids: Collection[UUID] = ()
    splits: Collection[str] = ()
    """In any of these."""
    metadata: dict[str, Any] | None = None
    filter: str | None = None

    def test(self) -> Callable[[StoredExample], bool]:
        passes_filter = compile_filter(self.filter) if self.filter and self.filter.strip() else None

        def matches(example: StoredExample) -> bool:
            return (
                self.has_split(example.splits)
                and (not self.metadata or contains(example.metadata_with_splits, self.metadata))
                and (not passes_filter or passes_filter(example))
            )

        return matches

    def has_split(self, splits: Sequence[str]) -> bool:
        return not self.splits or any(split in self.splits for split in splits)

    @property
    def reads_bodies(self) -> bool:
        return bool(self.metadata or self.filter)


class ExamplePager:
    """Get the server's one with `server.service(ExamplePager)`."""

    def __init__(self, server: Server) -> None:
        self._matches: Memo[Sequence[int]] = Memo(_REMEMBERED_SELECTIONS)

    def page(
        self, conn: sa.Connection, dataset: Dataset, as_of: datetime, selection: Selection, offset: int, limit: int
    ) -> list[StoredExample]:
        if selection.ids:
            found = examples.examples_at(conn, dataset.id, as_of, selection.ids)
            return list(filter(selection.test(), found))[offset : offset + limit]
        if offset <= _CHEAP_OFFSET and not (selection.splits or selection.reads_bodies):
            keys = conn.scalars(_keys(dataset, as_of).offset(offset).limit(limit)).all()
        else:
            keys = self.matching(conn, dataset, as_of, selection)[offset : offset + limit]
        return examples.examples_by_revision(conn, keys)

    def matching(self, conn: sa.Connection, dataset: Dataset, as_of: datetime, selection: Selection) -> Sequence[int]:
        """Return, in order, the keys to give to `examples_by_revision`."""
        key = (dataset.id, dataset.erasures, as_of, jsoncodec.dumps(selection))
        return self._matches.get(
            key, lambda: array("q", _matching_keys(conn, dataset, as_of, selection)), lambda _: True
        )


def _keys(dataset: Dataset, as_of: datetime) -> sa.Select[int]:
    return sa.select(revisions.key).where(examples.in_version(dataset.id, as_of)).order_by(revisions.position)


def _matching_keys(conn: sa.Connection, dataset: Dataset, as_of: datetime, selection: Selection) -> list[int]:
    if selection.ids:
        found = examples.examples_at(conn, dataset.id, as_of, selection.ids)
        return [example.revision_key for example in filter(selection.test(), found)]
    if selection.reads_bodies:
        return [
            each.revision_key for each in filter(selection.test(), examples.stream_examples(conn, dataset.id, as_of))
        ]
    rows = conn.execute(_keys(dataset, as_of).add_columns(examples.stored_splits)).all()
    return [key for key, splits in rows if selection.has_split(examples.parse_splits(splits))]
