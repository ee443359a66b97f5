"""What an owner does with channels, each step audited."""

from dataclasses import replace
from uuid import UUID

from tiebreak.server.access import Principal, record_audit
from tiebreak.server.context import Server
from tiebreak.server.delivery import EventType, channels, deliver, outbox
from tiebreak.server.delivery.channels import Channel
from tiebreak.server.errors import Invalid
from tiebreak.server.http.stale_edits import SeenState
from tiebreak.server.webhooks.schemas import CreatedWebhook, NewWebhook, WebhookChanges

TEST = EventType("test", "An owner asked for a test")


def add(server: Server, who: Principal, wanted: NewWebhook, channel_id: UUID | None = None) -> CreatedWebhook:
    destination = channels.checked_destination(server, wanted.kind, wanted.target, wanted.headers)
    filters = (wanted.events, wanted.only, wanted.excluded)
    with server.db.write() as tx:
        new = channels.create_channel(server, tx, who.workspace_id, wanted.name, destination, *filters, channel_id)
        record_audit(tx, who, "webhook.create", new.name, address=new.address, events=new.events)
    return CreatedWebhook(**vars(new), signing_secret=destination.signing_secret)


def change(server: Server, who: Principal, name: str | UUID, wanted: WebhookChanges, seen: SeenState) -> Channel:
    """Whatever is None stays as it is."""
    target, headers = wanted.target, wanted.headers
    changes = wanted.model_dump(exclude={"target", "headers"}, exclude_none=True)
    destination = None
    with server.db.read() as conn:
        channel = channels.get_channel(conn, who.workspace_id, name)
        target = None if target == channel.address else target
        moves = target is not None or headers is not None
        old = channels.destination_of(server, conn, who.workspace_id, channel.id) if moves else None
    if old:
        if headers is None and old.headers:
            raise Invalid("Headers go only to the URL that they were saved for. Give them again with the new one.")
        destination = channels.checked_destination(server, old.kind, target or old.target, headers or {})
    with server.db.write() as tx:
        channel = channels.lock_channel(tx, who.workspace_id, channel.id)
        seen.check(channel.updated_at)
        if destination:  # with the secret as it is now, which may have been replaced during the check
            secret = channels.destination_of(server, tx.conn, who.workspace_id, channel.id).signing_secret
            destination = replace(destination, signing_secret=secret)
        changed = channels.update_channel(server, tx, channel, destination, **changes)
        record_audit(tx, who, "webhook.update", channel.name, address=changed.address, **changes)
    return changed


def rotate_secret(server: Server, who: Principal, name: str) -> str:
    with server.db.write() as tx:
        channel = channels.lock_channel(tx, who.workspace_id, name)
        if channel.kind != "webhook":
            raise Invalid(f"{channel.name} is of the kind {channel.kind}, which has no signing secret.")
        secret = channels.new_signing_secret()
        old = channels.destination_of(server, tx.conn, who.workspace_id, channel.id)
        channels.update_channel(server, tx, channel, replace(old, signing_secret=secret))
        record_audit(tx, who, "webhook.rotate", channel.name)
    return secret


def remove(server: Server, who: Principal, name: str | UUID) -> None:
    with server.db.write() as tx:
        channel = channels.get_channel(tx.conn, who.workspace_id, name)
        channels.delete_channel(tx, channel)
        record_audit(tx, who, "webhook.delete", channel.name, address=channel.address)


def send_test(server: Server, who: Principal, name: str) -> outbox.Delivery:
    with server.db.write() as tx:
        channel = channels.get_channel(tx.conn, who.workspace_id, name)
        if channel.paused:
            raise Invalid(f"{channel.name} is paused. `tiebreak webhook resume {channel.name}` starts it again.")
        subject, link = f"{who.name} is testing the webhook {channel.name}", f"/o/{who.workspace_id}/settings/webhooks"
        (queued,) = deliver(tx, who.workspace_id, TEST, subject, {}, link=link, to=[channel.id])
        return outbox.get_delivery(tx.conn, who.workspace_id, queued)


def redeliver(server: Server, who: Principal, delivery_id: UUID) -> outbox.Delivery:
    with server.db.write() as tx:
        delivery = outbox.redeliver(tx, who.workspace_id, delivery_id)
        record_audit(tx, who, "webhook.redeliver", str(delivery_id), address=delivery.address)
    return delivery
