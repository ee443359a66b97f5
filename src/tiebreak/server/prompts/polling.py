"""The long poll through which runtimes follow tags and report what they hold."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any
from uuid import UUID

from fastapi import Request, Response
from pydantic import BaseModel, Field

from tiebreak import jsoncodec
from tiebreak.server import clock
from tiebreak.server.access import ACCESS_CHANGED, Principal, PromptPuller, Reader, identify_caller
from tiebreak.server.context import CurrentServer, Server, server_of
from tiebreak.server.db import changes
from tiebreak.server.errors import Invalid, NotFound
from tiebreak.server.http.router import JsonReply, Name, api_router
from tiebreak.server.prompts import repos, runtimes
from tiebreak.server.prompts.catalog import Catalog, Shelf
from tiebreak.server.prompts.views import MOST_SERVABLE, versioned
from tiebreak.templates.serving import LONGEST_WAIT_SECONDS, MOST_REFERENCES, Pointer

_NEXT_POLL_SECONDS = 5
"""How long a runtime counts as connected after a poll's end."""
_RECONNECT_SECONDS = 1
_REST_PER_POLL, _LONGEST_REST = 0.002, 0.9

router = api_router("prompts")

Hashes = Annotated[list[Name], Field(max_length=MOST_REFERENCES * MOST_SERVABLE)]


class RuntimeReport(BaseModel):
    id: UUID
    sequence: Annotated[int, Field(ge=0, lt=2**63)]
    process: Name
    holds: Annotated[dict[Name, tuple[Name, Name | None]], Field(max_length=MOST_REFERENCES)]
    """By reference, its commit and its canary's."""
    variables: Annotated[dict[Name, Annotated[list[Name], Field(max_length=1000)]], Field(max_length=MOST_REFERENCES)]


class Poll(BaseModel):
    versions: Annotated[dict[Name, str], Field(max_length=MOST_REFERENCES)]
    """By `name:ref`, the version of the pointer that the caller has, or nothing."""
    wait: Annotated[float, Field(ge=0, le=LONGEST_WAIT_SECONDS)] = 0
    have: Hashes = []
    """Commits that need not be sent."""
    need: Hashes = []
    """Earlier commits that threads are pinned to."""
    report: RuntimeReport | None = None


class _Alarm:
    """Wakes every poll when a prompt changes, a key is revoked or the server stops."""

    def __init__(self, server: Server) -> None:
        server.service(Catalog)  # subscribes first, so that it is stale by the time a poll wakes
        self._loop = asyncio.get_running_loop()
        self.next_ring: asyncio.Future[None] = self._loop.create_future()
        self.stopping = False
        self.polls = 0
        self.rest = 0.0
        """Enough time to answer the polls that the last ring woke."""
        changes.subscribe(server.db, repos.CHANGED, self._ring_soon)
        changes.subscribe(server.db, ACCESS_CHANGED, self._ring_soon)
        changes.subscribe(server.db, changes.STOPPING, self._stop)

    def _stop(self) -> None:
        self.stopping = True
        self._ring_soon()

    def _ring_soon(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._ring)

    def _ring(self) -> None:
        self.rest = min(self.polls * _REST_PER_POLL, _LONGEST_REST)
        rung, self.next_ring = self.next_ring, self._loop.create_future()
        rung.set_result(None)


@router.post("/prompt-runtimes/poll")
async def poll(request: Request, who: PromptPuller, body: Poll) -> Response:
    """Answer as soon as any reference differs from the caller's version, or after `wait` seconds.

    The reply holds every reference as it stood at one instant.
    """
    server = server_of(request)
    catalog, alarm, loop = server.service(Catalog), server.service(_Alarm), asyncio.get_running_loop()
    names = {reference.partition(":")[0] for reference in body.versions}
    _record(server, who, body.report, body.wait + _NEXT_POLL_SECONDS)
    deadline, gone = loop.time() + body.wait, asyncio.ensure_future(request.receive())
    # The caller may come from a replica that is ahead of this one, and must not be taken back.
    certain = True
    alarm.polls += 1
    try:
        while True:
            ring = alarm.next_ring
            shelf = await catalog.shelf(who.workspace_id, names, certain=certain)
            pointers = {reference: _pointer(shelf, reference) for reference in body.versions}
            changed = any(pointers[reference].version != version for reference, version in body.versions.items())
            if changed or alarm.stopping or loop.time() >= deadline:
                break
            either: list[asyncio.Future[Any]] = [ring, gone]
            await asyncio.wait(either, timeout=deadline - loop.time(), return_when=asyncio.FIRST_COMPLETED)
            if gone.done():
                _record(server, who, body.report, _RECONNECT_SECONDS)
                return Response(status_code=204)
            await identify_caller(request)  # the key may have been revoked meanwhile
            certain = False
    finally:
        alarm.polls -= 1
        gone.cancel()
    commits, have, need = {}, set(body.have), set(body.need)
    for reference, pointer in pointers.items():
        for commit in {*pointer.live, *(need & pointer.servable.keys())} - have:
            encoded = await catalog.commit(who.workspace_id, shelf.view(reference.partition(":")[0]), commit)
            commits[commit] = jsoncodec.Raw(encoded.whole)
    return JsonReply({"pointers": pointers, "commits": commits, "rest": alarm.rest if changed and body.wait else 0})


@router.get("/prompt-runtimes")
def list_runtimes(server: CurrentServer, who: Reader, prompt: str | None = None) -> Response:
    with server.db.read() as conn:
        return JsonReply(runtimes.connected_runtimes(conn, who.workspace_id, prompt))


def _pointer(shelf: Shelf, reference: str) -> Pointer:
    name, _, ref = reference.partition(":")
    try:
        return shelf.view(name).pointer(ref)
    except (NotFound, Invalid) as error:
        return versioned(Pointer(missing=str(error)))


def _record(server: Server, who: Principal, report: RuntimeReport | None, seconds: float) -> None:
    if report:
        now = clock.now()
        times = {"seen_at": now, "expires_at": now + timedelta(seconds=seconds)}
        server.service(runtimes.Reports).add(
            dict(report) | times | {"workspace_id": who.workspace_id, "key_name": who.name}
        )
