"""What a release's tags hold, and how they came to."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.access.roles import Principal
from tiebreak.server.comparisons import catalog
from tiebreak.server.core.database import Transaction
from tiebreak.server.policies.store import StoredPolicy
from tiebreak.server.prompts import moves
from tiebreak.server.releases.tables import release_moves
from tiebreak.templates.references import CANARY, SHORT_HASH

Commits = dict[str, str]
"""Full hashes, by prompt."""
MoveKind = Literal["adopt", "promote", "rollback", "restore", "pause", "stop"]
"""`adopt` is what a tag held before it was gated, and so is unevaluated. `restore` returns to a newer commit that a
rollback stepped over, and withdraws nothing. `pause` and `stop` are a canary's, and leave its evidence standing."""
WATCH_ACTOR = "release watch"


@dataclass(frozen=True)
class ReleaseMove:
    id: int
    workspace_id: UUID
    release: str
    tag: str
    kind: MoveKind
    previous: Commits
    commits: Commits
    percent: float | None
    comparison_id: UUID | None
    emergency: str | None
    regressions: int | None
    """How many examples the evidence showed to be worse; `reason` says why that was accepted."""
    other_attempts: list[Any] | None
    """Every other try against the same baseline, by any candidate, each a `gate.report.Attempt`."""
    reason: str | None
    actor: str
    after_comparison: int
    after_tag_moves: dict[str, int]
    created_at: datetime


@dataclass(frozen=True)
class ReleaseMoved:
    """Emitted once for a promotion, rollback or change of canary, just before the prompts' own tags move."""

    who: Principal
    stored: StoredPolicy
    move: ReleaseMove


def held_by(conn: sa.Connection, stored: StoredPolicy, tag: str) -> Commits:
    found = (moves.find_tag(conn, stored.workspace_id, prompt, tag) for prompt in stored.policy.prompts)
    return {each.prompt: each.commit for each in found if each}


def baseline_moves(conn: sa.Connection, stored: StoredPolicy) -> dict[str, int]:
    """Return how often each prompt's last tag has moved, which tells there-and-back from never."""
    return _move_numbers(conn, stored, stored.policy.tags[-1]) if stored.policy.prompts else {}


def _move_numbers(conn: sa.Connection, stored: StoredPolicy, tag: str) -> dict[str, int]:
    last = {name: moves.last_move(conn, stored.workspace_id, name, tag) for name in stored.policy.prompts}
    return {name: move.number if move else 0 for name, move in last.items()}


def list_moves(conn: sa.Connection, workspace_id: UUID, limit: int | None = None, **columns: Any) -> list[ReleaseMove]:
    """Newest first."""
    query = release_moves.select().filter_by(workspace_id=workspace_id, **columns).order_by(release_moves.c.id.desc())
    return [ReleaseMove(**row._asdict()) for row in conn.execute(query.limit(limit))]


def reason_given(conn: sa.Connection, workspace_id: UUID, comparison_id: UUID) -> str | None:
    """What was said of a comparison's regressions at one promotion holds for the next."""
    earlier = list_moves(conn, workspace_id, comparison_id=comparison_id, kind="promote")
    return next((move.reason for move in earlier if move.reason), None)


def last_move_id(conn: sa.Connection, stored: StoredPolicy) -> int:
    """What a page sends back as `seen_move`, so that a move is refused if the page no longer shows the truth."""
    return next((move.id for move in list_moves(conn, stored.workspace_id, 1, release=stored.release)), 0)


def undone(rollback: ReleaseMove) -> str:
    return "withdrawn its canary" if rollback.tag == CANARY else f"rolled it back from {rollback.tag}"


def record(
    tx: Transaction, who: Principal, stored: StoredPolicy, tag: str, kind: MoveKind, commits: Commits, **details: Any
) -> ReleaseMove:
    """Call before the tags move."""
    move = _insert(tx, stored, tag, kind, held_by(tx.conn, stored, tag), commits, actor=who.name, **details)
    tx.emit(ReleaseMoved(who, stored, move))
    return move


def adopt(tx: Transaction, stored: StoredPolicy, tag: str) -> None:
    """Take in the moves that a tag made while it was not gated, so that a rollback can reach them."""
    known = list_moves(tx.conn, stored.workspace_id, 1, release=stored.release, tag=tag)
    if known and known[0].commits == held_by(tx.conn, stored, tag):
        return
    taken_in = known[0].after_tag_moves if known else {}
    state: Commits = {}
    states = []
    for name in stored.policy.prompts:
        for move in moves.history(tx.conn, stored.workspace_id, name, tag):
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
        _insert(tx, stored, tag, "rollback" if previous and went_back else "adopt", previous, state, **who_and_why)
        previous = state


def _insert(
    tx: Transaction, stored: StoredPolicy, tag: str, kind: MoveKind, previous: Commits, commits: Commits, **details: Any
) -> ReleaseMove:
    place = {"workspace_id": stored.workspace_id, "release": stored.release, "tag": tag}
    details |= {"after_comparison": catalog.last_sequence(tx.conn, stored.workspace_id)}
    details |= {"after_tag_moves": _move_numbers(tx.conn, stored, tag)}
    insert = release_moves.insert().values(**place, kind=kind, previous=previous, commits=commits, **details)
    return ReleaseMove(**tx.conn.execute(insert.returning(release_moves)).one()._asdict())


def show(commits: Commits) -> str:
    """Return the commits as `promote` and `--candidate` take them."""
    if len(commits) == 1:
        return next(iter(commits.values()))[:SHORT_HASH]
    return ",".join(f"{name}:{commit[:SHORT_HASH]}" for name, commit in commits.items()) or "nothing"
