"""Who is told of an incident. When those who were meant cannot be, the next best are."""

from collections.abc import Collection
from uuid import UUID

import sqlalchemy as sa

from tiebreak.server.delivery import EventType
from tiebreak.server.delivery.channels import Channel, list_channels, passes_filters
from tiebreak.server.evaluators import own_channels

OPENED = EventType("alert:opened", "An alert or a release watch found trouble in production")
RESOLVED = EventType("alert:resolved", "That trouble is over")


class Recipients:
    def __init__(self, conn: sa.Connection, workspace_id: UUID) -> None:
        self._live = [each for each in list_channels(conn, workspace_id) if not each.paused]
        of_rules = own_channels(conn, workspace_id)
        # With no events and no rule, a webhook is there for alerts or for nothing.
        self._spare = [each for each in self._live if not each.events and each.id not in of_rules]

    def of(self, named: Collection[UUID], about: Collection[str], event: EventType = OPENED) -> list[Channel]:
        """Those that are named; failing that, those that subscribe; failing that, those that have no events."""
        if chosen := [each for each in self._live if each.id in named]:
            return chosen
        subscribed = [each for each in self._live if each.wants(event.name, about)]
        if any(each.wants(OPENED.name, about) for each in self._live):
            return subscribed
        return subscribed + [each for each in self._spare if passes_filters(about, each.only, each.excluded)]
