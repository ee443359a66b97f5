"""What a person may not read while it could sway their review. Unlike a restriction, this holds for owners too.

It applies only where a route asks for no more than reading, so that an erasure or a verdict never misses anything.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import sqlalchemy as sa
from starlette.concurrency import run_in_threadpool

from tiebreak.server.access.roles import Permission, Principal
from tiebreak.server.core import changes
from tiebreak.server.core.columns import schema
from tiebreak.server.core.context import Server
from tiebreak.server.core.database import Transaction

CHANGED = "withheld"


@dataclass(eq=False)
class Withheld:
    examples: frozenset[UUID] = frozenset()
    """Those whose answers are withheld, in reports and in every experiment."""
    feedback_conditions: Sequence[sa.ColumnElement[bool]] = ()
    """What feedback must meet to be read."""


@dataclass
class ReviewerReading:
    """Emitted in a transaction that only reads. A listener fills in `withheld`, and announces `CHANGED` when due."""

    who: Principal
    withheld: Withheld


_NOTHING = Withheld()
_current = ContextVar("withheld", default=_NOTHING)


def current() -> Withheld:
    return _current.get()


def outside_withheld_traces(trace_id: sa.ColumnElement[Any]) -> list[sa.ColumnElement[bool]]:
    if not (examples := current().examples):
        return []
    roots = schema.tables["runs"].alias()  # by name, for the features below traces
    withheld = sa.select(roots.c.trace_id).where(roots.c.reference_example_id.in_(sorted(examples)))
    return [trace_id.is_(None) | trace_id.not_in(withheld.where(roots.c.trace_id.is_not(None)))]


async def enforce(server: Server, who: Principal) -> None:
    """Withhold for the rest of the current request."""
    _current.set(await server.service(_Reviewers).withheld_from(who) if who.can(Permission.REVIEW) else _NOTHING)


class _Reviewers:
    def __init__(self, server: Server) -> None:
        self._db = server.db
        self._known: dict[Principal, Withheld] = {}
        changes.subscribe(server.db, CHANGED, self._forget)

    def _forget(self) -> None:
        self._known = {}  # a look-up under way fills the old dictionary, not this one

    def _load(self, who: Principal) -> Withheld:
        found = Withheld()
        with self._db.read() as conn:
            Transaction(conn, self._db).emit(ReviewerReading(who, found))
        return found if found.examples or found.feedback_conditions else _NOTHING

    async def withheld_from(self, who: Principal) -> Withheld:
        if who not in (known := self._known):
            known[who] = await run_in_threadpool(self._load, who)
        return known[who]
