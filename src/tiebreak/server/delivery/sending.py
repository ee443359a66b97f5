"""The job that makes one attempt at one delivery."""

import time
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

import httpx2
import sqlalchemy as sa

from tiebreak import jsoncodec
from tiebreak.errors import TiebreakError
from tiebreak.server import clock
from tiebreak.server.context import Server
from tiebreak.server.delivery import channels, formats, outbox
from tiebreak.server.delivery.channels import Destination
from tiebreak.server.delivery.formats import Message
from tiebreak.server.delivery.outbox import Attempt, Delivery
from tiebreak.server.delivery.tables import deliveries
from tiebreak.server.jobs import Job
from tiebreak.server.outbound.guard import Outbound
from tiebreak.server.vault import Unreadable

TIMEOUT_SECONDS = 15
RETRY_SECONDS = (2, 10, 60, 300, 1800, 3600, 3 * 3600, 8 * 3600, 12 * 3600)
KEPT_FOR = timedelta(days=30)
_ATTEMPTS_KEPT = 50
_FORMATS = {"webhook": formats.for_webhook, "slack": formats.for_slack, "github": formats.for_github}


@dataclass(frozen=True)
class Outcome:
    ok: bool
    description: str
    """Shown in the log, so it quotes neither the destination nor its reply, which may echo a secret."""
    retry: bool = True
    retry_after: int = 0


def attempt_delivery(job: Job) -> None:
    with job.db.read() as conn:
        delivery = outbox.find_delivery(conn, job.workspace_id, UUID(job.payload["delivery"]))
    if delivery is None or delivery.round != job.payload["round"]:
        return
    at, began = clock.now(), time.monotonic()
    try:
        url = job.server.settings.public_url + delivery.link if delivery.link else None
        message = Message(delivery.id, delivery.event, delivery.subject, delivery.text, url, delivery.payload)
        outcome = send(job.server, _destination_of(job.server, delivery), message)
    except TiebreakError as error:
        outcome = Outcome(False, str(error), retry=isinstance(error, Unreadable))  # another replica may have the key
    took = round((time.monotonic() - began) * 1000)
    attempt = Attempt(at=at.isoformat(), ok=outcome.ok, outcome=outcome.description, milliseconds=took)
    failures = job.payload["failures"]
    with job.finish() as tx:
        this = deliveries.c.id == delivery.id
        now = tx.conn.execute(
            sa.select(deliveries.c.attempts, deliveries.c.round).where(this).with_for_update()
        ).first()
        if now is None:
            return
        tx.conn.execute(deliveries.update().where(this).values(attempts=[*now.attempts, attempt][-_ATTEMPTS_KEPT:]))
        if now.round != delivery.round:
            return
        if not outcome.ok and outcome.retry and failures < len(RETRY_SECONDS):
            seconds = min(max(RETRY_SECONDS[failures], outcome.retry_after), RETRY_SECONDS[-1])
            outbox.schedule(tx, delivery, failures + 1, timedelta(seconds=seconds))
            return
        state = "delivered" if outcome.ok else "failed"
        tx.conn.execute(deliveries.update().where(this).values(state=state, next_try_at=None))
        old = (deliveries.c.created_at < clock.now() - KEPT_FOR) & (deliveries.c.state != "pending")
        tx.conn.execute(deliveries.delete().filter_by(workspace_id=job.workspace_id).where(old))


def _destination_of(server: Server, delivery: Delivery) -> Destination:
    if delivery.channel_id is None:
        return Destination("email", delivery.address)
    with server.db.read() as conn:
        return channels.destination_of(server, conn, delivery.workspace_id, delivery.channel_id)


def send(server: Server, destination: Destination, message: Message) -> Outcome:
    if destination.kind == "email":
        return _mail(server, destination, message)
    body = jsoncodec.dumps(_FORMATS[destination.kind](message))
    headers = httpx2.Headers({"content-type": "application/json", "user-agent": "Tiebreak"})
    headers.update(destination.headers)
    if destination.signing_secret:
        headers.update(_signature(destination.signing_secret, message.id, body))
    try:
        with (
            server.service(Outbound).client(TIMEOUT_SECONDS) as http,
            http.stream("POST", destination.target, content=body, headers=headers) as reply,
        ):
            status, wait = reply.status_code, reply.headers.get("retry-after", "")
    except httpx2.TimeoutException:
        return Outcome(False, f"No answer within {TIMEOUT_SECONDS} seconds")
    except httpx2.ConnectError as error:
        return Outcome(False, f"Could not connect: {error}")
    except httpx2.RequestError as error:
        return Outcome(False, f"The connection broke ({type(error).__name__})")
    described = f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}".strip()
    if reply.is_redirect:
        described += "; redirects are not followed"
    seconds = int(wait) if wait.isascii() and wait.isdecimal() and len(wait) < 10 else 0
    return Outcome(reply.is_success, described, retry=status != httpx2.codes.GONE, retry_after=seconds)


def _signature(secret: str, delivery_id: UUID, body: bytes) -> dict[str, str]:
    from standardwebhooks import Webhook

    now = clock.now()
    return {
        "webhook-id": str(delivery_id),
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(str(delivery_id), now, body),
    }


def _mail(server: Server, destination: Destination, message: Message) -> Outcome:
    subject, body = formats.readable(message.subject), formats.for_mail(message)
    try:
        refused = channels.mailer_of(server).send(destination.recipients, subject, body, message.id, TIMEOUT_SECONDS)
    except UnicodeError:  # its text would quote the password
        return Outcome(False, "TIEBREAK_SMTP_URL holds a host, user or password that SMTP cannot carry", retry=False)
    except OSError as error:
        return Outcome(False, f"The mail server did not take it: {error}")
    return Outcome(True, "Taken by the mail server" + (f", except for {', '.join(refused)}" if refused else ""))
