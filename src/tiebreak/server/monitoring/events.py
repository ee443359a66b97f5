from dataclasses import dataclass
from uuid import UUID

from tiebreak.server.delivery import EventType

OPENED = EventType("alert:opened", "An alert or a release watch found trouble in production")
RESOLVED = EventType("alert:resolved", "That trouble is over")


@dataclass(frozen=True)
class TracesCounted:
    workspace_id: UUID
