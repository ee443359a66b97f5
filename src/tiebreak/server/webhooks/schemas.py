"""Requests and replies about channels. LangSmith's prompt webhooks are another view of the same channels."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, TypedDict, get_args
from uuid import UUID

from pydantic import BaseModel, Field

from tiebreak.server.delivery.channels import MASK, Channel, ChannelKind, is_subscribed
from tiebreak.server.http.router import JsonObject, Name

Names = Annotated[list[Name], Field(max_length=1000)]
Trigger = Literal["commit", "tag:create", "tag:update"]


class NewWebhook(BaseModel):
    name: Name
    kind: ChannelKind = "webhook"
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


class PromptWebhookChanges(BaseModel):
    url: str | None = None
    headers: dict[str, str] | None = None
    include_prompts: Names | None = None
    exclude_prompts: Names | None = None
    triggers: list[Trigger] | None = None

    def as_changes(self) -> WebhookChanges:
        filters = {"events": self.triggers, "only": self.include_prompts, "excluded": self.exclude_prompts}
        return WebhookChanges.model_validate({"target": self.url, "headers": self.headers} | filters)


class PromptWebhook(PromptWebhookChanges):
    url: str = Field()
    id: UUID | None = None


class PromptWebhookTest(BaseModel):
    webhook: PromptWebhook
    payload: JsonObject


@dataclass(frozen=True)
class CreatedWebhook(Channel):
    signing_secret: str | None


class SigningSecret(TypedDict):
    signing_secret: str


class PromptWebhookReply(TypedDict):
    id: UUID
    tenant_id: UUID
    url: str
    headers: dict[str, str]
    include_prompts: list[str]
    exclude_prompts: list[str]
    triggers: list[Trigger]
    created_at: datetime
    updated_at: datetime


class CreatedPromptWebhook(PromptWebhookReply):
    signing_secret: str | None


class PromptWebhookTestReply(TypedDict):
    message: str


def as_prompt_webhook(channel: Channel) -> PromptWebhookReply:
    return {
        "id": channel.id,
        "tenant_id": channel.workspace_id,
        "url": channel.address,
        "headers": dict.fromkeys(channel.header_names, MASK),
        "include_prompts": channel.only,
        "exclude_prompts": channel.excluded,
        "triggers": [each for each in get_args(Trigger) if is_subscribed(each, channel.events)],
        "created_at": channel.created_at,
        "updated_at": channel.updated_at,
    }
