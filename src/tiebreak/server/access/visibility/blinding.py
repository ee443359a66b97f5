"""What a person may not read while it could sway their review. Unlike a restriction, this holds for owners too.

It applies only where a route asks for no more than reading, so that an erasure or a verdict never misses anything.
"""

from contextvars import ContextVar

from starlette.concurrency import run_in_threadpool

from tiebreak.server.access.events import BLINDING_CHANGED, FIND_BLINDING, Blinding
from tiebreak.server.access.roles import Permission, Principal
from tiebreak.server.context import Server
from tiebreak.server.db import changes

NO_BLINDING = Blinding()
_current = ContextVar("blinding", default=NO_BLINDING)


def current_blinding() -> Blinding:
    return _current.get()


async def enforce(server: Server, who: Principal) -> None:
    """Withhold for the rest of the current request."""
    _current.set(await server.service(_BlindingCache).find(who) if who.can(Permission.REVIEW) else NO_BLINDING)


class _BlindingCache:
    def __init__(self, server: Server) -> None:
        self._db = server.db
        self._known: dict[Principal, Blinding] = {}
        changes.subscribe(server.db, BLINDING_CHANGED, self._forget)

    def _forget(self) -> None:
        self._known = {}  # a look-up under way fills the old dictionary, not this one

    def _load(self, who: Principal) -> Blinding:
        with self._db.read() as conn:
            found = self._db.provider(FIND_BLINDING)(conn, who)
        return found if found.examples or found.queues else NO_BLINDING

    async def find(self, who: Principal) -> Blinding:
        if who not in (known := self._known):
            known[who] = await run_in_threadpool(self._load, who)
        return known[who]
