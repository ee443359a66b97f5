"""Lets a later feature mask runs on their way into the store, or in front of a reviewer."""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.db.database import Database
from tiebreak.server.hooks import Hook
from tiebreak.server.traces.projects import Project
from tiebreak.server.traces.runs import Run
from tiebreak.server.traces.writes import RunWrite


class Mask(Protocol):
    terms: object
    """Equal for two masks that give the same results."""

    def run(self, run: RunWrite) -> RunWrite: ...

    def text(self, text: str) -> str: ...

    def file(self, data: bytes, mime_type: str) -> bytes: ...


CHOOSE_MASK = Hook[Callable[[sa.Connection, UUID, Project | None], Mask | None]]("choose the mask for a project's runs")
"""The project is None for what was rejected, and for a patch that names no project and precedes its run."""

MASK_FOR_REVIEW = Hook[Callable[[sa.Connection, Sequence[Run]], list[Run]]]("mask the runs that a queue shows")

ADD_MASKED_VALUES = Hook[Callable[[sa.Connection, UUID, Sequence[int], Collection[str], set[str]], set[str]]](
    "spell values of metadata as masking stored them"
)
"""Given projects' keys, keys of metadata and values, returns the values with whatever was stored in their place."""


def mask_for(conn: sa.Connection, workspace_id: UUID, project: Project | None) -> Mask | None:
    return Database.of(conn).provider(CHOOSE_MASK)(conn, workspace_id, project)


def mask_for_review(conn: sa.Connection, runs: Sequence[Run]) -> list[Run]:
    """Return runs as a queue may show them. Every route and page of a queue passes its runs through this."""
    return Database.of(conn).provider(MASK_FOR_REVIEW)(conn, runs)
