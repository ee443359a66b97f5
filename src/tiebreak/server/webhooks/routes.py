"""Routes for channels of every kind, and the log of deliveries."""

from typing import Annotated
from uuid import UUID

from fastapi import Query, Response
from pydantic import BaseModel, Field

from tiebreak.server.access import Owner
from tiebreak.server.context import CurrentServer
from tiebreak.server.delivery import channels, outbox
from tiebreak.server.http.router import JsonReply, Name, Offset, api_router
from tiebreak.server.http.stale_edits import Seen
from tiebreak.server.webhooks import management

router = api_router("webhooks")

Names = Annotated[list[Name], Field(max_length=1000)]


class NewWebhook(BaseModel):
    name: Name
    kind: channels.ChannelKind = "webhook"
    target: str
    headers: dict[str, str] = {}
    events: Names = []
    only: Names = []
    excluded: Names = []


class WebhookChanges(BaseModel):
    target: str | None = None
    headers: dict[str, str] | None = None
    events: Names | None = None
    only: Names | None = None
    excluded: Names | None = None
    paused: bool | None = None


@router.get("/webhook-events")
def list_events(who: Owner) -> Response:
    return JsonReply(list(channels.EVENT_TYPES.values()))


@router.post("/webhooks")
def create_webhook(server: CurrentServer, who: Owner, body: NewWebhook) -> Response:
    """The signing secret is in this reply, and never shown again."""
    destination = channels.checked_destination(server, body.kind, body.target, body.headers)
    channel = management.add(server, who, body.name, destination, body.events, body.only, body.excluded)
    return JsonReply(vars(channel) | {"signing_secret": destination.signing_secret})


@router.get("/webhooks")
def list_webhooks(server: CurrentServer, who: Owner) -> Response:
    with server.db.read() as conn:
        return JsonReply(channels.list_channels(conn, who.workspace_id))


@router.patch("/webhooks/{name}")
def change_webhook(server: CurrentServer, who: Owner, name: str, body: WebhookChanges, seen: Seen) -> Response:
    return JsonReply(management.change(server, who, name, seen=seen, **body.model_dump()))


@router.delete("/webhooks/{name}")
def delete_webhook(server: CurrentServer, who: Owner, name: str) -> Response:
    management.remove(server, who, name)
    return JsonReply({})


@router.post("/webhooks/{name}/rotate")
def rotate_secret(server: CurrentServer, who: Owner, name: str) -> Response:
    return JsonReply({"signing_secret": management.rotate_secret(server, who, name)})


@router.post("/webhooks/{name}/test")
def test_webhook(server: CurrentServer, who: Owner, name: str) -> Response:
    return JsonReply(management.send_test(server, who, name))


@router.get("/deliveries")
def list_deliveries(
    server: CurrentServer,
    who: Owner,
    webhook: str | None = None,
    state: outbox.DeliveryState | None = None,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 50,
) -> Response:
    with server.db.read() as conn:
        channel_id = channels.get_channel(conn, who.workspace_id, webhook).id if webhook else None
        return JsonReply(outbox.list_deliveries(conn, who.workspace_id, channel_id, state, offset, limit))


@router.get("/deliveries/{delivery_id}")
def read_delivery(server: CurrentServer, who: Owner, delivery_id: UUID) -> Response:
    with server.db.read() as conn:
        return JsonReply(outbox.get_delivery(conn, who.workspace_id, delivery_id))


@router.post("/deliveries/{delivery_id}/redeliver")
def redeliver(server: CurrentServer, who: Owner, delivery_id: UUID) -> Response:
    return JsonReply(management.redeliver(server, who, delivery_id))
