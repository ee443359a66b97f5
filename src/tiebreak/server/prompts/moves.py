"""Reads tags and their history. A tag is its newest move."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.prompts.events import TagMoveKind
from tiebreak.server.prompts.tables import tag_moves


@dataclass(frozen=True)
class TagMove:
    prompt: str
    tag: str
    number: int
    """From 1, for each prompt and tag. It never restarts, not even when the tag or the prompt is deleted."""
    previous: str | None
    commit: str | None
    """None where the tag was deleted."""
    kind: TagMoveKind
    reason: str | None
    actor: str
    passed_gate: bool
    """A promotion, or a rollback to a commit that a promotion put on this tag."""
    beside: str | None
    """For the tag `canary`: the tag whose traffic it shares."""
    percent: float | None
    created_at: datetime


@dataclass(frozen=True)
class Tag(TagMove):
    """The move that put a tag where it is."""

    commit: str


_MOVES = sa.select(*(tag_moves.c[field.name] for field in fields(TagMove)))


def last_move(conn: sa.Connection, workspace_id: UUID, prompt: str, tag: str) -> TagMove | None:
    query = _MOVES.filter_by(workspace_id=workspace_id, prompt=prompt, tag=tag)
    row = conn.execute(query.order_by(tag_moves.c.number.desc()).limit(1)).first()
    return TagMove(*row) if row else None


def find_tag(conn: sa.Connection, workspace_id: UUID, prompt: str, tag: str) -> Tag | None:
    """Return where the tag is now. A running canary is the tag `canary`."""
    move = last_move(conn, workspace_id, prompt, tag)
    return Tag(**vars(move)) if move and move.commit else None


def list_tags(conn: sa.Connection, workspace_id: UUID, prompts: Iterable[str] | None = None) -> list[Tag]:
    """Return the tags of these prompts, or of all, by prompt and name."""
    newest = sa.select(sa.func.max(tag_moves.c.id)).filter_by(workspace_id=workspace_id)
    if prompts is not None:
        newest = newest.where(tag_moves.c.prompt.in_(list(prompts)))
    newest = newest.group_by(tag_moves.c.prompt, tag_moves.c.tag).correlate(None)
    query = _MOVES.where(tag_moves.c.id.in_(newest), tag_moves.c.commit.is_not(None))
    return [Tag(*row) for row in conn.execute(query.order_by(tag_moves.c.prompt, tag_moves.c.tag))]


def tag_history(conn: sa.Connection, workspace_id: UUID, prompt: str, tag: str | None = None) -> list[TagMove]:
    """Return the moves of one tag, or of all the prompt's tags, oldest first."""
    query = _MOVES.filter_by(workspace_id=workspace_id, prompt=prompt).order_by(tag_moves.c.id)
    return [TagMove(*row) for row in conn.execute(query if tag is None else query.filter_by(tag=tag))]
