"""Routes for channels of every kind, the log of deliveries, and LangSmith's /prompt-webhooks."""

from uuid import UUID, uuid4

from tiebreak.server.access import Owner
from tiebreak.server.context import CurrentServer
from tiebreak.server.delivery import channels, outbox, sending
from tiebreak.server.delivery.channels import Channel, EventType
from tiebreak.server.delivery.outbox import Delivery, DeliverySummary
from tiebreak.server.delivery.sending import OutgoingMessage
from tiebreak.server.errors import BadRequest
from tiebreak.server.http.router import Done, JsonReply, Limit, Offset, api_router
from tiebreak.server.http.stale_edits import Seen, SeenState
from tiebreak.server.webhooks import management, schemas

router = api_router("webhooks")


@router.get("/webhook-events")
def list_events(who: Owner) -> JsonReply[list[EventType]]:
    return JsonReply(list(channels.EVENT_TYPES.values()))


@router.post("/webhooks")
def create_webhook(server: CurrentServer, who: Owner, body: schemas.NewWebhook) -> JsonReply[schemas.CreatedWebhook]:
    """The signing secret is in this reply, and never shown again."""
    return JsonReply(management.add(server, who, body))


@router.get("/webhooks")
def list_webhooks(server: CurrentServer, who: Owner) -> JsonReply[list[Channel]]:
    with server.db.read() as conn:
        return JsonReply(channels.list_channels(conn, who.workspace_id))


@router.patch("/webhooks/{name}")
def change_webhook(
    server: CurrentServer, who: Owner, name: str, body: schemas.WebhookChanges, seen: Seen
) -> JsonReply[Channel]:
    return JsonReply(management.change(server, who, name, body, seen))


@router.delete("/webhooks/{name}")
def delete_webhook(server: CurrentServer, who: Owner, name: str) -> JsonReply[Done]:
    management.remove(server, who, name)
    return JsonReply({})


@router.post("/webhooks/{name}/rotate")
def rotate_secret(server: CurrentServer, who: Owner, name: str) -> JsonReply[schemas.SigningSecret]:
    return JsonReply({"signing_secret": management.rotate_secret(server, who, name)})


@router.post("/webhooks/{name}/test")
def test_webhook(server: CurrentServer, who: Owner, name: str) -> JsonReply[Delivery]:
    return JsonReply(management.send_test(server, who, name))


@router.get("/deliveries")
def list_deliveries(
    server: CurrentServer,
    who: Owner,
    webhook: str | None = None,
    state: outbox.DeliveryState | None = None,
    offset: Offset = 0,
    limit: Limit = 50,
) -> JsonReply[list[DeliverySummary]]:
    with server.db.read() as conn:
        channel_id = channels.get_channel(conn, who.workspace_id, webhook).id if webhook else None
        return JsonReply(outbox.list_deliveries(conn, who.workspace_id, channel_id, state, offset, limit))


@router.get("/deliveries/{delivery_id}")
def read_delivery(server: CurrentServer, who: Owner, delivery_id: UUID) -> JsonReply[Delivery]:
    with server.db.read() as conn:
        return JsonReply(outbox.get_delivery(conn, who.workspace_id, delivery_id))


@router.post("/deliveries/{delivery_id}/redeliver")
def redeliver(server: CurrentServer, who: Owner, delivery_id: UUID) -> JsonReply[Delivery]:
    return JsonReply(management.redeliver(server, who, delivery_id))


@router.post("/prompt-webhooks")
def create_prompt_webhook(
    server: CurrentServer, who: Owner, body: schemas.PromptWebhook
) -> JsonReply[schemas.CreatedPromptWebhook]:
    channel_id = body.id or uuid4()
    wanted = schemas.NewWebhook(
        name=f"prompts-{channel_id.hex[-12:]}", **body.as_changes().model_dump(exclude_none=True)
    )
    created = management.add(server, who, wanted, channel_id)
    return JsonReply({**schemas.as_prompt_webhook(created), "signing_secret": created.signing_secret})


@router.get("/prompt-webhooks")
def list_prompt_webhooks(server: CurrentServer, who: Owner) -> JsonReply[list[schemas.PromptWebhookReply]]:
    with server.db.read() as conn:
        every = channels.list_channels(conn, who.workspace_id)
    return JsonReply([schemas.as_prompt_webhook(each) for each in every if each.kind == "webhook"])


@router.post("/prompt-webhooks/test")
def test_prompt_webhook(
    server: CurrentServer, who: Owner, body: schemas.PromptWebhookTest
) -> JsonReply[schemas.PromptWebhookTestReply]:
    """Send the payload at once to a webhook that is not saved."""
    hook, payload = body.webhook, body.payload
    destination = channels.checked_destination(server, "webhook", hook.url, hook.headers or {})
    event, about = payload.get("event"), [str(payload.get("prompt_id"))]
    wanted = channels.passes_filters(about, hook.include_prompts or (), hook.exclude_prompts or ())
    if not wanted or event not in (hook.triggers or ()):
        return JsonReply({"message": "Nothing was sent, as the webhook's triggers or prompts leave this payload out."})
    outcome = sending.send(server, destination, OutgoingMessage(uuid4(), str(event), "A test", "", None, payload))
    if not outcome.ok:
        raise BadRequest(f"The webhook did not accept the payload: {outcome.description}.")
    return JsonReply({"message": outcome.description})


@router.get("/prompt-webhooks/{webhook_id}")
def read_prompt_webhook(server: CurrentServer, who: Owner, webhook_id: UUID) -> JsonReply[schemas.PromptWebhookReply]:
    with server.db.read() as conn:
        return JsonReply(schemas.as_prompt_webhook(channels.get_channel(conn, who.workspace_id, webhook_id)))


@router.patch("/prompt-webhooks/{webhook_id}")
def change_prompt_webhook(
    server: CurrentServer, who: Owner, webhook_id: UUID, body: schemas.PromptWebhookChanges
) -> JsonReply[schemas.PromptWebhookReply]:
    return JsonReply(
        schemas.as_prompt_webhook(management.change(server, who, webhook_id, body.as_changes(), SeenState()))
    )


@router.delete("/prompt-webhooks/{webhook_id}")
def delete_prompt_webhook(server: CurrentServer, who: Owner, webhook_id: UUID) -> JsonReply[Done]:
    management.remove(server, who, webhook_id)
    return JsonReply({})
