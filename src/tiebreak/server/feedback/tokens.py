"""Links that let an application's users score one run, under one key, without an API key."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID, uuid4

import sqlalchemy as sa

from tiebreak.server import clock
from tiebreak.server.access import Principal, Role
from tiebreak.server.db.database import Transaction
from tiebreak.server.errors import Forbidden, Invalid, NotFound
from tiebreak.server.feedback.schemas import NewFeedback, NewFeedbackToken, TokenFeedback, TokenLifetime
from tiebreak.server.feedback.tables import feedback, feedback_tokens
from tiebreak.server.feedback.writing import save_one_feedback
from tiebreak.server.validation import validate

# For this long an old link is told that it expired, rather than that it never existed.
_KEPT_AFTER_EXPIRY = timedelta(days=30)


def create_tokens(tx: Transaction, who: Principal, wanted: Sequence[NewFeedbackToken]) -> list[dict[str, Any]]:
    now = clock.now()
    rows = [
        {
            "id": uuid4(),
            "workspace_id": who.workspace_id,
            "user_id": who.user_id,
            "feedback_id": new.id or uuid4(),
            "run_id": new.run_id,
            "project_id": new.session_id,
            "key": new.feedback_key,
            "scale": new.feedback_config and new.feedback_config.stored(),
            "expires_at": new.expires_at or now + timedelta(**vars(new.expires_in or TokenLifetime(hours=3))),
        }
        for new in wanted
    ]
    if rows:
        tx.conn.execute(feedback_tokens.delete().where(feedback_tokens.c.expires_at < now - _KEPT_AFTER_EXPIRY))
        tx.conn.execute(feedback_tokens.insert(), rows)
    return rows


def list_tokens(conn: sa.Connection, workspace_id: UUID, run_id: UUID, offset: int, limit: int) -> list[dict[str, Any]]:
    query = feedback_tokens.select().filter_by(workspace_id=workspace_id, run_id=run_id)
    query = query.order_by(feedback_tokens.c.created_at, feedback_tokens.c.id).offset(offset).limit(limit)
    return [row._asdict() for row in conn.execute(query)]


def live_token(conn: sa.Connection, token_id: UUID) -> sa.Row[Any]:
    token = conn.execute(feedback_tokens.select().filter_by(id=token_id)).first()
    if token is None:
        raise NotFound("This feedback link is not known to this server.")
    if token.expires_at <= clock.now():
        raise Forbidden("This feedback link has expired.")
    return token


def save_token_feedback(tx: Transaction, token: sa.Row[Any], answer: TokenFeedback) -> None:
    """A link holds one opinion: using it again amends that, so that nobody can pile up scores."""
    given = {name: value for name, value in answer.given().items() if value is not None and name != "metadata"}
    if not given:
        raise Invalid("Give a score, value, comment or correction.")
    tx.lock("feedback", token.feedback_id)
    earlier = sa.select(*feedback.c["score", "value", "comment", "correction", "source_metadata"])
    earlier = earlier.filter_by(workspace_id=token.workspace_id, id=token.feedback_id, credential_id=token.id)
    fields = dict(tx.conn.execute(earlier).mappings().first() or {}) | given
    source = {"type": "api", "metadata": answer.metadata or fields.get("source_metadata")}
    target = {"id": token.feedback_id, "run_id": token.run_id, "project_id": token.project_id, "key": token.key}
    item = validate(NewFeedback, fields | target | {"source": source, "scale": token.scale}, "feedback")
    if item.scale and (objection := item.scale.objection(item.score, item.value)):
        raise Invalid(f"This link's {objection}.")
    save_one_feedback(
        tx, Principal(token.workspace_id, token.user_id, token.id, "feedback link", Role.APPLICATION), item
    )
