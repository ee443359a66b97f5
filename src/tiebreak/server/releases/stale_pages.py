"""A move that is asked for from a page carries the last move that the page knew of, and is refused after another."""

import sqlalchemy as sa

from tiebreak.server.access.roles import Principal
from tiebreak.server.core.database import Transaction
from tiebreak.server.policies import history
from tiebreak.server.policies.history import list_moves
from tiebreak.server.policies.store import StoredPolicy
from tiebreak.server.releases.refusals import refuse
from tiebreak.templates.references import CANARY


def require_seen(tx: Transaction, who: Principal, stored: StoredPolicy, tag: str, seen_move: int | None) -> None:
    """The last tag and the canary share their traffic, so a move of either matters to both. Others do not."""
    shared = (CANARY, *stored.policy.tags[-1:])
    if seen_move is None:
        return
    latest = (
        move
        for each in (shared if tag in shared else (tag,))
        for move in history.list_moves(tx.conn, stored.workspace_id, 1, release=stored.release, tag=each)
    )
    if (move := max(latest, key=lambda move: move.id, default=None)) and move.id > seen_move:
        raise refuse(
            tx,
            who,
            f"{stored.release}:{tag}",
            f"Nothing was done, because this page is out of date: {move.actor} has since {_deed(move)}. "
            "Reload it, and decide again.",
        )


def _deed(move: history.ReleaseMove) -> str:
    if move.tag != CANARY:
        return f"moved {move.tag} from {history.show(move.previous)} to {history.show(move.commits)}"
    if move.commits:
        return f"set the canary of {history.show(move.commits)} to {move.percent:g}%"
    return f"ended the canary of {history.show(move.previous)}"


def last_move_id(conn: sa.Connection, stored: StoredPolicy) -> int:
    """What a page sends back as `seen_move`, so that a move is refused if the page no longer shows the truth."""
    return next((move.id for move in list_moves(conn, stored.workspace_id, 1, release=stored.release)), 0)
