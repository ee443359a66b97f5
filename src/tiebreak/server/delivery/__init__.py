"""The one way that news leaves the server: webhooks, alerts and notices alike.

A feature declares its kinds of news, and delivers one inside the transaction that caused it:

    OPENED = EventType("review:opened", "A review queue is waiting for people")
    deliver(tx, workspace_id, OPENED, "ticket-triage needs review", {"queue": queue_id}, link=f"/o/{workspace_id}/…")
"""

from tiebreak.server.delivery.channels import EventType
from tiebreak.server.delivery.outbox import deliver, deliveries_carrying, forget_deliveries, payload_names_any

__all__ = ["EventType", "deliver", "deliveries_carrying", "forget_deliveries", "payload_names_any"]
