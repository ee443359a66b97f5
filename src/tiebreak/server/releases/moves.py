"""Writes a release's history, which `policies.history` reads."""

from typing import Any

from tiebreak.server.access import Principal
from tiebreak.server.db.database import Transaction
from tiebreak.server.evidence import last_sequence, list_evidence
from tiebreak.server.policies import (
    MoveKind,
    ReleaseMove,
    StoredPolicy,
    commits_held_by,
    insert_move,
    list_moves,
    moves_of_tag,
)
from tiebreak.server.prompts import Commits, tag_history
from tiebreak.server.releases.events import ReleaseMoved
from tiebreak.server.reviews import deciding_queue, distrust_judge


def record_move(
    tx: Transaction, who: Principal, stored: StoredPolicy, tag: str, kind: MoveKind, commits: Commits, **details: Any
) -> ReleaseMove:
    """Call before the tags move."""
    details |= {"previous": commits_held_by(tx.conn, stored, tag), "actor": who.name}
    move = _insert(tx, stored, tag, kind=kind, commits=commits, **details)
    if kind == "rollback" and stored.policy.review == "auto":
        _distrust_judge(tx, move)
    tx.emit(ReleaseMoved(who, stored, move))
    return move


def adopt_earlier_moves(tx: Transaction, stored: StoredPolicy, tag: str) -> None:
    """Take in the moves that a tag made while it was not gated, so that a rollback can reach them."""
    known = moves_of_tag(tx.conn, stored, tag, limit=1)
    if known and known[0].commits == commits_held_by(tx.conn, stored, tag):
        return
    taken_in = known[0].after_tag_moves if known else {}
    state: Commits = {}
    states = []
    for name in stored.policy.prompts:
        for move in tag_history(tx.conn, stored.workspace_id, name, tag):
            state = {each: commit for each, commit in (state | {name: move.commit}).items() if commit}
            if state and move.number > taken_in.get(name, 0) and not (known and move.kind != "move"):
                states.append((state, move))
    if len(stored.policy.prompts) > 1 and states and state:
        # The prompts of a set were tagged one by one, so only where they ended up is known to work together.
        states = [(state, states[-1][1])]
    previous = known[0].commits if known else {}
    held = [state for state, _ in states]
    for state, move in states:
        # A return to something older was a rollback by another name, and the next one must not undo it.
        went_back = move.kind == "rollback" or (previous in held and held.index(state) < held.index(previous))
        who_and_why = {"actor": move.actor, "reason": move.reason, "created_at": move.created_at}
        kind: MoveKind = "rollback" if previous and went_back else "adopt"
        _insert(tx, stored, tag, kind=kind, previous=previous, commits=state, **who_and_why)
        previous = state


def _insert(tx: Transaction, stored: StoredPolicy, tag: str, **columns: Any) -> ReleaseMove:
    return insert_move(tx, stored, tag, after_comparison=last_sequence(tx.conn, stored.workspace_id), **columns)


def _distrust_judge(tx: Transaction, move: ReleaseMove) -> None:
    """The judge let through what had to be taken back, so people check its next candidate in full."""
    promotions = list_moves(tx.conn, move.workspace_id, release=move.release, tag=move.tag, kind="promote")
    evidence = next((each.comparison_id for each in promotions if each.commits == move.previous), None)
    if evidence and (pairing := deciding_queue(tx.conn, evidence)):
        (comparison,) = list_evidence(tx.conn, move.workspace_id, id=evidence)
        distrust_judge(tx, comparison, pairing.queue_id)
