"""The pages of webhooks and their log."""

from datetime import datetime
from uuid import UUID

from fastapi import Response

from tiebreak.server.access import OwnerPage
from tiebreak.server.delivery import channels, outbox
from tiebreak.server.web.registry import page_router

router = page_router()


@router.get("/settings/webhooks")
def list_webhooks(page: OwnerPage, webhook: str = "", state: outbox.DeliveryState | None = None) -> Response:
    paging, workspace_id = page.paging(limit=25), page.who.workspace_id
    with page.server.db.read() as conn:
        every = channels.list_channels(conn, workspace_id)
        chosen = channels.get_channel(conn, workspace_id, webhook).id if webhook else None
        log = outbox.list_deliveries(conn, workspace_id, chosen, state, paging.offset, paging.limit + 1)
        latest = {each.id: outbox.list_deliveries(conn, workspace_id, each.id, limit=1) for each in every}
    return page.render(
        "webhooks/list.html",
        channels=every,
        names={each.id: each.name for each in every},
        latest=latest,
        log=log,
        paging=paging,
        events=[each for each in channels.EVENT_TYPES.values() if each.name != "test"],
        matches=channels.is_subscribed,
    )


@router.get("/settings/webhooks/deliveries/{delivery_id}")
def show_delivery(page: OwnerPage, delivery_id: UUID) -> Response:
    with page.server.db.read() as conn:
        delivery = outbox.get_delivery(conn, page.who.workspace_id, delivery_id)
    return page.render("webhooks/delivery.html", delivery=delivery, when=datetime.fromisoformat)
