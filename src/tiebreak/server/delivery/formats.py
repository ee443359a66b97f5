"""What each kind of channel is sent."""

from html import escape
from typing import Any, NamedTuple
from uuid import UUID

_SLACK_TEXT = 3000
_GITHUB_LEAVES_OUT = ("manifest",)
"""GitHub refuses a dispatch of over 64 KB."""


class Message(NamedTuple):
    id: UUID
    event: str
    subject: str
    text: str
    url: str | None
    payload: dict[str, Any]


def for_webhook(message: Message) -> dict[str, Any]:
    return {"event": message.event, "summary": message.subject, "url": message.url} | message.payload


def for_github(message: Message) -> dict[str, Any]:
    """A repository dispatch. Its payload may have only ten keys, so ours sits under one."""
    data = {key: value for key, value in for_webhook(message).items() if key not in _GITHUB_LEAVES_OUT}
    return {"event_type": f"tiebreak-{message.event.replace(':', '-')}", "client_payload": {"data": data}}


def for_slack(message: Message) -> dict[str, Any]:
    """Users' words go in `plain_text`, where nothing is markup, a mention or a link."""
    parts = [readable(part)[:_SLACK_TEXT] for part in (message.subject, message.text) if part.strip()]
    blocks: list[Any] = [{"type": "section", "text": {"type": "plain_text", "text": p, "emoji": False}} for p in parts]
    if message.url:
        link = {"type": "mrkdwn", "text": f"<{escape(message.url, quote=False)}|Open in Tiebreak>"}
        blocks.append({"type": "context", "elements": [link]})
    return {"text": escape(readable(message.subject)[:_SLACK_TEXT], quote=False), "mrkdwn": False, "blocks": blocks}


def for_mail(message: Message) -> str:
    return readable("\n\n".join(part for part in (message.subject, message.text, message.url) if part))


def readable(text: str) -> str:
    return text.replace("\x00", "").encode(errors="replace").decode()
