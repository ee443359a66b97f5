"""Lets a later feature mask runs on their way into the store, or in front of a reviewer."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Protocol
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.core.database import Database, Transaction
from tiebreak.server.traces.projects import Project
from tiebreak.server.traces.runs import Run
from tiebreak.server.traces.writes import RunWrite


class Mask(Protocol):
    terms: object
    """Equal for two masks that give the same results."""

    def run(self, run: RunWrite) -> RunWrite: ...

    def text(self, text: str) -> str: ...

    def file(self, data: bytes, mime_type: str) -> bytes: ...


@dataclass
class MaskWanted:
    """A listener sets `mask` if what is about to be stored must be masked."""

    workspace_id: UUID
    project: Project | None
    """None for what was rejected, and for a patch that names no project and precedes its run."""
    mask: Mask | None = None


def mask_for(tx: Transaction, workspace_id: UUID, project: Project | None) -> Mask | None:
    tx.emit(event := MaskWanted(workspace_id, project))
    return event.mask


Spelling = Callable[[sa.Connection, UUID, Sequence[int], Collection[str], set[str]], set[str]]
_spellings: list[Spelling] = []


def spells_values(spelling: Spelling) -> Spelling:
    """Register how masked metadata is found. This is no event, since a filter is compiled with only a connection."""
    _spellings.append(spelling)
    return spelling


def as_stored(
    conn: sa.Connection, workspace_id: UUID, project_keys: Sequence[int], keys: Collection[str], values: set[str]
) -> set[str]:
    """Return these values of metadata, with whatever masking stored in their place under any of the keys."""
    return values.union(*(spelling(conn, workspace_id, project_keys, keys, values) for spelling in _spellings))


@dataclass
class RunsReviewing:
    """Emitted in a transaction that only reads. A listener may replace the runs."""

    runs: list[Run]


def for_review(db: Database, conn: sa.Connection, runs: Sequence[Run]) -> list[Run]:
    """Return runs as a queue may show them. Every route and page of a queue passes its runs through this."""
    Transaction(conn, db).emit(event := RunsReviewing(list(runs)))
    return event.runs
