"""Lets a later feature mask runs on their way into the store, or in front of a reviewer."""

from collections.abc import Sequence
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


@dataclass
class RunsReviewing:
    """Emitted in a transaction that only reads. A listener may replace the runs."""

    runs: list[Run]


def for_review(db: Database, conn: sa.Connection, runs: Sequence[Run]) -> list[Run]:
    """Return runs as a queue may show them. Every route and page of a queue passes its runs through this."""
    Transaction(conn, db).emit(event := RunsReviewing(list(runs)))
    return event.runs
