"""LangSmith's /prompt-webhooks: another view of the same channels."""

from typing import Any, Literal, get_args
from uuid import UUID, uuid4

from fastapi import Response
from pydantic import BaseModel, Field

from tiebreak.server.access import Owner
from tiebreak.server.context import CurrentServer
from tiebreak.server.delivery import channels, sending
from tiebreak.server.delivery.channels import MASK, Channel
from tiebreak.server.delivery.sending import OutgoingMessage
from tiebreak.server.errors import BadRequest
from tiebreak.server.http.router import JsonObject, JsonReply, api_router
from tiebreak.server.webhooks import management
from tiebreak.server.webhooks.routes import Names

router = api_router("webhooks")

Trigger = Literal["commit", "tag:create", "tag:update"]


class PromptWebhookChanges(BaseModel):
    url: str | None = None
    headers: dict[str, str] | None = None
    include_prompts: Names | None = None
    exclude_prompts: Names | None = None
    triggers: list[Trigger] | None = None


class PromptWebhook(PromptWebhookChanges):
    url: str = Field()
    id: UUID | None = None


class PromptWebhookTest(BaseModel):
    webhook: PromptWebhook
    payload: JsonObject


def _shown(channel: Channel) -> dict[str, Any]:
    return {
        "id": channel.id,
        "tenant_id": channel.workspace_id,
        "url": channel.address,
        "headers": dict.fromkeys(channel.header_names, MASK),
        "include_prompts": channel.only,
        "exclude_prompts": channel.excluded,
        "triggers": [each for each in get_args(Trigger) if channels.is_subscribed(each, channel.events)],
        "created_at": channel.created_at,
        "updated_at": channel.updated_at,
    }


@router.post("/prompt-webhooks")
def create_prompt_webhook(server: CurrentServer, who: Owner, body: PromptWebhook) -> Response:
    destination = channels.checked_destination(server, "webhook", body.url, body.headers or {})
    channel_id, filters = body.id or uuid4(), (body.include_prompts or (), body.exclude_prompts or ())
    name = f"prompts-{channel_id.hex[-12:]}"
    channel = management.add(server, who, name, destination, body.triggers or (), *filters, channel_id)
    return JsonReply(_shown(channel) | {"signing_secret": destination.signing_secret})


@router.get("/prompt-webhooks")
def list_prompt_webhooks(server: CurrentServer, who: Owner) -> Response:
    with server.db.read() as conn:
        return JsonReply([_shown(c) for c in channels.list_channels(conn, who.workspace_id) if c.kind == "webhook"])


@router.post("/prompt-webhooks/test")
def test_prompt_webhook(server: CurrentServer, who: Owner, body: PromptWebhookTest) -> Response:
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
def read_prompt_webhook(server: CurrentServer, who: Owner, webhook_id: UUID) -> Response:
    with server.db.read() as conn:
        return JsonReply(_shown(channels.get_channel(conn, who.workspace_id, webhook_id)))


@router.patch("/prompt-webhooks/{webhook_id}")
def change_prompt_webhook(server: CurrentServer, who: Owner, webhook_id: UUID, body: PromptWebhookChanges) -> Response:
    wants = {"events": body.triggers, "only": body.include_prompts, "excluded": body.exclude_prompts}
    return JsonReply(_shown(management.change(server, who, webhook_id, body.url, body.headers, None, **wants)))


@router.delete("/prompt-webhooks/{webhook_id}")
def delete_prompt_webhook(server: CurrentServer, who: Owner, webhook_id: UUID) -> Response:
    management.remove(server, who, webhook_id)
    return JsonReply({})
